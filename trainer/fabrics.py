"""The surfaces of covers: RGB from 0 to 255, as floats."""

from collections.abc import Sequence

import cv2
import numpy as np

from stillyou.arrays import Array, Floats, Pixels
from stillyou.trainer.damage import smooth_noise

Random = np.random.Generator
Size = tuple[int, int]
USUAL = np.array([(235, 235, 235), (25, 25, 28), (150, 195, 225), (130, 190, 180), (35, 45, 85), (130, 130, 130)])


def colour(random: Random) -> Floats:
    """More often than not, one that masks come in."""
    if random.random() < 0.6:
        chosen = USUAL[random.integers(len(USUAL))] * random.uniform(0.7, 1.1) * random.uniform(0.93, 1.07, 3)
    else:
        chosen = random.uniform(10, 240) + random.normal(0, 45, 3)
    return chosen.clip(0, 255).astype(np.float32)


def plain(size: Size, tone: Array, random: Random) -> Floats:
    shading = _noise(size, (5, 5), random.uniform(0.02, 0.12), random)
    return np.asarray(cv2.merge([shading * value for value in tone.tolist()]), np.float32)


def cloth(size: Size, random: Random, photos: Sequence[Pixels]) -> Floats:
    """Plain, printed, or cut from one of the photos; with folds or pleats."""
    kind = random.random()
    surface = _cut(photos, size, random) if photos and kind < 0.25 else plain(size, colour(random), random)
    if 0.25 <= kind < 0.4:
        dots = _noise(size, random.integers(6, 50, 2), 1, random)
        for level in random.uniform(1, 2, 2):
            surface[dots > level] = colour(random)
    elif 0.4 <= kind < 0.47:
        word = "".join(map(chr, random.integers(65, 91, 6)))
        place = np.multiply(size, random.uniform((0.1, 0.65), (0.4, 0.95))).astype(int).tolist()
        ink = cv2.putText(np.zeros(size[::-1], np.uint8), word, place, 0, random.uniform(0.3, 0.8), (255,), 2)
        surface[ink > 127] = colour(random)
    folds = _noise(size, random.integers(3, (36, 10)), random.uniform(0, 0.14), random)
    return surface * cv2.merge([folds] * 3)


def _cut(photos: Sequence[Pixels], size: Size, random: Random) -> Floats:
    photo = photos[int(random.integers(len(photos)))]
    side = max(1, int(min(photo.shape[:2]) * random.uniform(0.15, 0.8)))
    top, left = random.integers(0, np.subtract(photo.shape[:2], side - 1))
    return cv2.resize(photo[top : top + side, left : left + side], size).astype(np.float32)


def _noise(size: Size, cells: Sequence[int] | Array, spread: float, random: Random) -> Floats:
    """About 1."""
    return 1 + spread * smooth_noise(size, cells, random)
