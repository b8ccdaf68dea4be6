"""A frame in a GPU's memory."""

import math
import weakref
from collections import defaultdict
from functools import cache
from typing import Self

import numpy as np
from numba import cuda

from stillyou.arrays import Floats, Pixels
from stillyou.engines.gpu import memory
from stillyou.engines.gpu.memory import DeviceArray, Uploader
from stillyou.faces.gpu import kernels
from stillyou.faces.picture import YUV_TO_RGB, FramePicture, Rect, YuvPicture

MAX_SPARE = 64
# Allocating makes the whole GPU wait, so memory is used again. All its users are on one stream, and so in order.
_spare: dict[tuple[int, int], list[DeviceArray]] = defaultdict(list)
_uploader = cache(Uploader)


class DevicePicture(FramePicture):
    """NV12, as NVDEC gives it: the rows of luma, then those of interleaved chroma."""

    def __init__(self, size: tuple[int, int], bt709: bool, full_range: bool) -> None:
        self._size, self.bt709, self.full_range = size, bt709, full_range
        shape = size[1] + (size[1] + 1) // 2, size[0] + size[0] % 2
        self.nv12 = _spare[shape].pop() if _spare[shape] else cuda.device_array(shape, np.uint8)
        weakref.finalize(self, _keep, shape, self.nv12)

    @classmethod
    def upload(cls, picture: YuvPicture) -> Self:
        resident = cls(picture.size, picture.bt709, picture.full_range)
        host = _uploader().host(tuple(resident.nv12.shape))
        for target, plane in zip(resident._planes(host), (picture.y, picture.u, picture.v), strict=True):
            target[:] = plane
        _uploader().send(host)
        _uploader().take(resident.nv12)
        return resident

    @property
    def size(self) -> tuple[int, int]:
        return self._size

    def on_host(self) -> YuvPicture:
        y, u, v = self._planes(memory.download(self.nv12))
        return YuvPicture(y, u, v, self.bt709, self.full_range)

    def warp(self, affine: Floats, batch: DeviceArray, index: int) -> None:
        """Fill `batch[index]`. `affine`, (2, 3), takes its pixels to this picture's."""
        zoom = float(np.hypot(*affine[:, :2]).min())
        taps = 1 << max(0, math.ceil(math.log2(max(zoom, 1) / 2)))  # as many pixels as `resize` averages by halving
        colours = tuple(YUV_TO_RGB[self.bt709, self.full_range].ravel())
        arguments = self.nv12, self._size, colours, tuple(affine.astype(np.float32).ravel()), taps, batch, index
        memory.launch(kernels.warp, batch.shape[1] * batch.shape[2], *arguments)

    def letterbox(self, rect: Rect, batch: DeviceArray, index: int) -> None:
        across, down = (rect[2] - rect[0]) / batch.shape[2], (rect[3] - rect[1]) / batch.shape[1]
        self.warp(
            np.array([[across, 0, rect[0] + (across - 1) / 2], [0, down, rect[1] + (down - 1) / 2]]), batch, index
        )

    def _inside(self, rect: Rect, size: tuple[int, int]) -> Pixels:
        batch = cuda.device_array((1, size[1], size[0], 3), np.uint8)
        self.letterbox(rect, batch, 0)
        return memory.download(batch)[0]

    def _planes(self, nv12: Pixels) -> tuple[Pixels, Pixels, Pixels]:
        width, height = self._size
        return nv12[:height, :width], nv12[height:, 0::2], nv12[height:, 1::2]


def _keep(shape: tuple[int, int], nv12: DeviceArray) -> None:
    if sum(map(len, _spare.values())) >= MAX_SPARE:  # of sizes that may never come again
        memory.compute().synchronize()
        _spare.clear()
    _spare[shape].append(nv12)
