"""Pairs of chips: a clean one for the teacher, and what the student gets to see of it."""

from collections.abc import Sequence

import cv2
import numpy as np

from stillyou.arrays import Array, Pixels
from stillyou.faces.align import CHIP_PX, TEMPLATE
from stillyou.trainer import damage
from stillyou.trainer.composites import Composites
from stillyou.trainer.config import Config
from stillyou.trainer.labelling import CROP_PX, Labelled

MIXED, CROPPED, WARPED, GREY, COVERED = 0.5, 0.12, 0.7, 0.3, 0.35  # shares of the faces; the last, of the damaged ones
SMALLEST = 0.28  # of a chip: a face 22 px wide
_GRID = np.mgrid[:CHIP_PX, :CHIP_PX][::-1].astype(np.float32) - (CHIP_PX - 1) / 2  # (x and y, height, width)


class Pairs:
    def __init__(self, crops: Sequence[Labelled], config: Config) -> None:
        self._faces, self._config = Composites(crops), config

    def __call__(self, random: np.random.Generator) -> dict[str, Array]:
        clean = [self._chip(random) for _ in range(self._config.batch_size)]
        seen = [damaged(chip, random) if random.random() < self._config.damaged else chip for chip in clean]
        seen = [damage.grey(chip) if random.random() < GREY else chip for chip in seen]
        return {"clean": np.array(clean), "seen": np.array(seen)}

    def _chip(self, random: np.random.Generator) -> Pixels:
        """A warp changes the face's proportions, and so whose face it is."""
        pixels, _ = self._faces.draw(random, mixed=MIXED, cropped=CROPPED)
        matrix = (np.eye(2) + random.normal(0, 0.028, (2, 2))) * (random.choice([-1, 1]), 1)
        places = np.tensordot(matrix, _GRID, 1) + random.normal((CROP_PX - 1) / 2, 1.3, (2, 1, 1))
        if random.random() < WARPED:
            places += random.uniform(0.5, 2) * np.array(
                [damage.smooth_noise((CHIP_PX,) * 2, (6, 6), random) for _ in "xy"]
            )
        x, y = places.astype(np.float32)
        chip = cv2.remap(pixels, x, y, cv2.INTER_LINEAR)
        return damage.relit(chip, random, 0.75) if random.random() < 0.5 else chip


def damaged(chip: Pixels, random: np.random.Generator) -> Pixels:
    if random.random() < COVERED:
        chip = damage.covered(chip, TEMPLATE, random)
        if random.random() < 0.5:
            return chip
    # A poor picture has poor landmarks, so its chip is tilted and shifted.
    tilt = cv2.getRotationMatrix2D((CHIP_PX / 2, CHIP_PX * 0.6), random.normal(0, 2), random.normal(1, 0.02))
    tilt[:, 2] = tilt[:, 2] + random.normal(0, 0.7, 2)
    chip = cv2.warpAffine(chip, tilt, (CHIP_PX, CHIP_PX), borderMode=cv2.BORDER_REPLICATE)
    return damage.recorded(damage.relit(chip, random, 0.4), random, SMALLEST)
