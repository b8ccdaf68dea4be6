"""A generator that edits the photo instead of drawing a new one: it relights, smooths or deepens, and reshapes."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from stillyou.faces.align import CHIP_PX
from stillyou.faces.groups import GENDERS, GROUPS
from stillyou.trainer.config import Network
from stillyou.trainer.layers import convolution
from stillyou.trainer.progression.published import CODE

STEPS = (len(GROUPS) - 1) * (1 + len(GENDERS))  # from each group to the next: for anyone, and for each gender
STYLE, FINE, MARKS = 128, 16, 12
FINE_CELLS = CHIP_PX // 4
REACH = 0.15  # how far a pixel can move, in half chips


class Modulated(nn.Module):
    """A residual convolution whose channels the style scales and shifts (FiLM, Perez et al., 2018)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution, self.style = convolution(width, width), nn.Linear(STYLE, 2 * width)

    def forward(self, maps: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.style(style)[..., None, None].chunk(2, 1)
        return maps + torch.addcmul(shift, self.convolution(maps), 1 + scale).relu()


class Editor(nn.Module):
    def __init__(self, shape: Network) -> None:
        super().__init__()
        widths = shape.widths
        entries = [convolution(FINE, widths[0], 3, 2), *(convolution(a, b, 3, 2) for a, b in pairwise(widths))]
        self.first = nn.Sequential(convolution(3, FINE, 4, 2), nn.ReLU())
        self.representor = nn.ModuleList(
            nn.Sequential(entry, nn.ReLU(), convolution(width, width), nn.ReLU())
            for entry, width in zip(entries, widths, strict=True)
        )
        self.code = nn.Linear(widths[3], CODE)
        self.style = nn.Sequential(nn.Linear(CODE + STEPS + 2 * len(GROUPS), STYLE), nn.ReLU())
        # Faces are aligned, so each step in age has its own map of where things change.
        self.marks = nn.Parameter(0.05 * torch.randn(1, STEPS, MARKS * FINE_CELLS**2))
        self.marking = nn.ModuleList(nn.Conv2d(MARKS, widths[n], 2**n, 2**n) for n in range(2))
        self.generator = nn.ModuleList(
            nn.ModuleList(Modulated(width) for _ in range(depth))
            for width, depth in zip(widths, shape.depths, strict=True)
        )
        self.narrowing = nn.ModuleList(convolution(b, a, 1, 1, 0) for a, b in pairwise((FINE, *widths)))
        self.flow, self.tone, self.light = _quiet(widths[1], 2), _quiet(widths[0], 3), _quiet(FINE, 1, 2)
        passed = torch.ones(len(GROUPS), len(GROUPS)).tril(-1)[:, :-1]  # the steps that lead up to each group
        grid = functional.affine_grid(torch.eye(2, 3)[None], [1, 3, CHIP_PX, CHIP_PX], align_corners=False)
        self.passed, self.grid = nn.Buffer(passed.clone(), persistent=False), nn.Buffer(grid, persistent=False)

    def forward(self, faces: Tensor, source: Tensor, target: Tensor, gender: Tensor) -> tuple[Tensor, Tensor]:
        """The new faces and the codes."""
        skips = [maps := self.first(faces)]
        skips += [maps := stage(maps) for stage in self.representor]
        code = self.code(maps.mean((2, 3))).tanh()

        way = (target - source) @ self.passed  # (batch, 9): 1 for each step up that it takes, and -1 for each down
        steps = torch.cat([way, way * gender[:, :1], way * gender[:, 1:]], 1)
        style = self.style(torch.cat([code, steps, source, target], 1))
        marks = torch.unflatten(3 * steps @ self.marks[0], 1, (MARKS, FINE_CELLS, FINE_CELLS))
        stages = {}
        for level in (3, 2, 1, 0):
            if level < len(self.marking):
                maps = maps + self.marking[level](marks)
            for block in self.generator[level].children():
                maps = block(maps, style)
            stages[level] = maps
            maps = skips[level] + _enlarged(self.narrowing[level](maps), skips[level].shape[2])

        amount = way.abs().sum(1).tanh()[:, None, None, None]  # at its own age, a face stays as it is
        light, tone = amount * self.light(maps.relu()), amount * self.tone(stages[0])
        flow = amount * self.flow(stages[1])
        edited = _retouched(faces.contiguous().float(), light.contiguous(), _enlarged(tone.contiguous(), CHIP_PX))
        moves = REACH * _enlarged(functional.avg_pool2d(flow, 3, 1, 1).tanh(), CHIP_PX).permute(0, 2, 3, 1)
        return functional.grid_sample(edited, self.grid + moves, "bilinear", "border", False), code


def _retouched(faces: Tensor, light: Tensor, tone: Tensor) -> Tensor:
    """`tone` is how much more to show of colour, and of fine and coarse creases. No hue can change: eyes keep their
    colour, and a grey print stays grey."""
    colour, fine, coarse = tone.tanh().chunk(3, 1)
    soft, softer = (_enlarged(functional.avg_pool2d(faces, side), CHIP_PX) for side in (2, 4))
    creases = 2 * (fine * (faces - soft) + coarse * (soft - softer))
    return faces + creases + colour * (faces - faces.mean(1, keepdim=True)) + light * (softer + 1.3)


def _enlarged(maps: Tensor, side: int) -> Tensor:
    return functional.interpolate(maps, (side, side), mode="bilinear")


def _quiet(inputs: int, outputs: int, factor: int = 1) -> nn.Module:
    """A last layer that begins by changing nothing."""
    layer = nn.Conv2d(inputs, outputs * factor**2, 3, padding=1)
    for weights in layer.parameters():
        nn.init.zeros_(weights)
    return nn.Sequential(layer, _Gentle(), nn.PixelShuffle(factor) if factor > 1 else nn.Identity())


class _Gentle(nn.Module):
    """Adam moves each weight by about the rate, which a few hundred inputs add up to a visible jump."""

    def forward(self, maps: Tensor) -> Tensor:
        return 0.1 * maps
