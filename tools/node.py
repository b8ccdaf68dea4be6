"""`stillyou node`."""

from typing import Annotated

import typer

from stillyou.stream.cluster import runtime


def node(
    join: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The head. Without it, this is the head.")
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="By which other nodes reach this one.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="Of the head.")] = runtime.PORT,
    cpus: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The cores that it offers.", show_default="all")
    ] = None,
) -> None:
    """Be a node of a Ray cluster, for `search --cluster` and `watch --cluster`, until Ctrl-C."""
    runtime.run_node(host, port, join, cpus)
