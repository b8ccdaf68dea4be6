"""Draws finds against the age gap."""

import io
from collections import defaultdict
from collections.abc import Iterable

from matplotlib import figure

from stillyou.trainer.evaluation import Figure


def finds_by_gap(figures: Iterable[Figure], title: str) -> bytes:
    """A PNG file."""
    lines = defaultdict(list)
    for each in figures:
        if each.point:
            lines[each.point[0]].append((each.point[1], each.value))
    drawing = figure.Figure((7, 4), layout="constrained")
    axes = drawing.add_subplot(xlabel="years since the photo", ylabel="found, %", ylim=(0, 100))
    axes.set_title(title, parse_math=False)
    for name, points in lines.items():
        axes.plot(*zip(*points, strict=True), "o-", label=name)
    axes.legend()
    axes.grid(alpha=0.3)
    drawing.savefig(content := io.BytesIO(), format="png", dpi=100)
    return content.getvalue()
