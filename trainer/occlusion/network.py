"""A small U-Net that gives each pixel's log-odds of being covered."""

from torch import Tensor, nn

from stillyou.trainer.config import Network
from stillyou.trainer.layers import convolution
from stillyou.trainer.unet import UNet


class Segmenter(nn.Module):
    def __init__(self, shape: Network) -> None:
        super().__init__()
        self.body = UNet(3, shape, lambda *sizes: nn.Sequential(convolution(*sizes), nn.ReLU(inplace=True)))
        self.head = nn.Sequential(nn.Conv2d(shape.widths[0], 16, 1), nn.PixelShuffle(4))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.body(pixels))  # (batch, 1, 112, 112)
