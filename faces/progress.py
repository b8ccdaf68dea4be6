"""Makes a face older or younger."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stillyou.arrays import Pixels
from stillyou.engines.runner import Runner
from stillyou.faces.align import CHIP_PX, as_pixels
from stillyou.faces.groups import GENDERS, GROUPS, Gender, shares_of

SOURCE, TARGET, GENDER = slice(0, 10), slice(10, 20), slice(20, 22)  # in the row of labels


class Order(NamedTuple):
    chip: Pixels
    years: float  # in the chip
    group: int  # to make
    gender: Gender | None


def every_group(chip: Pixels, years: float, gender: Gender | None) -> list[Order]:
    return [Order(chip, years, group, gender) for group in range(len(GROUPS))]


def labelled(order: Order) -> Pixels:
    """A runner takes pictures alone, so the labels are one more row of pixels: black for 0, and white for 1."""
    row = np.zeros(CHIP_PX)
    row[SOURCE], row[TARGET] = shares_of(order.years), np.arange(len(GROUPS)) == order.group
    row[GENDER] = [gender == order.gender for gender in GENDERS] if order.gender else 0.5
    return np.vstack([order.chip, np.rint(255 * row).astype(np.uint8)[None, :, None].repeat(3, 2)])


def progressed(generator: Runner[Any], orders: Sequence[Order]) -> list[Pixels]:
    (faces,) = generator([labelled(order) for order in orders])
    return list(as_pixels(faces))
