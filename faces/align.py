"""Cuts a face out so that its landmarks lie where recognisers expect them."""

import cv2
import numpy as np

from stillyou.arrays import Floats, Pixels
from stillyou.faces.picture import Picture

CHIP_PX = 112
# Where ArcFace, and the recognisers trained like it, put the five landmarks in a 112 px chip.
TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
_AIMS = [complex(x, y) for x, y in TEMPLATE.tolist()]


def similarity(landmarks: Floats) -> Floats:
    """The least-squares rotation, scale and shift from the landmarks to the template, (2, 3)."""
    source = [complex(x, y) for x, y in landmarks.tolist()]  # for five points, NumPy is several times as slow
    centre = sum(source) / len(source)
    spread = sum(abs(point - centre) ** 2 for point in source)
    turn = sum((point - centre).conjugate() * aim for point, aim in zip(source, _AIMS, strict=True)) / max(spread, 1e-6)
    shift = sum(_AIMS) / len(_AIMS) - turn * centre
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def align(picture: Picture, landmarks: Floats, margin_px: int = 0) -> Pixels:
    """The face as a chip, (112, 112, 3), with `margin_px` more on each side."""
    matrix, side = similarity(landmarks), CHIP_PX + 2 * margin_px
    matrix[:, 2] += margin_px
    corners = np.array([[0, 0, 1], [side, 0, 1], [0, side, 1], [side, side, 1]])
    reach = corners @ cv2.invertAffineTransform(matrix).T
    origin = np.floor(reach.min(0) / 2 - 1) * 2  # even, so that chroma stays in step
    # A large face is reduced by a whole factor first: the warp alone would alias.
    factor = max(1, int(1 / max(float(np.hypot(*matrix[0, :2])), 1e-3)))
    width, height = np.ceil((reach.max(0) + 2 - origin) / factor).astype(int).tolist()
    x, y = origin.astype(int).tolist()
    patch = picture.rgb((x, y, x + width * factor, y + height * factor), (width, height))
    matrix[:, 2] += matrix[:, :2] @ (origin + (factor - 1) / 2)
    matrix[:, :2] *= factor
    return cv2.warpAffine(patch, matrix, (side, side))


def as_pixels(planes: Floats) -> Pixels:
    """The chips that a network draws, from -1 to 1 and channels first."""
    levels = (planes.reshape(-1, 3, CHIP_PX, CHIP_PX) * 127.5 + 128).clip(0, 255)
    return np.ascontiguousarray(levels.transpose(0, 2, 3, 1), np.uint8)
