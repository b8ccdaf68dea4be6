"""The options that commands share."""

from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from stillyou.engines.backends import Backend
from stillyou.stream.site import MAX_FALSE_ALERT_RATE, MIN_FACE_PX_RANGE

DEFAULT_HOME = platformdirs.user_data_path("stillyou")


def _rate(rate: float | None) -> float | None:
    if rate is not None and not 0 < rate <= MAX_FALSE_ALERT_RATE:
        raise typer.BadParameter(f"give a share above 0 and up to {MAX_FALSE_ALERT_RATE}: 0.001 is 1 in 1,000")
    return rate


Home = Annotated[
    Path,
    typer.Option(
        "--home", envvar="STILLYOU_HOME", metavar="DIR", file_okay=False, help="The gallery and its evidence."
    ),
]
PackName = Annotated[
    str | None,
    typer.Option(
        "--pack",
        envvar="STILLYOU_PACK",
        metavar="NAME|DIR",
        help="The models: opencv, builtin, or a folder. By default the gallery's own; opencv for a new gallery.",
    ),
]
BackendName = Annotated[Backend, typer.Option("--backend", help="What runs the models.")]
Json = Annotated[bool, typer.Option("--json", help="JSON Lines on stdout, all else on stderr.")]
FalseAlertRate = Annotated[
    float | None,
    typer.Option(
        callback=_rate,
        help="The share of passers-by who may raise an alert, against the whole gallery.",
        show_default="0.001",
    ),
]
MinFacePx = Annotated[
    int | None,
    typer.Option(
        min=MIN_FACE_PX_RANGE[0],
        max=MIN_FACE_PX_RANGE[1],
        help="The width of the smallest face that must be found. Larger is faster.",
        show_default="32",
    ),
]
EveryFrame = Annotated[
    bool, typer.Option("--every-frame", help="Run every model on every frame and face. Slow; for comparison.")
]
DataFolder = Annotated[
    Path,
    typer.Option(
        "--data",
        envvar="STILLYOU_DATA",
        metavar="DIR",
        exists=True,
        file_okay=False,
        help="The test data: see docs/measurements.md.",
    ),
]
Born = Annotated[str | None, typer.Option(metavar="DATE", help="Their birth date, or year.")]
GenderText = Annotated[
    str | None, typer.Option(metavar="female|male|unknown", help="For ageing the face.", show_default="both")
]
FaceNumber = Annotated[int | None, typer.Option(metavar="N", min=1, help="Which of several faces, from the left.")]
Sheet = Annotated[Path, typer.Option(metavar="FILE.png", dir_okay=False, help="The sheet: PNG or JPEG.")]
Port = Annotated[int | None, typer.Option(metavar="N", min=0, max=65535, help="The desk's port.", show_default="8470")]
Host = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Where the desk listens.", show_default="127.0.0.1")]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT|local", help="Share the work out on a Ray cluster: see `stillyou node`."),
]
