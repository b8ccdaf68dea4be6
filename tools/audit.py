"""`stillyou audit`."""

import sys
from typing import Annotated

import typer

from stillyou.gallery import audit
from stillyou.text import counted
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, Home, Json
from stillyou.tools.startup import existing_gallery

app = typer.Typer(help="Verify and export the audit log.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def verify(
    known: Annotated[str | None, typer.Option(metavar="HASH", help="A last hash from an earlier run.")] = None,
    home: Home = DEFAULT_HOME,
    json: Json = False,
) -> None:
    """Find an edited or removed row. Keep the last hash elsewhere: it shows even a log that was hashed anew."""
    with existing_gallery(home) as gallery:
        rows, last = audit.verify(gallery, known and known.strip().lower())
    if json:
        output.json_line({"rows": rows, "hash": last})
    else:
        output.result(f"The audit log is whole: {counted(rows, 'row')}." + f" Its last hash is {last}" * bool(rows))


@app.command()
def export(
    actor: str = "",
    action: str = "",
    case: Annotated[str, typer.Option(metavar="REF")] = "",
    since: Annotated[str, typer.Option(metavar="DATE")] = "",
    until: Annotated[str, typer.Option(metavar="DATE")] = "",
    home: Home = DEFAULT_HOME,
    json: Json = False,
) -> None:
    """Print the rows as CSV, the newest first."""
    with existing_gallery(home) as gallery:
        rows = audit.everything(gallery, audit.Filter(actor, action, case, since, until))
        if json:
            for row in rows:
                output.json_line(row)
        else:
            sys.stdout.buffer.write(audit.as_csv(rows))
        gallery.audit("export-audit")
