"""The gated-convolution generator and its SN-PatchGAN discriminator. Equations are those of the age paper."""

from itertools import pairwise, product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from stillyou.faces.align import CHIP_PX
from stillyou.faces.restore import BRIGHTEST
from stillyou.trainer.config import Network
from stillyou.trainer.layers import convolution
from stillyou.trainer.unet import UNet

WHITE = (BRIGHTEST + 255) / 255 - 1  # halfway between a hole and the brightest pixel that is none
SHARPNESS = 10  # of the attention's softmax, as in DeepFill
_SHIFTS = list(product(range(3), repeat=2))


class GatedConvolution(nn.Module):
    """Equation 2."""

    def __init__(self, inputs: int, outputs: int, *geometry: int) -> None:
        super().__init__()
        self.both = convolution(inputs, 2 * outputs, *geometry)

    def forward(self, maps: Tensor) -> Tensor:
        features, gates = self.both(maps).chunk(2, 1)
        return features.relu() * gates.sigmoid()


def contextual_attention(maps: Tensor, hole: Tensor) -> Tensor:
    """Equation 4: each 3x3 patch in the hole becomes a blend of the uncovered patches that are most like it."""
    _, channels, height, width = maps.shape

    def window(padded: Tensor, y: int, x: int) -> Tensor:
        return padded[..., y : y + height, x : x + width]

    padded = functional.pad(maps, (1, 1, 1, 1))
    patches = torch.cat([window(padded, *shift) for shift in _SHIFTS], 1).flatten(2)  # (batch, 9 x channels, cells)
    units = patches * (patches.square().mean(1, keepdim=True) + 1e-4).rsqrt() / (9 * channels) ** 0.5
    # Far enough below any cosine to get no weight, and within FP16.
    scores = SHARPNESS * (units.transpose(1, 2) @ units - 4 * hole.flatten(2))  # (batch, cells, sources)
    blends = (patches @ scores.softmax(2).transpose(1, 2)).unflatten(2, (height, width))
    parts = torch.split(functional.pad(blends, (1, 1, 1, 1)), channels, 1)
    pasted = torch.stack([window(part, 2 - y, 2 - x) for part, (y, x) in zip(parts, _SHIFTS, strict=True)]).mean(0)
    return maps + hole * (pasted - maps)


class Generator(nn.Module):
    def __init__(self, shape: Network) -> None:
        super().__init__()
        fine, middle = shape.widths[:2]
        # Faces are aligned, so where a pixel lies says much. Convolutions alone take long to work that out.
        self.places = nn.Parameter(0.5 * torch.randn(1, middle, CHIP_PX // 8, CHIP_PX // 8))
        self.coarse = UNet(4, shape, GatedConvolution)
        self.sketch = nn.Sequential(_to_pixels(fine, 3, 2), nn.Upsample(scale_factor=2, mode="bilinear"))
        self.before_attention = nn.Sequential(GatedConvolution(4, fine, 4, 4, 0), GatedConvolution(fine, fine, 3, 2))
        self.after_attention = GatedConvolution(fine, middle)
        self.refinement = UNet(4, shape, GatedConvolution)
        self.detail = nn.Sequential(
            convolution(fine, 16), nn.Upsample(scale_factor=2, mode="bilinear"), nn.ReLU(), _to_pixels(16, 3, 2)
        )

    def forward(self, holed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The coarse and the refined picture, and the hole, which comes in as pure white."""
        holed = holed.contiguous()  # with three channels last, multiplying by the hole is slow
        hole = (holed.amin(1, keepdim=True) > WHITE).to(holed.dtype)
        known = holed * (1 - hole)
        coarse = known + hole * self.sketch(self.coarse(torch.cat([known, hole], 1), self.places))
        both = torch.cat([coarse, hole], 1)
        attended = contextual_attention(self.before_attention(both), functional.max_pool2d(hole, 8))
        detail = self.detail(self.refinement(both, self.after_attention(attended) + self.places))
        return coarse, coarse + hole * detail, hole


class Discriminator(nn.Module):
    """SN-PatchGAN: every number in its last maps is a verdict on a patch."""

    def __init__(self, shape: Network) -> None:
        super().__init__()
        widths = (4, *(max(1, width * 2 // 3) for width in shape.widths))
        self.layers = nn.ModuleList(spectral_norm(nn.Conv2d(*pair, 5)) for pair in pairwise(widths))

    def forward(self, real: Tensor, fake: Tensor, hole: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Verdicts on both that train only the discriminator, and on `fake` that train only the generator."""
        weights: list[Any] = [(layer.weight, layer.bias) for layer in self.layers.children()]

        def judge(pixels: Tensor, learns: bool) -> Tensor:
            maps = torch.cat([pixels, hole], 1)
            for number, pair in enumerate(weights):
                weight, bias = pair if learns else (part.detach() for part in pair)
                maps = functional.conv2d(functional.leaky_relu(maps, 0.2) if number else maps, weight, bias, 2, 2)
            return maps.float()

        return judge(real, True), judge(fake.detach(), True), judge(fake, False)


class Inpainter(nn.Module):
    """Both players, so that one loop steps and saves them. An export holds the generator alone."""

    def __init__(self, shape: Network) -> None:
        super().__init__()
        self.generator, self.discriminator = Generator(shape), Discriminator(shape)

    def forward(self, holed: Tensor, real: Tensor | None = None) -> Tensor | tuple[Tensor, ...]:
        """`real` may be of the first few faces only."""
        coarse, refined, hole = self.generator(holed)
        if real is None:
            return refined
        return coarse, refined, hole, *self.discriminator(real, refined[: len(real)], hole[: len(real)])


def _to_pixels(inputs: int, kernel: int, factor: int) -> nn.Sequential:
    last = nn.Conv2d(inputs, 3 * factor**2, kernel, padding=kernel // 2)
    with torch.no_grad():
        for weights in last.parameters():  # alike for a cell's pixels, or they start as a checkerboard
            weights.copy_(0.1 * weights[:3].repeat_interleave(factor**2, 0))
    return nn.Sequential(last, nn.PixelShuffle(factor))
