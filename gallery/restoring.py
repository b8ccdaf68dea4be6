"""Finds how far a restored face may count towards a match. An inpainter can invent another person."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stillyou.gallery.calibration import Calibration, Restoring
from stillyou.gallery.fitting import SAME_PERSON
from stillyou.gallery.strangers import Covered

WEIGHTS = (0.25, 0.4, 0.55, 0.7)  # the original pixels always count too
MIN_PEOPLE, ENOUGH_PEOPLE = 200, 1500
UPPER = 0.002  # the share of strangers' pairs whose mean strength stands for their tail
SLACK = 0.03  # of a strength: what chance alone does to that mean


def weighed(calibration: Calibration, people: Sequence[Covered], restorer: str) -> Calibration:
    """With the weight that gains most on half of the people, if it also gains on the others; else with none.

    A weight gains if it lifts people further against their own photo than it lifts strangers. It may not lift
    strangers past the rate either, since the calibration's tail was measured without it.
    """
    if len(people) < MIN_PEOPLE:
        return calibration
    chosen = max(WEIGHTS, key=lambda weight: _gain(calibration, people[0::2], weight))
    gains = min(_gain(calibration, half, chosen) for half in (people[0::2], people[1::2])) > 0
    return replace(calibration, restoring=Restoring(restorer, chosen if gains else 0.0))


def _gain(calibration: Calibration, people: Sequence[Covered], weight: float) -> float:
    photos, seen, restored = (np.array(column) for column in zip(*people, strict=True))
    different = (calibration.strengths(photos, photos) < SAME_PERSON) & ~np.eye(len(people), dtype=bool)

    def own_and_tail(share: float) -> tuple[float, float]:
        strengths = calibration.strengths(photos, Restoring(weight=share).blend(seen, restored))
        others = np.sort(strengths[different])
        return float(strengths.diagonal().mean()), float(others[-int(UPPER * len(others)) - 1 :].mean())

    (own, tail), (own_after, tail_after) = own_and_tail(0), own_and_tail(weight)
    promised = calibration.threshold(UPPER / np.e)  # the mean of an exponential tail
    return -np.inf if tail_after > max(tail + SLACK, promised) else (own_after - own) - (tail_after - tail)
