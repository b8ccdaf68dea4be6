"""The contract that every back end keeps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Generic, Self, TypeVar

import numpy as np

from stillyou.arrays import Floats, Pixels

MAX_BATCH = 8
MAX_SIDE = 1280  # of a detector's input
Tensor = TypeVar("Tensor")


class Runner(ABC, Generic[Tensor]):
    """Runs one network on uint8 RGB pictures, (batch, height, width, 3).

    Calling the runner takes and gives host arrays of any batch size. Code that works on the runner's own device
    fills `buffer` in place and reads what `infer` returns, so that nothing crosses to the host.
    """

    backend: str
    precision: str
    max_batch: int

    @abstractmethod
    def buffer(self, shape: tuple[int, ...]) -> Tensor:
        """The input, on the runner's device. Every call gives the same memory."""

    @abstractmethod
    def infer(self, pictures: Tensor) -> Sequence[Tensor]:
        """The outputs for up to `max_batch` pictures, on the device, valid until the next call."""

    @abstractmethod
    def upload(self, pictures: Sequence[Pixels] | Pixels) -> Tensor:
        """Fill `buffer` from the host."""

    @abstractmethod
    def download(self, tensor: Tensor) -> Floats:
        """A host copy that the caller owns."""

    @abstractmethod
    def close(self) -> None: ...

    def __call__(self, pictures: Sequence[Pixels] | Pixels) -> list[Floats]:
        """Each output as (batch, rows, last axis), also where the network leaves out or flattens an axis."""
        batches = [pictures[start : start + self.max_batch] for start in range(0, len(pictures), self.max_batch)]
        parts = [
            [output.reshape(len(batch), -1, output.shape[-1]) for output in map(self.download, outputs)]
            for batch, outputs in zip(batches, self._results(batches), strict=True)
        ]
        return parts[0] if len(parts) == 1 else [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]

    def _results(self, batches: Sequence[Sequence[Pixels] | Pixels]) -> Iterator[Sequence[Tensor]]:
        return (self.infer(self.upload(batch)) for batch in batches)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class HostRunner(Runner[Pixels]):
    """A runner whose device is the CPU."""

    _memory = np.empty(0, np.uint8)

    def buffer(self, shape: tuple[int, ...]) -> Pixels:
        size = math.prod(shape)
        if self._memory.size < size:
            self._memory = np.empty(size, np.uint8)
        return self._memory[:size].reshape(shape)

    def upload(self, pictures: Sequence[Pixels] | Pixels) -> Pixels:
        return np.stack(list(pictures), out=self.buffer((len(pictures), *pictures[0].shape)))

    def download(self, tensor: Floats) -> Floats:
        return np.array(tensor, np.float32)
