"""A small residual network under a feature pyramid."""

from torch import Tensor, nn
from torch.nn import functional

from stillyou.trainer.config import Network
from stillyou.trainer.layers import Residual, convolution

STRIDES = (8, 16, 32)
COLUMNS = (1, 1, 4, 10)  # of each cell: how good its box is, whether it is a face, the box, the landmarks


def _rectified(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, padding: int = 1) -> nn.Sequential:
    return nn.Sequential(convolution(inputs, outputs, kernel, stride, padding), nn.ReLU(inplace=True))


class Student(nn.Module):
    def __init__(self, shape: Network) -> None:
        super().__init__()
        widths = shape.widths
        # The first stage is where the time goes, so its depth counts the stem, and its other layers are single.
        stem = _rectified(3, widths[0], 6, 4), *(_rectified(widths[0], widths[0]) for _ in range(shape.depths[0] - 1))
        self.stem = nn.Sequential(*stem)
        self.stages = nn.ModuleList(
            nn.Sequential(_rectified(widths[n - 1], widths[n], 3, 2), *(Residual(widths[n]) for _ in range(depth)))
            for n, depth in enumerate(shape.depths[1:], 1)
        )
        self.downwards = nn.ModuleList(convolution(widths[n + 1], widths[n], 1, 1, 0) for n in (1, 2))
        self.heads = nn.ModuleList(
            nn.Sequential(_rectified(width, width), nn.Conv2d(width, sum(COLUMNS), 1)) for width in widths[1:]
        )
        for head in self.heads:
            head.get_parameter("1.weight").data *= 0.1
            head.get_parameter("1.bias").data[1] = -4  # few cells hold a face

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """In training, (batch, cells, 16) for each stride; else the twelve outputs of `engines.heads.yunet`."""
        maps = self.stem(pixels)
        levels = [maps := stage(maps) for stage in self.stages]
        for n in (1, 0):
            levels[n] = levels[n] + functional.interpolate(self.downwards[n](levels[n + 1]), scale_factor=2)
        cells = [head(level).flatten(2).transpose(1, 2) for head, level in zip(self.heads, levels, strict=True)]
        if self.training:
            return cells
        fits, faces, boxes, landmarks = zip(*(level.split(list(COLUMNS), 2) for level in cells), strict=True)
        return [*(logits.sigmoid() for logits in (*fits, *faces)), *boxes, *landmarks]
