"""Muon (Jordan et al., 2024) for the weight matrices, and AdamW for the rest.

PyTorch's own Muon takes no convolutions, and works in bf16, which most CPUs only emulate.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from stillyou.trainer.config import Config

WARM_UP_STEPS = 50
DECAY_SHARE = 0.7
PATIENCE = 5  # validations without a new best, before the rate is halved


class Muon(torch.optim.Optimizer):
    """Steps along the momentum with its singular values evened out, and as far as AdamW would."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float, momentum: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})
        self._momentum = momentum

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - self._momentum)
                direction = weight.grad.lerp(momentum, self._momentum).flatten(1)
                length = 0.2 * max(direction.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(orthogonal(direction).reshape(weight.shape), alpha=group["lr"] * length)


def orthogonal(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, taken on the Gram matrix, which is the smaller."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    product = identity = torch.eye(len(gram), device=gram.device)
    for _ in range(5):
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * gram @ gram
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix


def optimisers(network: nn.Module, config: Config) -> list[torch.optim.Optimizer]:
    weight_decay, momentum = config.weight_decay, config.momentum
    if config.optimiser == "adamw":
        return [torch.optim.AdamW(network.parameters(), betas=(momentum, 0.999), weight_decay=weight_decay, fused=True)]
    matrices = [weight for weight in network.parameters() if weight.ndim > 1 and min(weight.shape[:2]) >= 16]
    others = [weight for weight in network.parameters() if all(weight is not matrix for matrix in matrices)]
    rest: list[torch.optim.Optimizer] = [torch.optim.AdamW(others, betas=(momentum, 0.98), weight_decay=0)]
    return [Muon(matrices, weight_decay, momentum), *rest] if matrices else rest


def rate_share(step: int, progress: float) -> float:
    """Up, level, and straight down to nothing."""
    return min((step + 1) / WARM_UP_STEPS, 1) * min((1 - progress) / DECAY_SHARE, 1)


def plateau_share(errors: Sequence[float]) -> float:
    """As PyTorch's ReduceLROnPlateau would leave it. It follows from a run's history, so resuming needs no more."""
    share, best, waited = 1.0, math.inf, 0
    for error in errors:
        best, waited = (error, 0) if error < best else (best, waited + 1)
        if waited > PATIENCE:
            share, waited = share / 2, 0
    return share
