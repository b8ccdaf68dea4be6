"""The part of a runner that any GPU back end shares: its buffers, and copies that overlap its work."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numba import cuda

from stillyou.arrays import Floats, Pixels
from stillyou.engines.gpu import memory
from stillyou.engines.gpu.memory import DeviceArray, Uploader
from stillyou.engines.runner import Runner


class DeviceRunner(Runner[DeviceArray]):
    def __init__(self, largest: tuple[int, ...]) -> None:
        """The input is allocated once, at its `largest` shape: a CUDA graph holds on to its address."""
        self.max_batch = largest[0]
        self._input = cuda.device_array(math.prod(largest), np.uint8)
        self._views: dict[tuple[int, ...], DeviceArray] = {}
        self._uploader = Uploader()

    def buffer(self, shape: tuple[int, ...]) -> DeviceArray:
        if shape not in self._views:
            self._views[shape] = self._input[: math.prod(shape)].reshape(*shape)
        return self._views[shape]

    def upload(self, pictures: Sequence[Pixels] | Pixels) -> DeviceArray:
        return self._take(self._send(pictures))

    def download(self, tensor: DeviceArray) -> Floats:
        return memory.download(tensor)

    def close(self) -> None:
        memory.compute().synchronize()

    def _results(self, batches: Sequence[Sequence[Pixels] | Pixels]) -> Iterator[Sequence[DeviceArray]]:
        shape = self._send(batches[0])
        for following in [*batches[1:], None]:
            outputs = self.infer(self._take(shape))
            if following is not None:
                shape = self._send(following)
            yield outputs

    def _send(self, pictures: Sequence[Pixels] | Pixels) -> tuple[int, ...]:
        host = np.stack(list(pictures), out=self._uploader.host((len(pictures), *pictures[0].shape)))
        self._uploader.send(host)
        return host.shape

    def _take(self, shape: tuple[int, ...]) -> DeviceArray:
        self._uploader.take(self.buffer(shape))
        return self.buffer(shape)
