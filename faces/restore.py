"""Hands covered faces to the inpainter, and takes from its answers the holes alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stillyou.arrays import Array, Pixels
from stillyou.engines.runner import Runner
from stillyou.faces.align import as_pixels

BRIGHTEST = 249  # outside the hole, which is pure white. FP16 and bf16 keep the two apart


def holed(chip: Pixels, hole: Array) -> Pixels:
    """The inpainter's input: picture and mask in one, so that it runs under the same contract as any network."""
    return np.where(hole[..., None], np.uint8(255), np.minimum(chip, BRIGHTEST))


def restored(inpainter: Runner[Any], chips: Sequence[Pixels], holes: Sequence[Array]) -> list[Pixels]:
    fillings = as_pixels(inpainter(list(map(holed, chips, holes)))[0])
    return [np.where(hole[..., None], new, old) for hole, new, old in zip(holes, fillings, chips, strict=True)]
