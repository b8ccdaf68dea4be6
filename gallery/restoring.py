"""Finds how far a restored face may count towards a match. An inpainter can invent another person."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from stillyou.gallery.calibration import Calibration, Restoring
from stillyou.gallery.fitting import SAME_PERSON
from stillyou.gallery.strangers import Covered

# Of the realigned and of the restored face. The original pixels always count for at least half.
WEIGHTS = ((0.5, 0.0), (1.0, 0.0), (0.4, 0.2), (0.8, 0.2), (0.35, 0.35), (0.65, 0.35), (0.25, 0.5), (0.5, 0.5))
MIN_PEOPLE, ENOUGH_PEOPLE = 200, 1500
UPPER = 0.002  # the share of strangers' pairs whose mean strength stands for their tail
SLACK = 0.03  # of a strength: what chance alone does to that mean


def weighed(calibration: Calibration, people: Sequence[Covered], restorer: str) -> Calibration:
    """With the weights that gain most on half of the people, if they also gain on the others; else with none.

    They gain if they lift people further against their own photo than they lift strangers. They may not lift
    strangers past the rate either, since the calibration's tail was measured without them.
    """
    if len(people) < MIN_PEOPLE:
        return calibration
    candidates = [Restoring(restorer, *weights) for weights in WEIGHTS]
    choosing, checking = _gain_on(people[0::2], calibration), _gain_on(people[1::2], calibration)
    gains = {candidate: choosing(candidate) for candidate in candidates}
    kept, kept_gain = Restoring(restorer), 0.0
    # Generated pixels must beat what the original ones gain by being realigned.
    for allowed in ([candidate for candidate in candidates if not candidate.restored], candidates):
        chosen = max(allowed, key=gains.__getitem__)
        if gains[chosen] > 0 and (gain := checking(chosen)) > kept_gain:
            kept, kept_gain = chosen, gain
    return replace(calibration, restoring=kept)


def _gain_on(people: Sequence[Covered], calibration: Calibration) -> Callable[[Restoring], float]:
    photos, *views = (np.array(column) for column in zip(*people, strict=True))
    different = (calibration.strengths(photos, photos) < SAME_PERSON) & ~np.eye(len(people), dtype=bool)

    def own_and_tail(restoring: Restoring) -> tuple[float, float]:
        strengths = calibration.strengths(photos, restoring.blend(*views))
        others = np.sort(strengths[different])
        return float(strengths.diagonal().mean()), float(others[-int(UPPER * len(others)) - 1 :].mean())

    own, tail = own_and_tail(Restoring())
    allowed = max(tail + SLACK, calibration.threshold(UPPER / np.e))  # the mean of the promised, exponential tail

    def gain(candidate: Restoring) -> float:
        own_after, tail_after = own_and_tail(candidate)
        return -np.inf if tail_after > allowed else (own_after - own) - (tail_after - tail)

    return gain
