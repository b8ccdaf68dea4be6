"""The paper's modules on any backbone. Equations are the paper's."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stillyou.faces.age import YEARS
from stillyou.trainer.age.backbones import backbone
from stillyou.trainer.config import Config
from stillyou.trainer.layers import convolution

PLAIN_SPREAD_YEARS = 6
WAVES = 8


class Arcm(nn.Module):
    """The attentive residual convolution module: equation 8."""

    def __init__(self, width: int) -> None:
        super().__init__()
        last, narrow = convolution(width, width), max(1, width // 8)
        nn.init.constant_(last.get_parameter("1.weight"), 0.3)
        self.convolutions = nn.Sequential(convolution(width, width), nn.ReLU(inplace=True), last, nn.ReLU(inplace=True))
        self.attention = nn.Sequential(
            nn.Conv2d(width, narrow, 1), nn.ReLU(inplace=True), nn.Conv2d(narrow, width, 1), nn.Sigmoid()
        )

    def forward(self, maps: Tensor) -> Tensor:
        refined = self.convolutions(maps)
        return refined * self.attention(refined) + maps


class Fusion(nn.Module):
    """Equation 9. The paper projects each stage, enlarges it, concatenates them and reduces that. All four steps are
    linear, so one projection of each stage and a sum can express the same, for a twentieth of the arithmetic."""

    def __init__(self, widths: list[int], features: int, stage: int) -> None:
        """The maps meet at the size of that stage's. Finer ones are averaged down to it."""
        super().__init__()
        self._stage = min(stage, len(widths) - 1)
        self.projections = nn.ModuleList(convolution(width, features, 1, 1, 0) for width in widths)

    def forward(self, stages: list[Tensor]) -> Tensor:
        size, fused = stages[self._stage].shape[2:], self.projections[self._stage](stages[self._stage])
        for n, (project, maps) in enumerate(zip(self.projections, stages, strict=True)):
            if n < self._stage:
                fused = fused + project(functional.avg_pool2d(maps, 2 ** (self._stage - n), ceil_mode=True))
            elif n > self._stage:
                fused = fused + functional.interpolate(project(maps), size, mode="bilinear")
        return fused.relu().mean((2, 3))


class Mtah(nn.Module):
    """The multi-task age head: a number of years, and the log-odds of each age."""

    def __init__(self, features: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(features),
            *(nn.Linear(features, features), nn.SiLU(), nn.Dropout(dropout)),
            *(nn.Linear(features, features // 2), nn.SiLU(), nn.Dropout(0.8 * dropout)),
        )
        self.regression, self.distribution = nn.Linear(features // 2, 1), nn.Linear(features // 2, YEARS)
        # Neighbouring ages begin with like weights. From random ones, each of the 101 has to find its own.
        waves = torch.cos(torch.linspace(0, 1, YEARS)[:, None] ** 0.7 * torch.arange(1, WAVES + 1) * torch.pi)
        with torch.no_grad():
            self.distribution.weight.copy_(waves @ torch.randn(WAVES, features // 2) * 2 / features**0.5)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        features = self.layers(features)
        return _years(self.regression(features)), self.distribution(features).float()


class PlainHead(nn.Module):
    """Regression alone, for the ablation. Its range is as wide for one face as for another."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.regression = nn.Sequential(nn.LayerNorm(features), nn.Linear(features, 1))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        years = _years(self.regression(features))
        return years, -(((torch.arange(YEARS, device=years.device) - years) / PLAIN_SPREAD_YEARS) ** 2) / 2


class Member(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        settings, self.backbone = config.age, backbone(config)
        widths = self.backbone.widths if settings.fusion else self.backbone.widths[-1:]
        features = settings.features or widths[-1]
        self.arcms = nn.ModuleList(Arcm(width) if settings.arcm else nn.Identity() for width in widths)
        self.fusion = Fusion(widths, features, settings.fusion_stage)
        self.head = Mtah(features, settings.dropout) if settings.mtah else PlainHead(features)

    def forward(self, faces: Tensor) -> tuple[Tensor, Tensor]:
        stages = self.backbone(faces)[-len(self.arcms) :]
        return self.head(self.fusion([arcm(maps) for arcm, maps in zip(self.arcms, stages, strict=True)]))


class Estimator(nn.Module):
    """One member, or one for each fold. In training, each takes its own part of the batch."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._settings = config.age
        self.members = nn.ModuleList(Member(config) for _ in range(config.age.folds))
        self.sharpness = nn.Buffer(torch.ones(YEARS))  # set after training, so that the range holds what it promises

    def forward(self, faces: Tensor) -> list[Tensor]:
        """Years, (batch, 1), and each age's share, (batch, 101); in training, its log-odds."""
        if self.training:
            answers = [member(part) for member, part in zip(self.members, faces.chunk(len(self.members)), strict=True)]
            return [torch.cat(parts) for parts in zip(*answers, strict=True)]
        sides = [faces, faces.flip(3)] if self._settings.mirror else [faces]
        both = torch.cat(sides)
        years, odds = (
            torch.unflatten(torch.cat(parts), 0, (len(parts) * len(sides), -1)).mean(0)
            for parts in zip(*(member(both) for member in self.members), strict=True)
        )
        return [years, (odds * self.sharpness).softmax(1)]


def _years(output: Tensor) -> Tensor:
    return 30 + 20 * output.float()  # so that weights of the usual size can span a life
