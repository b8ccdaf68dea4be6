"""Geometry of boxes: x1, y1, x2, y2 in the last axis."""

import math

import numpy as np
from numpy.typing import ArrayLike

from stillyou.arrays import Floats
from stillyou.faces.picture import Rect


def intersections(first: ArrayLike, second: ArrayLike) -> Floats:
    """The shared area of every pair, (first, second)."""
    a, b = np.reshape(first, (-1, 1, 4)), np.reshape(second, (1, -1, 4))
    return (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)


def areas(boxes: ArrayLike) -> Floats:
    flat = np.reshape(boxes, (-1, 4))
    return (flat[:, 2:] - flat[:, :2]).prod(-1)


def overlaps(first: ArrayLike, second: ArrayLike) -> Floats:
    """Intersection over union of every pair."""
    shared = intersections(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9)


def grown(box: ArrayLike, margin: float) -> Rect:
    """The box with `margin` times its own width and height added on each side."""
    x1, y1, x2, y2 = np.asarray(box).tolist()
    dx, dy = (x2 - x1) * margin, (y2 - y1) * margin
    return math.floor(x1 - dx), math.floor(y1 - dy), math.ceil(x2 + dx), math.ceil(y2 + dy)


def square_around(box: ArrayLike, times: float) -> Rect:
    """A square with the box's centre and `times` its longer side."""
    x1, y1, x2, y2 = np.asarray(box).tolist()
    side = max(2, round(max(x2 - x1, y2 - y1) * times))
    left, top = round((x1 + x2 - side) / 2), round((y1 + y2 - side) / 2)
    return left, top, left + side, top + side


def clipped(rect: Rect, size: tuple[int, int]) -> Rect:
    x1, x2 = (min(max(x, 0), size[0]) for x in rect[0::2])
    y1, y2 = (min(max(y, 0), size[1]) for y in rect[1::2])
    return x1, y1, x2, y2
