"""Layers that the students share. All of them fold into plain convolutions on export."""

from torch import Tensor, nn


def convolution(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, padding: int = 1, dilation: int = 1
) -> nn.Sequential:
    weights = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(weights, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    """Two dense 3x3 convolutions. On CPUs and on tensor cores alike, they get far more done per second than depthwise
    ones."""

    def __init__(self, width: int) -> None:
        super().__init__()
        last = convolution(width, width)
        nn.init.constant_(last.get_parameter("1.weight"), 0.3)
        self.branch = nn.Sequential(convolution(width, width), nn.ReLU(inplace=True), last)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.branch(maps)
