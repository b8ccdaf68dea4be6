"""What the training loop and the export need to know about a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from stillyou.arrays import Array, Pixels
from stillyou.trainer.config import Config
from stillyou.trainer.labelling import Cache

Batch = dict[str, Tensor]


class Recipe(ABC):
    spec: ClassVar[dict[str, Any]]  # the model's entry in a manifest, without its file
    lower_is_better: ClassVar[bool] = False  # of the first figure of `validate`
    review_every: ClassVar[int | None] = None  # steps
    # Makes a batch from its random numbers alone. It runs in the loader's processes, so it holds no network.
    draw: Callable[[np.random.Generator], dict[str, Array]]
    inherited: Mapping[str, int] = {}  # sets that it learns from at second hand, which its card credits too
    helpers: nn.Module  # frozen networks that the losses need; they move to the device with the student

    @abstractmethod
    def __init__(self, config: Config, cache: Cache) -> None: ...

    @staticmethod
    @abstractmethod
    def network(config: Config) -> nn.Module:
        """A new student. It takes RGB from -1 to 1, and out of training mode gives what `spec` says."""

    def initialise(self, network: nn.Module, batch: Batch) -> None:  # noqa: B027
        """Give a new network the weights that parts of it have learnt elsewhere."""

    @abstractmethod
    def losses(self, network: nn.Module, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Their sum is minimised. `progress` goes from 0 to 1."""

    @abstractmethod
    def validate(self, network: nn.Module) -> tuple[dict[str, float], list[Pixels]]:
        """Figures on the validation split, and sample pictures of one size. The first is the one to watch."""

    def review(self, network: nn.Module, memory: Tensor, random: np.random.Generator) -> Tensor:
        """Add what the network gets wrong now to a memory, which the checkpoint keeps."""
        return memory

    def remember(self, memory: Tensor) -> None:  # noqa: B027
        """Have `draw` practise what the reviews found."""

    def finish(self, network: nn.Module) -> dict[str, Tensor]:
        """Weights that replace some of the trained ones in an export. A resumed run goes on without them."""
        return {}


def as_input(pixels: Tensor) -> Tensor:
    """From uint8 (batch, height, width, 3). The memory stays channels-last, where convolutions are fastest."""
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1


def infer(network: nn.Module, pictures: Array) -> Any:
    return network(as_input(torch.from_numpy(pictures).to(next(network.parameters()).device)))


@torch.no_grad()
def infer_all(network: nn.Module, pictures: Array, batch_size: int = 32) -> list[Tensor]:
    """Each of the network's outputs that is a tensor, for any number of pictures."""
    parts = []
    for start in range(0, len(pictures), batch_size):
        outputs = infer(network, pictures[start : start + batch_size])
        parts.append([outputs] if isinstance(outputs, Tensor) else [o for o in outputs if isinstance(o, Tensor)])
    return [torch.cat(outputs) for outputs in zip(*parts, strict=True)]
