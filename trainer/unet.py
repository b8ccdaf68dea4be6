"""The encoder and decoder that the occlusion model and both stages of the inpainter are made of."""

from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from stillyou.trainer.config import Network
from stillyou.trainer.layers import convolution

Unit = Callable[..., nn.Module]  # takes what `convolution` does


class UNet(nn.Module):
    """From a picture to `widths[0]` maps at stride 4. A stage's blocks are residual, and dilated ever more."""

    def __init__(self, inputs: int, shape: Network, unit: Unit) -> None:
        super().__init__()
        widths = shape.widths
        self.entries = nn.ModuleList(
            [unit(inputs, widths[0], 4, 4, 0), *(unit(a, b, 3, 2) for a, b in pairwise(widths))]
        )
        self.blocks = nn.ModuleList(
            nn.ModuleList(unit(width, width, 3, 1, 2 ** (n % 3), 2 ** (n % 3)) for n in range(depth))
            for width, depth in zip(widths, shape.depths, strict=True)
        )
        self.narrowing = nn.ModuleList(convolution(b, a, 1, 1, 0) for a, b in pairwise(widths))
        self.joins = nn.ModuleList(unit(width, width) for width in widths[:3])

    def forward(self, maps: Tensor, beside: Tensor | None = None) -> Tensor:
        """`beside` is further maps, which join the encoder's at stride 8."""
        skips = []
        for level, (entry, blocks) in enumerate(zip(self.entries, self.blocks, strict=True)):
            maps = entry(maps)
            if level == 1 and beside is not None:
                maps = maps + beside
            for block in blocks.children():
                maps = maps + block(maps)
            skips.append(maps)
        for level in (2, 1, 0):
            maps = skips[level] + functional.interpolate(self.narrowing[level](maps), skips[level].shape[2:])
            maps = maps + self.joins[level](maps)
        return maps
