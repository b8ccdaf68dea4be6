"""What stands between a face and a recording: covers, light, the lens, the sensor and the codec."""

from collections.abc import Sequence
from typing import SupportsIndex

import cv2
import numpy as np

from stillyou.arrays import Array, Floats, Pixels
from stillyou.faces.picture import resize

Random = np.random.Generator
# Outlines, in eye distances across and in distances from the eyes to the mouth down, from between the eyes.
_MASK = np.array([(0, 0.25), (0.3, 0.35), (1.0, 0.4), (0.9, 1.2), (0.4, 1.75)])
_CIRCLE = np.stack([np.cos(angles := np.arange(12) * np.pi / 6), np.sin(angles)], 1)


def covered(pixels: Pixels, landmarks: Floats, random: Random, fabric: Pixels | None = None) -> Pixels:
    """Behind a mask, sunglasses, a hat or some object, which is cut from `fabric` if that is given."""
    eyes = landmarks[:2].mean(0)
    axes = np.array([landmarks[1] - landmarks[0], landmarks[3:].mean(0) - eyes])
    colour = random.uniform(10, 240) + random.normal(0, 25, 3)
    kind = random.random()
    if kind < 0.6:
        outline = np.r_[_MASK, _MASK[:0:-1] * (-1, 1)]
        outline = outline * random.uniform(1, 1.2) + random.normal(0, 0.06, outline.shape)
        shapes = [outline + np.array([0, random.uniform(-0.12, 0.1)])]
    elif kind < 0.75:
        lens, colour = _CIRCLE * random.uniform((0.35, 0.22), (0.48, 0.36)), colour / 5
        shapes = [lens + np.array([side, 0.05]) for side in (-0.5, 0.5)]
    elif kind < 0.85:
        shapes = [_CIRCLE * (1.4, 0.7) + (0, random.uniform(-1.3, -0.9))]
    else:
        shapes = [_CIRCLE * random.uniform(0.25, 0.6, (12, 1)) + random.uniform((-1, -0.3), (1, 1.6))]
    mask = np.zeros(pixels.shape[:2], np.uint8)
    cv2.fillPoly(mask, [(eyes + shape @ axes).astype(np.int32) for shape in shapes], (255,), cv2.LINE_AA)
    size = pixels.shape[1], pixels.shape[0]
    cloth = _cloth(size, colour, random) if fabric is None else resize(fabric, size)
    weight = mask / np.float32(255)
    return cv2.blendLinear(cloth, pixels, weight, 1 - weight)


def _cloth(size: Sequence[int], colour: Floats, random: Random) -> Pixels:
    folds = cv2.resize(random.normal(1, random.uniform(0, 0.2), random.integers(3, (40, 14))), size)
    cloth = cv2.merge([cv2.convertScaleAbs(folds, alpha=value) for value in colour.clip(0, 255).tolist()])
    if random.random() < 0.35:  # a print
        cells = random.integers(8, 50)
        dots = np.asarray(cv2.resize(random.random((cells, cells)), size)) * 255
        for level in random.uniform(130, 210, 2):
            cloth[dots > level] = random.integers(0, 256, 3)
    return cloth


def relit(pixels: Pixels, random: Random, darkest: float) -> Pixels:
    """With another exposure, contrast and colour cast."""
    gain = random.triangular(darkest, 1, 1.3) * random.uniform(0.9, 1.1, 3)
    haze = random.uniform(0, 30) * (random.random() < 0.3)
    curve = haze + (255 - haze) * np.linspace(0, 1, 256)[:, None] ** np.exp(random.normal(0, 0.2)) * gain
    return cv2.LUT(pixels, curve.clip(0, 255).astype(np.uint8)[None])


def smooth_noise(size: Sequence[int], cells: Sequence[SupportsIndex] | Array, random: Random) -> Floats:
    """Normal noise on a grid of so many rows and columns, enlarged."""
    coarse = random.standard_normal(tuple(cells), np.float32)
    return np.asarray(cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC), np.float32)


def shadowed(pixels: Pixels, random: Random) -> Pixels:
    """With patches of shade and glare."""
    patches = smooth_noise(pixels.shape[1::-1], (3, 3), random)
    light = 1 + random.uniform(0.2, 0.6) * (np.tanh(random.uniform(1, 6) * patches) - 0.4)
    return cv2.convertScaleAbs(pixels * cv2.merge([light] * 3))


def grey(pixels: Pixels) -> Pixels:
    return cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def recorded(pixels: Pixels, random: Random, smallest: float) -> Pixels:
    """Through a sensor with as little as the share `smallest` of the resolution, and back to the same size."""
    size, zoom = (pixels.shape[1], pixels.shape[0]), smallest ** random.random()
    small = resize(pixels, (round(size[0] * zoom), round(size[1] * zoom)))
    small = cv2.GaussianBlur(small, (0, 0), random.uniform(0.2, 1.2), sigmaY=random.uniform(0.2, 1.0))
    noise = random.standard_normal((*small.shape[:2], 1), np.float32) * np.float32(random.uniform(0, 6))
    small = (small + noise).clip(0, 255).astype(np.uint8)
    jpeg = cv2.imencode(".jpg", small[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(25, 95))))[1]
    return cv2.resize(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)), size)
