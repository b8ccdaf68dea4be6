"""Chips as the pipeline would cut them, bare and covered, for the occlusion, inpainting and age models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stillyou.arrays import Array, Floats, Pixels
from stillyou.faces.align import CHIP_PX, TEMPLATE
from stillyou.faces.picture import resize
from stillyou.trainer import covers, damage
from stillyou.trainer.composites import Composites
from stillyou.trainer.labelling import CROP_PX, MARGIN_PX, Labelled

CROPPED, GREY, RELIT, GLASSES = 0.35, 0.15, 0.6, 0.06  # shares of the faces
SMALLEST = 0.28  # of a chip: a face 22 px wide
MIRRORED = [1, 0, 2, 4, 3]
SCENE_PX = 160
MAX_SCENES = 2000


@dataclass(frozen=True)
class Chip:
    bare: Pixels
    seen: Pixels  # the same behind its covers
    hidden: Floats  # (112, 112), from 0 to 1
    template: Floats  # (5, 2): where the points lie that a well aligned chip has at `TEMPLATE`


class Chips:
    def __init__(self, crops: Sequence[Labelled], scenes: Sequence[Labelled] = ()) -> None:
        self.faces = Composites(crops)
        self._scenes = [resize(scene.pixels(), (SCENE_PX, SCENE_PX)) for scene in scenes[:MAX_SCENES]]

    def draw(
        self,
        index: int,
        random: np.random.Generator,
        *,
        layers: int,
        poor: bool,
        astray: float = 1,
        cover: Callable[[covers.Canvas], None] = covers.cover,
    ) -> Chip:
        """A face behind `layers` covers. `poor` is through a poor camera, which sees the covers no better. Its
        alignment is `astray` times as far off as a bare face's usually is."""
        error = astray * (0.8 + 0.3 * poor)
        matrix: Array = cv2.getRotationMatrix2D(
            (CROP_PX / 2, MARGIN_PX + 70), random.normal(0, 2.5 * error), random.normal(1, 0.03 * error)
        )
        matrix[:, :2] += (stretch := random.normal(0, 0.015, (2, 2)))
        matrix[:, 2] += random.normal(0, 1.3 * error, 2) - MARGIN_PX - stretch.sum(1) * CROP_PX / 2
        if mirrored := random.random() < 0.5:
            matrix[0] = (0, 0, CHIP_PX - 1) - matrix[0]
        template = (TEMPLATE[MIRRORED if mirrored else slice(None)] + MARGIN_PX) @ matrix[:, :2].T + matrix[:, 2]
        pixels = self.faces.dressed(index, random, cropped=CROPPED)
        bare = cv2.warpAffine(pixels, matrix, (CHIP_PX, CHIP_PX), flags=cv2.INTER_CUBIC)  # or wrinkles would blur
        landmarks = self.faces.crops[index].faces()[0].landmarks @ matrix[:, :2].T + matrix[:, 2]

        canvas = covers.Canvas(bare, landmarks, random, self._scenes)
        if random.random() < GLASSES:
            covers.clear_glasses(canvas)
            bare = canvas.pixels
        for _ in range(layers):
            cover(canvas)
        seen, hidden = canvas.pixels, canvas.hidden
        if layers and not bare[:4, :4].any():  # nothing reaches beyond the edge of a tight photo
            beyond = cv2.morphologyEx(cv2.inRange(bare, np.zeros(3), np.full(3, 4.0)), cv2.MORPH_OPEN, np.ones((5, 5)))
            seen, hidden = cv2.bitwise_and(seen, seen, mask=cv2.bitwise_not(beyond)), hidden * (beyond == 0)

        both = np.hstack([bare, seen]) if layers else bare
        if poor or random.random() < RELIT:
            both = damage.relit(both, random, 0.35 if poor else 0.7)
        if poor:
            both = damage.recorded(both, random, SMALLEST)
        if random.random() < GREY:
            both = damage.grey(both)
        return Chip(both[:, :CHIP_PX], both[:, -CHIP_PX:], hidden, template)


def hole_of(hidden: Floats, random: np.random.Generator) -> Pixels:
    """1 in and around a cover, as the occlusion model would mark it."""
    return cv2.dilate((hidden > 0.3).astype(np.uint8), np.ones((3, 3), np.uint8), iterations=int(random.integers(1, 4)))
