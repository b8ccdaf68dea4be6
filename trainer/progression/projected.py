"""A discriminator and a group estimator that read the identity teacher's maps (Projected GAN, Sauer et al., 2021).

The teacher sees every face anyway, and already knows what faces are made of. So they cost little, and have something
to say after minutes, where the paper's own take days of a CPU.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from stillyou.faces.groups import GENDERS, GROUPS
from stillyou.trainer.recogniser.network import TEACHER_WIDTHS

WIDTH = 48
CELLS = (14, 14, 7, 7)  # across the verdicts on the pixels, and on each of the teacher's first three stages
CONDITIONS = len(GROUPS) + len(GENDERS)


def _layer(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Sequential:
    return nn.Sequential(spectral_norm(nn.Conv2d(inputs, outputs, kernel, stride, 1)), nn.LeakyReLU(0.2, inplace=True))


class Judge(nn.Module):
    """A verdict on each patch, whose weights follow from the condition (Miyato and Koyama, 2018)."""

    def __init__(self, entry: nn.Module, cells: int) -> None:
        super().__init__()
        self.entry, self.mixing = entry, spectral_norm(nn.Conv2d(WIDTH, WIDTH, 1))
        self.places, self.weights = nn.Parameter(torch.zeros(1, WIDTH, cells, cells)), nn.Linear(CONDITIONS, WIDTH)

    def forward(self, maps: Tensor, conditions: Tensor) -> Tensor:
        features = functional.leaky_relu(self.mixing(self.entry(maps)) + self.places, 0.2)
        return torch.einsum("kbc,bcp->kbp", self.weights(conditions), features.flatten(2)).float()


class FaceDiscriminator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        entries = [
            nn.Sequential(_layer(3, 16, 4, 2), _layer(16, 24, 3, 2), _layer(24, WIDTH, 3, 2)),
            *(_layer(width, WIDTH, 3, stride) for width, stride in zip(TEACHER_WIDTHS, (2, 2, 1), strict=False)),
        ]
        self.judges = nn.ModuleList(map(Judge, entries, CELLS))

    def forward(self, maps: list[Tensor], conditions: Tensor) -> Tensor:
        """For each of several conditions, (kinds, batch, 12), the log-odds that a patch is a real one of that kind."""
        groups, gender = torch.split(conditions, [len(GROUPS), len(GENDERS)], 2)
        ordered = torch.cat([2 * groups.cumsum(2) - 1, gender], 2)  # neighbouring groups share most of their weights
        seen = [4 * maps[0], *maps[1:]]
        return torch.cat([judge(part, ordered) for judge, part in zip(self.judges, seen, strict=False)], 2)


class GroupEstimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.entries = nn.ModuleList(
            nn.Conv2d(width, 2 * WIDTH, *geometry)
            for width, geometry in zip(TEACHER_WIDTHS, ((4, 4), (2, 2), (1, 1)), strict=False)
        )
        self.middle, self.last = nn.Conv2d(2 * WIDTH, 2 * WIDTH, 3, 2), nn.Conv2d(TEACHER_WIDTHS[3], 2 * WIDTH, 1)
        self.head = nn.Sequential(nn.ReLU(), nn.Flatten(), nn.Dropout(0.3), nn.Linear(18 * WIDTH, len(GROUPS)))

    def forward(self, maps: list[Tensor]) -> Tensor:
        early = torch.stack([entry(stage) for entry, stage in zip(self.entries, maps[1:], strict=False)]).sum(0)
        return self.head(self.middle(early.relu()) + 0.3 * self.last(maps[4])).float()
