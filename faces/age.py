"""An estimated age: reading it from the network's answer, and steadying it over a track."""

import msgspec
import numpy as np

from stillyou.arrays import Floats

YEARS = 101  # the network gives each age from 0 to 100 a share
RANGE = 0.8  # of true ages lie between `low` and `high`
BEST_ESTIMATES = 6


class Age(msgspec.Struct, frozen=True, array_like=True):
    years: float
    low: float
    high: float


def read_age(regression: float, shares: Floats) -> Age:
    """The estimate lies halfway between the answers of the network's two heads."""
    edges, below = np.arange(YEARS + 1) - 0.5, np.r_[0, shares.cumsum()] / shares.sum()
    low, median, high = np.interp([(1 - RANGE) / 2, 0.5, (1 + RANGE) / 2], below, edges).clip(0).tolist()
    years = max((regression + median) / 2, 0)
    return _rounded(years, min(low, years), max(high, years))


class Steadier:
    """A track's age: the weighted median of its best views' estimates.

    The range does not narrow with more views, because those of one face share most of their error.
    """

    def __init__(self) -> None:
        self.views: list[tuple[float, Age]] = []

    def add(self, quality: float, age: Age | None) -> None:
        if age and all(age != known for _, known in self.views):  # several views may share one estimate
            self.views = sorted([*self.views, (quality, age)], key=lambda view: -view[0])[:BEST_ESTIMATES]

    @property
    def age(self) -> Age | None:
        if not self.views:
            return None
        views = sorted(self.views, key=lambda view: view[1].years)
        weights = np.array([quality for quality, _ in views]) ** 2
        ages = np.array([msgspec.structs.astuple(age) for _, age in views])
        years = float(np.interp(weights.sum() / 2, weights.cumsum() - weights / 2, ages[:, 0]))
        below, above = np.average(ages[:, 1:] - ages[:, :1], 0, weights).tolist()
        return _rounded(years, max(years + below, 0), years + above)


def _rounded(*years: float) -> Age:
    return Age(*(round(value, 1) for value in years))
