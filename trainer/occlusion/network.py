"""A small U-Net that gives each pixel's log-odds of being covered, and says where the face really lies."""

import torch
from torch import Tensor, nn

from stillyou.faces.align import CHIP_PX
from stillyou.trainer.config import Network
from stillyou.trainer.layers import convolution
from stillyou.trainer.unet import UNet


class Segmenter(nn.Module):
    def __init__(self, shape: Network) -> None:
        super().__init__()
        self.body = UNet(3, shape, lambda *sizes: nn.Sequential(convolution(*sizes), nn.ReLU(inplace=True)))
        self.head = nn.Sequential(nn.Conv2d(shape.widths[0], 16, 1), nn.PixelShuffle(4))
        self.heatmaps = nn.Conv2d(shape.widths[0], 5, 3, padding=1)
        centres = torch.arange(1.5, CHIP_PX, 4)
        self.cells = nn.Buffer(torch.cartesian_prod(centres, centres).flip(1) - CHIP_PX / 2, persistent=False)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """(batch, 1, 112, 112), and the five points of the template, (batch, 5, 2)."""
        maps = self.body(pixels)
        weights = self.heatmaps(maps).flatten(2).float().softmax(2)
        return [self.head(maps), (weights[..., None] * self.cells).sum(2) + CHIP_PX / 2]
