"""Names the parts of a recording that were not searched."""

import math
from collections.abc import Iterable

from stillyou.errors import InputError
from stillyou.stream.messages import Gap
from stillyou.text import clock_time

NAMED = 12  # further damage is named as one stretch


class Unread(InputError):
    def __init__(self, label: str, gaps: list[Gap]) -> None:
        super().__init__(describe(label, gaps))
        self.gaps = gaps


def stretches(gaps: Iterable[Gap]) -> str:
    spans: list[list[float]] = []
    for gap in sorted(gaps, key=lambda gap: gap.from_s):
        if spans and (gap.from_s <= spans[-1][1] + 0.1 or len(spans) == NAMED):
            spans[-1][1] = max(spans[-1][1], gap.to_s)
        else:
            spans.append([gap.from_s, gap.to_s])
    return ", and ".join(
        f"between {clock_time(from_s)} and {'the end' if to_s == math.inf else clock_time(to_s)}"
        for from_s, to_s in spans
    )


def describe(label: str, gaps: Iterable[Gap]) -> str:
    gaps = sorted(gaps, key=lambda gap: gap.from_s)
    damage = stretches(gap for gap in gaps if gap.cause is None)
    if (end := next((gap for gap in gaps if gap.cause), None)) is None:
        return f"{label}: damaged {damage}. The rest was searched."
    length = f" of {clock_time(end.to_s)}" if end.to_s > end.from_s else ""
    return f"{label}: {end.cause}. Searched up to {clock_time(end.from_s)}{length}" + (
        f", but it is damaged {damage}." if damage else "."
    )
