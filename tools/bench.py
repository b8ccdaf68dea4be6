"""`stillyou bench`."""

import tempfile
from collections.abc import Callable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stillyou.engines.backends import Backend
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, BackendName, DataFolder, Home, Json, PackName
from stillyou.tools.startup import any_calibration, any_pack, ready_backend


class Part(StrEnum):
    SEARCH = "search"
    SCRIPT = "script"
    EVERY_FRAME = "every-frame"
    GALLERY = "gallery"
    LIVE = "live"
    DESK = "desk"
    GROWTH = "growth"
    SOAK = "soak"


def bench(
    data: DataFolder,
    parts: Annotated[
        list[Part] | None, typer.Argument(help="By default all but desk, growth and soak.", show_default=False)
    ] = None,
    seconds: Annotated[int, typer.Option(min=10, max=120, help="Cut the footage short.")] = 120,
    cameras: Annotated[int, typer.Option(min=1, max=256, help="How many live cameras.")] = 6,
    live_seconds: Annotated[int, typer.Option(min=16, help="How long they are watched.")] = 40,
    soak_minutes: Annotated[int, typer.Option(min=1, help="How long the soak lasts.")] = 60,
    work: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Keep the composed footage here, for the next run."),
    ] = None,
    home: Home = DEFAULT_HOME,
    pack: PackName = None,
    backend: BackendName = Backend.AUTO,
    json: Json = False,
) -> None:
    """Measure speed, delay and memory on composed 1080p footage. Run it on a quiet machine."""
    from stillyou.tools.benchmarks.speed import Bench, Result

    chosen = any_pack(home, pack)
    with tempfile.TemporaryDirectory(prefix="stillyou-") as scratch:
        run = Bench(
            chosen,
            any_calibration(home, chosen),
            ready_backend(chosen, backend),
            data,
            Path(scratch),
            work or Path(scratch),
            seconds,
        )
        measures: dict[Part, Callable[[], Iterator[Result]]] = {
            Part.SEARCH: run.search,
            Part.SCRIPT: run.usual_script,
            Part.EVERY_FRAME: run.every_frame,
            Part.GALLERY: run.large_gallery,
            Part.LIVE: lambda: run.live(cameras, live_seconds),
            Part.DESK: run.desk,
            Part.GROWTH: run.growth,
            Part.SOAK: lambda: run.soak(soak_minutes),
        }
        for part in parts or [part for part in Part if part not in (Part.DESK, Part.GROWTH, Part.SOAK)]:
            results = list(measures[part]())
            if json:
                for result in results:
                    output.json_line(result)
            elif results:
                output.table((part, "result"), ((result.measure, result.text()) for result in results))
