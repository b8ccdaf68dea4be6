"""`stillyou users`."""

import getpass
import sys
from typing import Annotated

import typer

from stillyou.errors import InputError
from stillyou.gallery.database import Gallery
from stillyou.review import accounts
from stillyou.review.accounts import Role
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, Home, Json

app = typer.Typer(help="The desk's accounts and API tokens.", no_args_is_help=True, rich_markup_mode=None)
Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command()
def add(name: Name, role: Role = Role.REVIEWER, home: Home = DEFAULT_HOME) -> None:
    """Make an account. Its password is asked for, or read from standard input."""
    with Gallery(home) as gallery:
        account = accounts.add(gallery, name, role, _password())
    output.result(f"{account.name} may sign in, as {account.role}.")


@app.command("list")
def list_accounts(home: Home = DEFAULT_HOME, json: Json = False) -> None:
    """List the accounts."""
    with Gallery(home) as gallery:
        everyone = accounts.everyone(gallery)
    if json:
        for account in everyone:
            output.json_line(account)
    else:
        output.table(("name", "role", ""), ((each.name, each.role, "disabled" * each.disabled) for each in everyone))


@app.command("set")
def change(
    name: Name,
    role: Role | None = None,
    password: Annotated[bool, typer.Option("--password", help="Ask for a new one.")] = False,
    disabled: Annotated[bool | None, typer.Option("--disable/--enable", show_default=False)] = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Change an account. A new password, or disabling, ends its sessions and revokes its tokens."""
    with Gallery(home) as gallery:
        account = accounts.change(
            gallery, accounts.get(gallery, name).name, role, _password() if password else None, disabled
        )
    output.result(
        f"{account.name} is disabled." if account.disabled else f"{account.name} may sign in, as {account.role}."
    )


@app.command()
def token(
    name: Name, label: Annotated[str, typer.Option(help="What it is for.")] = "API", home: Home = DEFAULT_HOME
) -> None:
    """Print a new API token, which acts as the account."""
    with Gallery(home) as gallery:
        output.result(accounts.add_token(gallery, accounts.get(gallery, name), label)[1])


def _password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    if (password := getpass.getpass("Password: ")) != getpass.getpass("Again: "):
        raise InputError("the two passwords differ. Nothing was changed.")
    return password
