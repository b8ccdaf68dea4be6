"""Device memory, pinned memory and streams. They need a GPU, or numba's simulator, but no TensorRT."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.core import config
from numpy.typing import DTypeLike

from stillyou.arrays import Array

DeviceArray = Any
THREADS = 2 if config.ENABLE_CUDASIM else 256  # of a block; the simulator starts a Python thread for each
# One face is a small job for a GPU, and numba would say so at each launch.
config.CUDA_LOW_OCCUPANCY_WARNINGS = False


@cache
def compute() -> Any:
    """The stream of all kernels and engines. Being one, it keeps them in order without further waiting."""
    return cuda.stream()


@cache
def copies() -> Any:
    """The stream on which uploads run beside `compute`."""
    return cuda.stream()


def launch(kernel: Any, items: int, *arguments: Any) -> None:
    """Run a kernel that strides over `items`."""
    kernel[min(math.ceil(items / THREADS), 4 * THREADS), THREADS, compute()](*arguments)


def address(array: DeviceArray) -> int:
    return array.__cuda_array_interface__["data"][0]


class Pinned:
    """Page-locked host memory, which the GPU copies from and to by itself. It grows to the largest shape asked for."""

    def __init__(self) -> None:
        self._memory: Array = np.empty(0, np.uint8)

    def shaped(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if self._memory.size < size:
            self._memory = cuda.pinned_array(size, np.uint8)
        return self._memory[:size].view(dtype).reshape(shape)


class Uploader:
    """Copies in two steps, so that the next batch crosses the bus while the GPU works on the last."""

    def __init__(self) -> None:
        self._pinned = Pinned()
        self._landing: DeviceArray = None
        self._staged: DeviceArray = None
        self._arrived, self._taken = cuda.event(), cuda.event()

    def host(self, shape: Sequence[int]) -> Array:
        """The uint8 memory to fill before `send`."""
        self._taken.synchronize()
        return self._pinned.shaped(shape, np.uint8)

    def send(self, host: Array) -> None:
        if self._landing is None or self._landing.size < host.size:
            self._landing = cuda.device_array(host.size, np.uint8)
        self._staged = self._landing[: host.size].reshape(*host.shape)
        self._staged.copy_to_device(host, stream=copies())
        self._arrived.record(copies())

    def take(self, target: DeviceArray) -> None:
        """Put what was sent into `target`, in its turn on the compute stream."""
        self._arrived.wait(compute())
        target.copy_to_device(self._staged, stream=compute())
        self._taken.record(compute())


_downloads = Pinned()


def download(array: DeviceArray) -> Array:
    """A copy that the caller owns, once all work before it is done."""
    host = _downloads.shaped(tuple(array.shape), array.dtype)
    array.copy_to_host(host, stream=compute())
    compute().synchronize()
    return host.copy()
