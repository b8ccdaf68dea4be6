"""Turns a detector's raw outputs for one picture into scores (n,), boxes (n, 4) and landmarks (n, 5, 2)."""

from collections.abc import Sequence

import numpy as np

from stillyou.arrays import Array, Floats

Candidates = tuple[Floats, Floats, Floats]


def yunet(outputs: Sequence[Floats], width: int, min_score: float) -> Candidates:
    """Class, objectness, box and landmarks, each at strides 8, 16 and 32. A box is an offset and a log size."""
    levels = []
    for level, stride in enumerate((8, 16, 32)):
        classes, objects, boxes, landmarks = outputs[level::3]
        scores = np.sqrt((classes[:, 0] * objects[:, 0]).clip(0, 1))
        (hits,) = np.nonzero(scores >= min_score)
        cells = _cells(hits, width // stride)
        centres, halves = cells + boxes[hits, :2], np.exp(boxes[hits, 2:]) / 2
        corners = np.hstack([centres - halves, centres + halves])
        levels.append((scores[hits], corners * stride, (cells[:, None] + landmarks[hits].reshape(-1, 5, 2)) * stride))
    return _joined(levels)


def scrfd(outputs: Sequence[Floats], width: int, min_score: float) -> Candidates:
    """Score, box and landmarks, each at three strides with two anchors or five with one. A box is four distances."""
    count = len(outputs) // 3
    anchors = 2 if count == 3 else 1
    levels = []
    for level in range(count):
        stride = 8 << level
        scores, distances, landmarks = outputs[level::count]
        (hits,) = np.nonzero(scores[:, 0] >= min_score)
        cells = _cells(hits // anchors, width // stride)
        corners = np.hstack([cells - distances[hits, :2], cells + distances[hits, 2:]])
        points = cells[:, None] + landmarks[hits].reshape(-1, 5, 2)
        levels.append((scores[hits, 0], corners * stride, points * stride))
    return _joined(levels)


BY_KIND = {"yunet": yunet, "scrfd": scrfd}


def _cells(indices: Array, columns: int) -> Floats:
    return np.stack([indices % columns, indices // columns], axis=1).astype(np.float32)


def _joined(levels: Sequence[Candidates]) -> Candidates:
    scores, boxes, landmarks = map(np.concatenate, zip(*levels, strict=True))
    return scores, boxes, landmarks
