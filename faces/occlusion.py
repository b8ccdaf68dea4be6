"""Which part of a face is covered."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from stillyou.arrays import Array
from stillyou.faces.align import CHIP_PX

COVERED = 0.1  # a face counts as covered above this share
TOO_COVERED = 0.8
MARGIN_PX = 2  # a cover's blurred edge and its shadow

_Y, _X = np.mgrid[:CHIP_PX, :CHIP_PX]
FACE = np.hypot((_X - 56) / 35, (_Y - 71) / 42) < 1  # in a chip: from above the brows to the chin
_EYES = FACE & (abs(_Y - 52) <= 5) & (abs(abs(_X - 56) - 18) <= 9)
_MOUTH = FACE & (abs(_Y - 92) <= 8) & (abs(_X - 56) <= 16)


@dataclass(frozen=True)
class Cover:
    pixels: Array  # of a chip: (112, 112), true where covered

    @cached_property
    def share(self) -> float:
        return float(self.pixels[FACE].mean())

    @property
    def counts(self) -> bool:
        return self.share > COVERED

    @property
    def hides_age(self) -> bool:
        """With both the eyes and the mouth gone, an estimate would be of the inpainter's face."""
        return self.share > TOO_COVERED or min(self.pixels[_EYES].mean(), self.pixels[_MOUTH].mean()) > 0.75

    def hole(self) -> Array:
        """The pixels to restore."""
        return cv2.dilate(self.pixels.astype(np.uint8), np.ones((3, 3), np.uint8), iterations=MARGIN_PX) > 0
