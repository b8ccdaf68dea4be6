"""Makes new faces from the cached ones. The teacher can label any face, so a few thousand people become millions."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from stillyou.arrays import Floats, Pixels
from stillyou.faces.detect import Face
from stillyou.faces.quality import frontality
from stillyou.trainer.damage import smooth_noise
from stillyou.trainer.labelling import CROP_PX, MARGIN_PX, Labelled

ROOMY = 0.15  # this share more are photos of a whole head, which a camera always shows and many sets do not
_STEP = 4  # masks are smooth, so they are made this much smaller
_MASK_PX = CROP_PX // _STEP
_FACE = np.s_[MARGIN_PX + 36 : MARGIN_PX + 104 : 2, MARGIN_PX + 26 : MARGIN_PX + 86 : 2]
_HEAD = np.s_[7:-7, 7:-7]  # of a mask


class Composites:
    def __init__(self, crops: Sequence[Labelled]) -> None:
        self.crops = crops
        shown = np.array([_inside(crop)[_HEAD].mean() for crop in crops])
        self._tight = shown < 0.9
        self._roomy = np.flatnonzero(~self._tight)
        frontal = np.array([frontality(crop.faces()[0].landmarks) for crop in crops])
        self._aside = np.argsort(frontal)[: len(crops) // 20 + 1]

    def draw(
        self, random: np.random.Generator, *, mixed: float = 0, aside: float = 0, cropped: float = 0
    ) -> tuple[Pixels, Face]:
        index = self.pick(random, aside=aside)
        return self.dressed(index, random, mixed=mixed, cropped=cropped), self.crops[index].faces()[0]

    def pick(self, random: np.random.Generator, *, aside: float = 0) -> int:
        """A share `aside` are the rare side views."""
        if random.random() < aside:
            return int(random.choice(self._aside))
        if random.random() < ROOMY and self._roomy.size:
            return int(random.choice(self._roomy))
        return int(random.integers(len(self.crops)))

    def dressed(self, index: int, random: np.random.Generator, *, mixed: float = 0, cropped: float = 0) -> Pixels:
        """A share `mixed` take features from a second person, and a share `cropped` of the tight ones keep their
        black margins."""
        crop = self.crops[index]
        pixels, inside = crop.pixels(), _inside(crop)
        if random.random() < mixed:
            other = self.crops[int(random.integers(len(self.crops)))]
            patches = np.clip(0.5 + 1.2 * smooth_noise((_MASK_PX,) * 2, (random.integers(4, 9),) * 2, random), 0, 1)
            pixels = _blend(pixels, _tinted(other.pixels(), pixels), patches * _oval() * _inside(other) * inside)
        if self._tight[index] and self._roomy.size and random.random() >= cropped:  # borrow the hair and the room
            pixels = _blend(_tinted(self.crops[random.choice(self._roomy)].pixels(), pixels), pixels, inside)
        return pixels


def _inside(crop: Labelled) -> Floats:
    """1 within the original picture, fading to 0 at its edge."""
    mask = np.zeros((_MASK_PX, _MASK_PX), np.uint8)
    cv2.fillConvexPoly(mask, np.round(np.array(crop.outline) / _STEP - 0.4).astype(np.int32), (255,))
    return (cv2.blur(cv2.erode(mask, np.ones((3, 3), np.uint8)), (3, 3)) / np.float32(170) - 0.5).clip(0)


@cache
def _oval() -> Floats:
    y, x = np.mgrid[:CROP_PX:_STEP, :CROP_PX:_STEP] - MARGIN_PX
    return np.clip(4 * (1.15 - np.hypot((x - 55) / 40, (y - 62) / 54)), 0, 1).astype(np.float32)


def _tinted(pixels: Pixels, like: Pixels) -> Pixels:
    """With the other face's skin colour."""
    ours, theirs = (np.array(cv2.mean(picture[_FACE])[:3]) + 8 for picture in (pixels, like))
    return cv2.transform(pixels, np.diag(theirs / ours))


def _blend(under: Pixels, over: Pixels, mask: Floats) -> Pixels:
    weight = cv2.resize(mask.astype(np.float32), (CROP_PX, CROP_PX))
    return cv2.blendLinear(over, under, weight, 1 - weight)
