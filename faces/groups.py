"""The ten age groups of AGR-GAN: five years wide while a face grows, and ten from then on."""

from typing import Literal

import numpy as np

from stillyou.arrays import Array, Floats
from stillyou.errors import InputError

Gender = Literal["female", "male"]
GENDERS: tuple[Gender, ...] = ("female", "male")
GROUPS = ("0-5", "6-10", "11-15", "16-20", "21-30", "31-40", "41-50", "51-60", "61-70", "71+")
STARTS = np.array([0, 6, 11, 16, 21, 31, 41, 51, 61, 71])
MIDDLES = np.array([2.5, 8, 13, 18, 25.5, 35.5, 45.5, 55.5, 65.5, 78])
GENDER_WORDS: dict[str, Gender | None] = {
    **dict.fromkeys(("female", "f", "woman", "girl"), "female"),
    **dict.fromkeys(("male", "m", "man", "boy"), "male"),
    **dict.fromkeys(("", "unknown", "u", "other", "x", "non-binary"), None),
}


def read_gender(text: str) -> Gender | None:
    try:
        return GENDER_WORDS[text.strip().lower()]
    except KeyError:
        raise InputError(f'gender "{text}" is not female, male or unknown.') from None


def group_of(years: float | Floats) -> Array:
    return np.searchsorted(STARTS[1:], years, "right")


def shares_of(years: float | Floats) -> Floats:
    """An age as a mix of the two groups whose middles lie around it, (..., 10). Nothing jumps on a birthday."""
    place = np.asarray(np.interp(years, MIDDLES, np.arange(len(GROUPS))))
    return (1 - abs(place[..., None] - np.arange(len(GROUPS)))).clip(0).astype(np.float32)
