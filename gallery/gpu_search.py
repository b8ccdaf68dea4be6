"""Searches a large gallery on a GPU."""

from typing import Any

import numpy as np
from numba import cuda

from stillyou.arrays import Floats
from stillyou.engines.gpu import memory
from stillyou.gallery.templates import Rows


@cuda.jit(cache=True)
def products(columns: Any, vector: Any, results: Any) -> None:
    """`columns` is (dimensions, templates), so that neighbouring threads read neighbouring memory."""
    for template in range(cuda.grid(1), columns.shape[1], cuda.gridsize(1)):
        total = np.float32(0)
        for dimension in range(columns.shape[0]):
            total += columns[dimension, template] * vector[dimension]
        results[template] = total


class GpuRows(Rows):
    def __init__(self, matrix: Floats) -> None:
        self._columns = cuda.to_device(np.ascontiguousarray(matrix.T, np.float32), memory.compute())
        self._results, self._vector = (cuda.device_array(size, np.float32) for size in matrix.shape)
        memory.compute().synchronize()

    def times(self, vector: Floats) -> Floats:
        self._vector.copy_to_device(np.ascontiguousarray(vector, np.float32), stream=memory.compute())
        memory.launch(products, self._results.size, self._columns, self._vector, self._results)
        return memory.download(self._results)
