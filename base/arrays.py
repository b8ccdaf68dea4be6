"""Names for the array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Pixels = NDArray[Any]  # uint8; RGB in the last axis, if there is one
Box = tuple[float, float, float, float]  # x1, y1, x2, y2


def unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
