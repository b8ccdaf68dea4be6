"""`stillyou backup`."""

from pathlib import Path
from typing import Annotated

import typer

from stillyou.gallery import backups
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, Home
from stillyou.tools.startup import existing_gallery

app = typer.Typer(help="Back a site up, and restore it.", no_args_is_help=True, rich_markup_mode=None)
File = Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False)]


@app.command()
def create(file: File, home: Home = DEFAULT_HOME) -> None:
    """Copy the whole gallery to one file. The site may be running."""
    with existing_gallery(home) as gallery:
        backups.create(gallery, file)
    output.result(f"The backup is in {file}. Closing a case does not erase it from there.")


@app.command()
def restore(file: File, home: Home = DEFAULT_HOME) -> None:
    """Make a home from a backup."""
    backups.restore(file, home)
    output.result(
        f"{home} is restored. Cases and accounts are as they were at the backup: close and disable again as needed. "
        "API tokens must be made anew."
    )
