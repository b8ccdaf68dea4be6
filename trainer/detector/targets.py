"""What each cell of the detector's output should say, and the losses against that."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from stillyou.arrays import Floats
from stillyou.faces.detect import SCORES, Face
from stillyou.trainer.detector.network import COLUMNS, STRIDES

_, SURE, _ = SCORES["yunet"]  # below it the teacher's face may or may not be one
SMALLEST_PX = 10
WIDTHS_PX = {8: (0, 36), 16: (26, 100), 32: (76, np.inf)}  # the faces that each stride answers for
SLACK = 1.35


@cache
def _cells(side: int) -> Floats:
    """(cells, 5): the top left corner, the stride, and its range of widths."""
    return np.array(
        [(x, y, s, *WIDTHS_PX[s]) for s in STRIDES for y in range(0, side, s) for x in range(0, side, s)], np.float32
    )


def targets(faces: Sequence[Face], side: int) -> Floats:
    """(cells, 16): the weight of the box and landmarks; 1 for a face, 0 for none, -1 for either; the box; the
    landmarks. The cells around a face learn its box too, so that they are suppressed if they answer."""
    cells = _cells(side)
    corners, strides, least, most = cells[:, :2], cells[:, 2], cells[:, 3], cells[:, 4]
    wanted = np.zeros((len(cells), sum(COLUMNS)), np.float32)
    for face in sorted(faces, key=lambda face: (face.score >= SURE, -face.width)):
        centre, size = face.centre, face.size
        away = np.abs(corners + strides[:, None] / 2 - centre).max(1)
        if face.score < SURE or face.width < SMALLEST_PX or abs(centre - side / 2).max() > side / 2 - face.width / 6:
            wanted[away < np.maximum(face.width / 2, strides), :2] = 0, -1
            continue
        reach = np.maximum(0.6 * strides, 0.15 * face.width)
        near = (away < reach + 0.55 * strides) & (least < face.width * SLACK) & (face.width < most * SLACK)
        own = ((away < reach) & (least < face.width) & (face.width <= most))[near]
        origin, unit = corners[near], strides[near, None]
        landmarks = ((face.landmarks - origin[:, None]) / unit[:, None]).reshape(-1, 10)
        wanted[near] = np.c_[
            np.where(own, 1, 0.2), np.where(own, 1, -1), (centre - origin) / unit, np.log(size / unit), landmarks
        ]
    return wanted


def losses(cells: Tensor, wanted: Tensor) -> dict[str, Tensor]:
    """Both are (batch, cells, 16)."""
    faces = (wanted[..., 1] == 1).sum().clamp(min=1)
    judged, placed = wanted[..., 1] >= 0, wanted[..., 0] > 0
    present = wanted[..., 1][judged]
    presence = functional.binary_cross_entropy_with_logits(cells[..., 1][judged], present, reduction="none")
    fit, _, box, landmarks = torch.split(cells[placed], list(COLUMNS), 1)
    weight, _, true_box, true_landmarks = torch.split(wanted[placed], list(COLUMNS), 1)
    width = true_box[:, 2:3].exp()
    errors = torch.cat([(box[:, :2] - true_box[:, :2]) / width, box[:, 2:] - true_box[:, 2:]], 1).abs()
    misses = ((landmarks - true_landmarks) / width).abs().mean(1, keepdim=True)
    # Like the overlap with the true box, but also lower where landmarks are off: the best cell wins the suppression.
    quality = torch.exp(-0.5 * errors.sum(1, keepdim=True) - 2 * misses).detach()
    costs = torch.where(present > 0, 2, 3)  # footage has far fewer faces than a mosaic
    return {
        "presence": (presence * costs).sum() / faces,
        "fit": (weight * functional.binary_cross_entropy_with_logits(fit, quality, reduction="none")).sum() / faces,
        "box": 2 * (weight * errors).sum() / faces,
        "landmarks": 30 * (weight * misses).sum() / faces,
    }
