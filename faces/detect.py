"""Finds faces and their five landmarks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stillyou.arrays import Floats
from stillyou.engines import heads
from stillyou.engines.heads import Candidates
from stillyou.engines.manifest import ModelSpec
from stillyou.engines.runner import MAX_SIDE, Runner
from stillyou.faces import boxes
from stillyou.faces.picture import Picture, Rect

# A back end plans and allocates anew for each input shape, so inputs keep to a few sides.
# Regions beyond `MAX_SIDE` are cut into tiles.
SIDES = (128, 192, 256, 384, 544, 768, 960)
TILE_OVERLAP = 192  # wider than any face that the next coarser scale could miss
SMALLEST_PX = 16  # the narrowest face, in the network's input, that is found reliably
SCALE_STEP = 5  # networks find faces over a range of 1 to 15 and more, so neighbouring scales overlap
MAX_OVERLAP = 0.4
SMALLER = 0.65  # a face this much smaller than the one it overlaps is someone else's
# Between these widths, an input of this side gives a face landmarks with which more people are recognised.
CLOSER_LOOKS = ((72, 140, 288), (140, math.inf, 384))
# A faint face keeps a track alive and is blurred in evidence, a sure one is matched, and a certain one, which a hand
# or a print on a shirt never is, can be enrolled.
SCORES = {"yunet": (0.45, 0.7, 0.8), "scrfd": (0.3, 0.5, 0.6)}


@dataclass(frozen=True)
class Face:
    box: Floats  # (4,)
    landmarks: Floats  # (5, 2): the eyes, the nose and the mouth's corners, from the picture's left
    score: float

    @property
    def width(self) -> float:
        return float(self.box[2] - self.box[0])

    @property
    def size(self) -> Floats:
        return self.box[2:] - self.box[:2]

    @property
    def centre(self) -> Floats:
        return (self.box[:2] + self.box[2:]) / 2

    def moved(self, matrix: Floats) -> "Face":
        """Where an affine map, (2, 3), takes it. The box stays upright, and a mirror swaps left and right."""
        linear, shift = matrix[:, :2], matrix[:, 2]
        centre, half = linear @ self.centre + shift, np.linalg.norm(linear * self.size / 2, axis=1)
        order = [1, 0, 2, 4, 3] if np.linalg.det(linear) < 0 else slice(None)
        return Face(np.r_[centre - half, centre + half], self.landmarks[order] @ linear.T + shift, self.score)


@dataclass(frozen=True)
class Window:
    """One input of the network: a part of a picture, scaled to `size` (width, height)."""

    picture: Picture
    rect: Rect
    size: tuple[int, int]
    coarse: bool = False  # a finer window shows its small faces better, so they are left out here


class Detector:
    def __init__(self, runner: Runner[Any], spec: ModelSpec) -> None:
        self.runner = runner
        self._fixed_size = spec.size and spec.size[::-1]
        self._closer_looks = CLOSER_LOOKS if spec.closer_look else ()
        self._decode = heads.BY_KIND[spec.kind]
        self.faint, self.sure, self.certain = SCORES[spec.kind]

    def detect(self, windows: Sequence[Window]) -> list[list[Face]]:
        """The faces of each window in its picture's pixels, the surest first. Windows of one size share a batch."""
        by_size = defaultdict(list)
        for index, window in enumerate(windows):
            by_size[window.size].append(index)
        found: list[list[Face]] = [[] for _ in windows]
        for size, indices in by_size.items():
            step = self._batch_size(size)
            for start in range(0, len(indices), step):
                batch = indices[start : start + step]
                for index, candidates in zip(batch, self._candidates([windows[i] for i in batch]), strict=True):
                    found[index] = _faces(candidates, windows[index])
        return found

    def cover(self, picture: Picture, region: Rect, scale: float) -> list[Window]:
        """Windows that show every face in a region: the smallest at `scale`, larger ones at coarser scales."""
        windows = self._tiles(picture, region, scale)
        while min(region[2] - region[0], region[3] - region[1]) * scale > 256:
            scale /= SCALE_STEP
            windows += [replace(window, coarse=True) for window in self._tiles(picture, region, scale)]
        return windows

    def survey(self, picture: Picture, min_face_px: int) -> list[Window]:
        """Windows that show every face of a picture, also one that fills it and is only found with room around it."""
        whole = (0, 0, *picture.size)
        padded = replace(self.close_up(picture, boxes.square_around(whole, 1.5), 128), coarse=True)
        return [*self.cover(picture, whole, working_scale(picture.size, min_face_px)), padded]

    def find(self, picture: Picture, min_face_px: int) -> list[Face]:
        """Every face of a still picture, faint ones too."""
        return merged(
            [face for faces in self.detect(self.survey(picture, min_face_px)) for face in faces], self.certain
        )

    def refine(self, faces: Sequence[tuple[Picture, Face]]) -> list[Face]:
        """Look again at each face, centred and at one size, so that its landmarks do not depend on how it was found."""
        refined = self._again(faces, 1.7, 128)
        for least_px, most_px, side in self._closer_looks:
            large = [index for index, face in enumerate(refined) if least_px <= face.width < most_px]
            closer = self._again([(faces[index][0], refined[index]) for index in large], 1.3, side)
            for index, face in zip(large, closer, strict=True):
                if face.score >= refined[index].score:  # a covered face needs its surroundings
                    refined[index] = replace(refined[index], landmarks=face.landmarks)
        return refined

    def _again(self, faces: Sequence[tuple[Picture, Face]], surroundings: float, side: int) -> list[Face]:
        windows = [self.close_up(picture, boxes.square_around(face.box, surroundings), side) for picture, face in faces]
        refined = []
        for (_, face), again in zip(faces, self.detect(windows), strict=True):
            same = [other for other in again if boxes.overlaps(face.box, other.box)[0, 0] > MAX_OVERLAP]
            refined.append(same[0] if same and same[0].score > face.score - 0.1 else face)
        return refined

    def close_up(self, picture: Picture, square: Rect, side: int) -> Window:
        if not self._fixed_size:
            return Window(picture, square, (side, side))
        return self._tiles(picture, square, min(side, *self._fixed_size) / (square[2] - square[0]))[0]

    def _tiles(self, picture: Picture, region: Rect, scale: float) -> list[Window]:
        spans = [
            _spans(
                region[axis], region[axis + 2], picture.size[axis], scale, self._fixed_size and self._fixed_size[axis]
            )
            for axis in (0, 1)
        ]
        return [
            Window(picture, (x1, y1, x2, y2), (width, height))
            for x1, x2, width in spans[0]
            for y1, y2, height in spans[1]
        ]

    def _batch_size(self, size: tuple[int, int]) -> int:
        """On a CPU, batches pay only for small inputs; large ones would just multiply the memory held."""
        return self.runner.max_batch if size[0] * size[1] <= 128 * 128 else 1

    def _candidates(self, windows: Sequence[Window]) -> list[Candidates]:
        """Of windows of one size, in the pixels of the network's input."""
        outputs = self.runner([window.picture.rgb(window.rect, window.size) for window in windows])
        return [
            self._suppressed([output[row] for output in outputs], windows[0].size[0]) for row in range(len(windows))
        ]

    def _suppressed(self, outputs: Sequence[Floats], width: int) -> Candidates:
        scores, corners, landmarks = self._decode(outputs, width, self.faint)
        kept = suppress(corners, scores)
        return scores[kept], corners[kept], landmarks[kept]


def _faces(candidates: Candidates, window: Window) -> list[Face]:
    rect = np.array(window.rect, np.float32)
    origin, zoom = rect[:2], (rect[2:] - rect[:2]) / np.array(window.size, np.float32)
    return [
        Face((corners.reshape(2, 2) * zoom + origin).ravel(), landmarks * zoom + origin, float(score))
        for score, corners, landmarks in zip(*candidates, strict=True)
        if not window.coarse or corners[2] - corners[0] >= SMALLEST_PX * 1.5
    ]


def working_scale(size: tuple[int, int], min_face_px: int) -> float:
    """The scale that still shows the smallest face wanted. Small pictures are cheap, so they are reduced less."""
    return max(SMALLEST_PX / min_face_px, min(1.0, 480 / max(size)))


def suppress(corners: Floats, scores: Floats) -> list[int]:
    """Greedy non-maximum suppression: the indices kept, the surest first."""
    order = np.argsort(-scores, kind="stable")
    kept = []
    while order.size:
        kept.append(int(order[0]))
        order = order[1:][boxes.overlaps(corners[order[0]], corners[order[1:]])[0] <= MAX_OVERLAP]
    return kept


def merged(faces: list[Face], certain: float) -> list[Face]:
    """One face where windows overlap. A window's edge cuts faces, so a box that lies within a surer one goes too,
    unless it is `certain` and smaller both ways: a child on someone's arm."""
    kept: list[Face] = []
    for face in sorted((face for face in faces if face.width > 0), key=lambda face: -face.score):
        others = np.reshape([other.box for other in kept], (-1, 4))
        within = boxes.intersections(face.box, others)[0] > 0.65 * np.minimum(
            boxes.areas(face.box), boxes.areas(others)
        )
        if within.any() and face.score >= certain:
            ratios = face.size / (others[:, 2:] - others[:, :2])
            within &= (ratios.max(1) > SMALLER) & (ratios.min(1) < 1 / SMALLER)
        if not within.any():
            kept.append(face)
    return kept


def _spans(start: int, end: int, limit: int, scale: float, fixed_side: int | None) -> list[tuple[int, int, int]]:
    """Cut one axis of a region into (start, end, side of the input), kept inside the picture where it fits."""
    needed = (end - start) * scale
    side = fixed_side or next((side for side in SIDES if side >= needed), MAX_SIDE)
    length = round(side / scale)
    if length >= end - start:
        first = max(min((start + end - length) // 2, limit - length), min(start, 0))
        return [(first, first + length, side)]
    overlap = min(TILE_OVERLAP, side // 2)
    count = math.ceil((needed - overlap) / (side - overlap))
    return [(first, first + length, side) for first in np.linspace(start, end - length, count).astype(int).tolist()]
