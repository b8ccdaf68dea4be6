"""What dates and ages say about a comparison: how old an enrolled person is now, and their share of the rate."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from stillyou.arrays import Floats
from stillyou.faces.age import Age
from stillyou.gallery import dates
from stillyou.gallery.ageing import growth

# Photos share the false-alert rate, but never among fewer than this. One taken by the site's own camera is more like
# everyone there than calibration expects, and a small gallery would have no margin for that. An old photo is not one.
MIN_SHARES, MIN_SHARES_OLD = 100, 20
OLD_AFTER_YEARS = (1, 4)  # from the first to the second, a photo turns old
OLD_AFTER_GROWTH = (0.1, 0.3)  # the same without dates, by the youngest that the passer-by may be
GROWN_YEARS = (9, 13)  # of the passer-by. Children resemble each other enough to need the margin, whatever the photo
WRONG_AGE = 0.1  # the weight of a case whose person could not look this age. Dates and estimates can both be wrong
USUAL_YEARS = 30  # for a photo whose age could be neither read nor estimated
OLDEST = 115  # an age beyond it, or below 0, comes from a camera's wrong clock


class Life(NamedTuple):
    """Of the person in a photo. Times are in years, as `dates.in_years` counts them. What is unknown is NaN."""

    years: float = math.nan  # in the photo
    born: float = math.nan
    taken: float = math.nan

    @classmethod
    def of(cls, born: str | None, taken: str | None, estimated_age: float | None) -> Self:
        first, second = dates.in_years(born), dates.in_years(taken)
        if born and taken:
            return cls(max(second - first, 0), first, second)
        return cls(USUAL_YEARS if estimated_age is None else estimated_age, first, second)


class Lives:
    def __init__(self, lives: Sequence[Life] | Floats) -> None:
        self.table = np.reshape(lives, (-1, 3))
        self.years, born, self._taken = self.table.T
        self._born = np.where(np.isnan(born), self._taken - self.years, born)
        self._born_error = np.where(np.isnan(born), 2 + 0.15 * self.years, 0)

    def ages(self, time: float) -> Floats:
        """NaN where the dates do not say."""
        ages = time - self._born
        return np.where((ages > -1) & (ages < OLDEST), ages.clip(0), np.nan)

    def old(self, age: Age | None, time: float) -> Floats:
        """From 0 for a photo that the watched camera could just have taken, to 1 for one that is years away."""
        by_dates = np.interp(abs(time - self._taken), OLD_AFTER_YEARS, (0, 1))
        by_looks = np.interp(growth(self.years, age.low), OLD_AFTER_GROWTH, (0, 1)) if age else 0
        return np.nan_to_num(np.where(np.isnan(by_dates), by_looks, by_dates))

    def shares(self, age: Age | None, time: float) -> Floats:
        """Of one passer-by's rate. They add up to 1 at most, so the rate holds for passers-by of every age.

        A case whose person would look another age gives most of its share to the others.
        """
        weights, old = np.ones(len(self.years)), np.zeros(len(self.years))
        if age:
            misfit = (self.ages(time) - age.years) / np.hypot(max((age.high - age.low) / 2, 3), self._born_error)
            weights = np.nan_to_num(WRONG_AGE + (1 - WRONG_AGE) * np.exp(-(misfit**2) / 2), nan=1)
            old = self.old(age, time) * np.interp(age.years, GROWN_YEARS, (0, 1))
        return np.minimum(weights / weights.sum(), 1 / (MIN_SHARES + old * (MIN_SHARES_OLD - MIN_SHARES)))
