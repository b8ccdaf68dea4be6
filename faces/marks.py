"""Marks a generated picture in its pixels, so that the mark goes wherever the picture does."""

import cv2
import numpy as np

from stillyou.arrays import Pixels
from stillyou.faces.redact import MARK

SIDE_PX = 224
BAND_PX = 24


def captioned(chip: Pixels, text: str, colour: tuple[int, int, int] = (225, 225, 225)) -> Pixels:
    """Enlarged, with a band over the hair, where it hides nothing of the face."""
    pixels = cv2.resize(chip, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_CUBIC)
    pixels[:BAND_PX] = colour
    (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.55, 1)
    place = (SIDE_PX - width) // 2, BAND_PX - 7
    return np.asarray(cv2.putText(pixels, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA))


def as_generated(chip: Pixels, remark: str = "") -> Pixels:
    return captioned(chip, f"GENERATED {remark}".strip(), MARK)
