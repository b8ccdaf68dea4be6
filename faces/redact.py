"""Pictures of one person in which nobody else can be recognised."""

from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np
from numpy.typing import ArrayLike

from stillyou.arrays import Pixels
from stillyou.faces import boxes
from stillyou.faces.detect import SMALLER
from stillyou.faces.picture import Picture, Rect, resize

SCENE_PX = 960
BACKGROUND_CELLS = 56  # how much of the scene survives outside the person, across its longer side
CELLS_PER_FACE = 4  # and at most, across a face as near as theirs
MARK = (255, 196, 0)


def cut_out(picture: Picture, rect: Rect, longest_px: int, box: ArrayLike, others: Sequence[ArrayLike]) -> Pixels:
    """`rect`, reduced to `longest_px` if it is larger, with the `others` blurred but for where they cover `box`."""
    zoom = min(1.0, longest_px / max(rect[2] - rect[0], rect[3] - rect[1]))
    size = max(1, round((rect[2] - rect[0]) * zoom)), max(1, round((rect[3] - rect[1]) * zoom))
    clear = picture.rgb(rect, size)
    pixels = clear.copy()
    own = _area(boxes.grown(box, -0.1), rect, size)
    small = boxes.areas(np.asarray(others)) < SMALLER**2 * boxes.areas(box)
    # A neighbour's box may reach over the middle of this face, where their face is not. A small face may be in front.
    for in_front in (False, True):
        for other in compress(others, small == in_front):
            area = _area(boxes.grown(other, 0.2), rect, size)
            pixels[area] = _blurred(clear[area], 3)
        if not in_front:
            pixels[own] = clear[own]
    return pixels


def portrait(picture: Picture, box: ArrayLike, others: Sequence[ArrayLike]) -> Pixels:
    return cut_out(picture, boxes.clipped(boxes.square_around(box, 1.35), picture.size), 256, box, others)


def scene(picture: Picture, box: ArrayLike, others: Sequence[ArrayLike]) -> Pixels:
    """The whole frame with the face marked.

    All but the person's head is blurred, so that a face the detector missed is hidden too.
    """
    whole = (0, 0, *picture.size)
    clear = cut_out(picture, whole, SCENE_PX, box, others)
    size = clear.shape[1], clear.shape[0]
    pixels = _blurred(clear, background_cells(picture, box))
    rows, columns = head = _area(head_of(picture, box), whole, size)
    pixels[head] = clear[head]
    cv2.rectangle(pixels, (columns.start, rows.start), (columns.stop, rows.stop), MARK, 2)
    return pixels


def head_of(picture: Picture, box: ArrayLike) -> Rect:
    return boxes.clipped(boxes.grown(box, 0.25), picture.size)


def background_cells(picture: Picture, box: ArrayLike) -> int:
    widths = max(picture.size) / max(np.diff(np.asarray(box)[::2]).item(), 1)
    return max(2, round(min(BACKGROUND_CELLS, CELLS_PER_FACE * widths)))


def nobody(picture: Picture, cells: int, faces: Sequence[ArrayLike]) -> Pixels:
    """The whole frame, `cells` pixels across, with those faces blurred that this alone does not hide."""
    whole, zoom = (0, 0, *picture.size), min(1.0, cells / max(picture.size))
    size = max(1, round(picture.size[0] * zoom)), max(1, round(picture.size[1] * zoom))
    pixels = picture.rgb(whole, size)
    for face in compress(faces, np.sqrt(boxes.areas(np.asarray(faces)).clip(0)) * zoom > CELLS_PER_FACE):
        area = _area(boxes.grown(face, 0.2), whole, size)
        pixels[area] = _blurred(pixels[area], 3)
    return pixels


def _area(box: ArrayLike, rect: Rect, size: tuple[int, int]) -> tuple[slice, slice]:
    """Where a box of the picture lies in `rect` scaled to `size`."""
    corners = (np.reshape(box, (2, 2)) - rect[:2]) * size / (np.subtract(rect[2:], rect[:2]))
    (x1, y1), (x2, y2) = corners.clip(0, size).round().astype(int).tolist()
    return slice(y1, y2), slice(x1, x2)


def _blurred(pixels: Pixels, cells: int) -> Pixels:
    """Detail is thrown away, not smoothed, so it cannot be sharpened back."""
    if not pixels.size:
        return pixels
    height, width = pixels.shape[:2]
    few = [max(1, round(cells * side / max(height, width))) for side in (width, height)]
    return cv2.resize(resize(pixels, (few[0], few[1])), (width, height), interpolation=cv2.INTER_CUBIC)
