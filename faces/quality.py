"""How much a view of a face is worth to a recogniser."""

import cv2
import numpy as np

from stillyou.arrays import Array, Floats, Pixels
from stillyou.faces.align import CHIP_PX, similarity
from stillyou.faces.detect import Face


def _blur(sigma: float) -> tuple[Array, Array]:
    """Two matrices that blur a chip from its brows to its mouth: no hair, background or black border."""
    matrix = cv2.GaussianBlur(np.eye(CHIP_PX, dtype=np.float32), (1, 0), sigmaX=0, sigmaY=sigma)
    return matrix[36:104], matrix[26:86].T


_BLURS = [_blur(sigma) for sigma in (1, 2, 5)]


def sharpness(chip: Pixels) -> float:
    """Fine detail as a share of coarse detail. Contrast and sensor noise hardly change it."""
    grey = cv2.cvtColor(chip, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, middle, coarse = (rows @ grey @ columns for rows, columns in _BLURS)
    return float((fine - middle).std() / ((middle - coarse).std() + 0.1))


def frontality(landmarks: Floats) -> float:
    """1 with the nose between the eyes, falling to 0 in profile."""
    left_eye, right_eye, nose = landmarks[:3] @ similarity(landmarks)[0, :2]
    offset = abs(nose - (left_eye + right_eye) / 2) / max(right_eye - left_eye, 1)
    return float(np.clip(1 - offset**2, 0, 1))


def quality(face: Face, chip: Pixels, covered: float = 0.0) -> float:
    """Above 0, and up to 1 for a large, sharp, frontal, uncovered face. It ranks and weighs the views of a track."""
    size = min(face.width / 80, 1) ** 0.5
    focus = min(sharpness(chip) / 0.5, 1)
    return max(size * focus * frontality(face.landmarks) * face.score**3 * (1 - covered / 2), 1e-3)


def thumbnail(chip: Pixels) -> Floats:
    """A unit vector of the chip's look. Its product with another tells cheaply whether the face has changed."""
    small = cv2.resize(cv2.cvtColor(chip, cv2.COLOR_RGB2GRAY), (14, 14), interpolation=cv2.INTER_AREA).ravel()
    centred = small - small.mean(dtype=np.float32)
    return centred / max(float(np.linalg.norm(centred)), 1e-6)
