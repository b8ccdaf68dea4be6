"""Whether a back end, at some precision, gives the answers of ONNX Runtime in fp32."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from stillyou.arrays import Floats, Pixels, unit
from stillyou.engines import heads
from stillyou.engines.manifest import ModelSpec
from stillyou.engines.onnxruntime_runner import OnnxRuntimeRunner
from stillyou.engines.packs import Model
from stillyou.engines.runner import Runner

MIN_COSINE, MIN_COSINE_INT8 = 0.999, 0.99
MAX_SHIFT_PX = 1.0
MAX_SCORE_CHANGE = 0.03
MAX_FLIPPED = 0.01  # of the pixels that are called covered or not
MAX_LEVELS = 2.0  # of 255, on average
MAX_YEARS = 0.5
COMPARED = 5  # of a picture's boxes, the surest


def disagreement(model: Model, runner: Runner[Any], pictures: Sequence[Pixels] = ()) -> str | None:
    """How the runner differs from the reference, on the given pictures or on drawn faces. None if it agrees."""
    pictures = pictures or trial_pictures(model.spec)
    with OnnxRuntimeRunner(model.prepared()) as reference:
        actual, expected = runner(pictures), reference(pictures)
    if not all(np.isfinite(output).all() for output in actual):
        return "it overflows"
    if model.spec.kind == "embedding":
        least = MIN_COSINE_INT8 if runner.precision == "int8" else MIN_COSINE
        cosine = (unit(actual[0]) * unit(expected[0])).sum(-1).min()
        return None if cosine >= least else f"an embedding's cosine with the reference is {cosine:.4f}, under {least}"
    if model.spec.kind == "occlusion":
        if (shift_px := abs(actual[1] - expected[1]).max()) > MAX_SHIFT_PX:
            return f"a landmark is {shift_px:.1f} px from the reference"
        flipped = ((actual[0] > 0) != (expected[0] > 0)).mean()
        return None if flipped <= MAX_FLIPPED else f"its covers differ from the reference in {flipped:.1%} of pixels"
    if model.spec.kind in ("inpainting", "progression"):
        levels = 127.5 * abs(actual[0] - expected[0]).mean((1, 2)).max()
        return None if levels <= MAX_LEVELS else f"a generated face is {levels:.1f} grey levels from the reference"
    if model.spec.kind == "age":
        years = max(abs(actual[0] - expected[0]).max(), abs((actual[1] - expected[1]).cumsum(-1)).sum(-1).max())
        return None if years <= MAX_YEARS else f"an age is {years:.1f} years from the reference"

    def surest(outputs: list[Floats], index: int) -> Floats:
        """(cells, 15): score, box and landmarks"""
        scores, boxes, landmarks = heads.BY_KIND[model.spec.kind]([o[index] for o in outputs], pictures[0].shape[1], 0)
        return np.c_[scores, boxes, landmarks.reshape(-1, 10)]

    pairs = [(surest(actual, index), surest(expected, index)) for index in range(len(pictures))]
    errors = np.concatenate([abs(ours - theirs)[np.argsort(-theirs[:, 0])[:COMPARED]] for ours, theirs in pairs])
    if (shift_px := errors[:, 1:].max()) > MAX_SHIFT_PX:
        return f"a box or landmark is {shift_px:.1f} px from the reference"
    change = errors[:, 0].max()
    return None if change <= MAX_SCORE_CHANGE else f"a face's score differs from the reference by {change:.2f}"


def trial_pictures(spec: ModelSpec, size: tuple[int, int] = (128, 160)) -> list[Pixels]:
    """Drawn faces, behind white rectangles for the networks that look for those. `size` is for a detector."""
    pictures = drawn_faces(spec.size or size)
    if spec.kind in ("occlusion", "inpainting"):
        pictures = [np.minimum(picture, 240) for picture in pictures]
        for number, picture in enumerate(pictures):
            picture[slice(66, 104) if number % 2 else slice(42, 60), 22:90] = 255
    if spec.kind == "progression":  # the last row holds the labels: a source group, a target group and a gender
        for number, picture in enumerate(pictures):
            picture[-1] = (
                255 * np.isin(np.arange(picture.shape[1]), (4, 10 + 9 * number // 5, 20 + number % 2))[:, None]
            )
    return pictures


def drawn_faces(size: tuple[int, int]) -> list[Pixels]:
    """Faces that detectors find, of height and width `size`. A package cannot carry anybody's photo."""
    random = np.random.default_rng(0)
    pictures = []
    for _ in range(6):
        face = np.asarray(cv2.resize(random.integers(0, 256, (6, 6, 3), np.uint8), (256, 256)))
        skin = np.array([225, 175, 145]) * random.uniform(0.55, 1.05)
        strokes = [(128, 116, 72, 88, 0.2), (128, 138, 62, 82, 1.0), (128, 146, 9, 20, 1.1), (128, 162, 14, 5, 0.65)]
        strokes += [(128, 186, 22, 6, 0.55)]
        for x in (101, 155):
            strokes += [(x, 118, 18, 11, 0.8), (x, 120, 12, 5, 1.25), (x, 120, 5, 5, 0.1), (x, 104, 17, 3, 0.25)]
        for x, y, across, down, shade in strokes:
            cv2.ellipse(face, (x, y), (across, down), 0, 0, 360, (skin * shade).tolist(), -1)
        side = min(*size, 128)
        face = cv2.resize(cv2.GaussianBlur(face, (0, 0), 2.5), (side, side), interpolation=cv2.INTER_AREA)
        pictures.append(np.pad(face, ((0, size[0] - side), (0, size[1] - side), (0, 0)), "edge"))
    return pictures
