"""What the commands print. Users' text is never read as markup or as a terminal's escape codes."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import msgspec
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from stillyou.arrays import Pixels
from stillyou.faces.picture import resize
from stillyou.gallery.sightings import Sighting
from stillyou.text import clock_time, one_in, plain_time, printable

T = TypeVar("T")
messages = Console(stderr=True, markup=False, highlight=False, emoji=False)
results = Console(markup=False, highlight=False, emoji=False)


def say(text: str, style: str = "") -> None:
    messages.print(Text(printable(text), style), soft_wrap=True)


def notice(text: str) -> None:
    say(f"note: {text}", "yellow")


def error(text: str) -> None:
    say(f"error: {text}", "red")


def result(text: str, style: str = "") -> None:
    results.print(Text(printable(text), style), soft_wrap=True)


def json_line(value: Any) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    grid = Table(box=box.SIMPLE_HEAD, title=title and Text(printable(title), "bold"), title_justify="left")
    for column in columns:
        grid.add_column(column, overflow="fold")
    for row in rows:
        grid.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    # In a file or a pipe nothing is folded, so that paths can be searched for.
    (results if results.is_terminal else Console(width=10_000)).print(grid)


def sightings_table(title: str, sightings: Iterable[Sighting]) -> None:
    rows = (
        (
            s.id,
            s.case,
            s.camera or s.source,
            f"{clock_time(s.start_s)}-{clock_time(s.end_s)}",
            s.seen_at and plain_time(s.seen_at),
            f"{s.score:.2f}",
            one_in(s.chance),
            s.age_text,
            None if s.occluded is None else f"{s.occluded:.0%}",
        )
        for s in sightings
    )
    table(("id", "case", "source", "time", "seen at", "score", "strangers as alike", "age", "covered"), rows, title)


def progress() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(
        *columns,
        TextColumn("left"),
        console=messages,
        transient=True,
        redirect_stdout=False,
        disable=not messages.is_terminal,
    )


def tracked(items: Sequence[T], description: str) -> Iterable[T]:
    with progress() as bar:
        yield from bar.track(items, description=description)


def numbered_faces(thumbnails: Sequence[Pixels]) -> None:
    """Draw faces in the terminal, two pixels to a character, so that bystanders are never written to a file."""
    if not messages.is_terminal:
        return
    side = 24
    across = max(1, messages.width // (side + 2))
    for start in range(0, len(thumbnails), across):
        faces = [resize(thumbnail, (side, side)).tolist() for thumbnail in thumbnails[start : start + across]]
        for y in range(0, side, 2):
            line = Text()
            for face in faces:
                for upper, lower in zip(face[y], face[y + 1], strict=True):
                    line.append("▀", "rgb({},{},{}) on rgb({},{},{})".format(*upper, *lower))
                line.append("  ")
            messages.print(line)
        messages.print("".join(f"--face {start + n + 1}".center(side) + "  " for n in range(len(faces))), style="bold")
