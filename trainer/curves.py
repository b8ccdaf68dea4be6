"""Draws a run's curves and sample pictures into its folder."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from stillyou.arrays import Pixels
from stillyou.faces import photos
from stillyou.faces.align import CHIP_PX
from stillyou.faces.marks import as_generated
from stillyou.faces.picture import resize
from stillyou.files import write_whole

SHEET_PX = 1024


def write(folder: Path, history: Sequence[dict[str, float]], samples: Sequence[Pixels]) -> None:
    names = list(dict.fromkeys(name for point in history for name in point))
    table = io.StringIO()
    writer = csv.DictWriter(table, names)
    writer.writeheader()
    writer.writerows(history)
    write_whole(folder / "history.csv", table.getvalue().encode())
    write_whole(folder / "curves.png", _curves(history, [name for name in names if name not in ("step", "hours")]))
    write_whole(folder / "samples.png", photos.encode(_sheet(samples), lossless=True))


def marked(chip: Pixels) -> Pixels:
    """A generated sample, at the size of the others."""
    return resize(as_generated(chip), (CHIP_PX, CHIP_PX))


def _curves(history: Sequence[dict[str, float]], names: list[str]) -> bytes:
    rows = math.ceil(len(names) / 3)
    figure = Figure((12, 2.6 * rows), layout="constrained")
    for number, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, 3, number, title=name, xlabel="step")
        axes.plot([point["step"] for point in history], [point.get(name, math.nan) for point in history], ".-")
        axes.grid(alpha=0.3)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=80)
    return content.getvalue()


def _sheet(samples: Sequence[Pixels]) -> Pixels:
    across = max(1, SHEET_PX // samples[0].shape[1])
    tiles = [*samples, *[np.zeros_like(samples[0])] * (-len(samples) % across)]
    return np.vstack([np.hstack(tiles[start : start + across]) for start in range(0, len(tiles), across)])
