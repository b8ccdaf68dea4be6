"""The `stillyou` command."""

import sqlite3
import sys
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from stillyou.errors import StillyouError
from stillyou.gallery.database import trouble
from stillyou.stream import urls
from stillyou.tools import (
    audit,
    backup,
    bench,
    build,
    calibrate,
    cases,
    demo,
    doctor,
    enroll,
    evaluate,
    export,
    inspect_faces,
    node,
    output,
    progress,
    restore,
    search,
    serve,
    train,
    users,
    watch,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(demo.demo)
app.command()(enroll.enroll)
app.command()(search.search)
app.command()(watch.watch)
app.command()(serve.serve)
app.command()(node.node)
app.add_typer(cases.app, name="cases")
app.add_typer(users.app, name="users")
app.add_typer(audit.app, name="audit")
app.add_typer(backup.app, name="backup")
app.command()(inspect_faces.inspect)
app.command()(restore.restore)
app.command()(progress.progress)
app.command()(train.train)
app.command()(export.export)
app.command()(calibrate.calibrate)
app.command()(build.build)
app.command()(evaluate.evaluate)
app.command()(bench.bench)
app.command()(doctor.doctor)


def _show_version(asked: bool) -> None:
    if asked:
        output.result(f"stillyou {version('stillyou')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find a missing person in camera footage from a photo."""


def main(arguments: list[str] | None = None) -> NoReturn:
    try:
        sys.exit(app(arguments, prog_name="stillyou", standalone_mode=False))
    except typer.TyperException as error:
        output.say(urls.without_secrets(error.format_message()))
        sys.exit(2)
    except StillyouError as error:
        output.error(str(error))
        sys.exit(error.exit_status)
    except sqlite3.DatabaseError as error:
        output.error(f"{trouble(error)}.")
    except OSError as error:
        output.error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    sys.exit(1)
