"""AGR-GAN's networks as the paper's section II-A gives them. It names no widths; these are about CAAE's."""

from itertools import pairwise

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from stillyou.faces.align import CHIP_PX
from stillyou.faces.groups import GENDERS, GROUPS
from stillyou.trainer.config import Network

SIDE_PX = 128
CODE = 50
CONDITIONS = len(GROUPS) + len(GENDERS)
ESTIMATOR = "resnet18.a1_in1k"


def _halvings(widths: tuple[int, ...]) -> nn.Sequential:
    blocks = [(spectral_norm(nn.Conv2d(*pair, 5, 2, 2)), nn.ELU()) for pair in pairwise(widths)]
    return nn.Sequential(*(layer for block in blocks for layer in block), nn.Flatten())


class Autoencoder(nn.Module):
    """The representor and the generator. All that is kept of the person has to pass through the code."""

    def __init__(self, shape: Network) -> None:
        super().__init__()
        widths = (*shape.widths, shape.widths[3])
        self.representor = nn.Sequential(_halvings((3, *widths)), nn.Linear(16 * widths[4], CODE), nn.Tanh())
        doublings = [nn.ConvTranspose2d(*pair, 5, 2, 2, 1) for pair in pairwise((widths[4], *widths[::-1], 3))]
        self.generator = nn.Sequential(
            nn.Linear(CODE + CONDITIONS, 4 * widths[4]),
            nn.Unflatten(1, (widths[4], 2, 2)),
            *(layer for doubling in doublings for layer in (nn.ELU(), doubling)),
            nn.Tanh(),
        )

    def forward(self, faces: Tensor, source: Tensor, target: Tensor, gender: Tensor) -> tuple[Tensor, Tensor]:
        """The new faces and the codes. The paper does not tell it the age in the photo."""
        code = self.representor(functional.interpolate(faces, SIDE_PX, mode="bilinear"))
        made = self.generator(torch.cat([code, 2 * target - 1, 2 * gender - 1], 1))
        return functional.interpolate(made, CHIP_PX, mode="bilinear"), code


class FaceDiscriminator(nn.Module):
    def __init__(self, shape: Network) -> None:
        super().__init__()
        widths = (3 + CONDITIONS, *shape.widths, shape.widths[3], shape.widths[3])
        self.layers = nn.Sequential(_halvings(widths), nn.Linear(4 * widths[-1], 1))

    def forward(self, maps: list[Tensor], conditions: Tensor) -> Tensor:
        """For each of several conditions, (kinds, batch, 12), the log-odds that the face is a real one of that kind."""
        faces = functional.interpolate(maps[0], SIDE_PX, mode="bilinear")
        planes = conditions[..., None, None].expand(-1, -1, -1, SIDE_PX, SIDE_PX)
        return torch.stack([self.layers(torch.cat([faces, kind], 1)) for kind in planes]).float()


class CodeDiscriminator(nn.Sequential):
    def __init__(self) -> None:
        hidden = [layer for pair in pairwise((CODE, 64, 32, 16)) for layer in (nn.Linear(*pair), nn.ELU())]
        super().__init__(*hidden, nn.Linear(16, 1))


class GroupEstimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = timm.create_model(ESTIMATOR, num_classes=len(GROUPS))

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.body(maps[0] * 2.2 + 0.2).float()  # about ImageNet's normalisation
