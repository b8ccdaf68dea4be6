"""Hands a covered face to the inpainter, and takes from its answer the hole alone."""

import numpy as np

from stillyou.arrays import Array, Floats, Pixels

BRIGHTEST = 249  # outside the hole, which is pure white. FP16 and bf16 keep the two apart


def holed(chip: Pixels, hole: Array) -> Pixels:
    """The inpainter's input: picture and mask in one, so that it runs under the same contract as any network."""
    return np.where(hole[..., None], np.uint8(255), np.minimum(chip, BRIGHTEST))


def filled(chip: Pixels, hole: Array, answer: Floats) -> Pixels:
    """`answer` is RGB planes from -1 to 1."""
    planes = answer.reshape(3, *hole.shape) * 127.5 + 128
    return np.where(hole[..., None], planes.clip(0, 255).astype(np.uint8).transpose(1, 2, 0), chip)
