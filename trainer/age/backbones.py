"""What gives the age model its four stages of maps: a timm network such as Swin, or the built-in recogniser's body."""

from typing import Any

import timm
from torch import Tensor, nn
from torch.nn import functional

from stillyou.engines.packs import BUILTIN, open_pack
from stillyou.errors import UsageError
from stillyou.trainer import unfolding
from stillyou.trainer.config import Config, Network
from stillyou.trainer.hub import pretrained
from stillyou.trainer.layers import convolution
from stillyou.trainer.recogniser.network import Student


class Backbone(nn.Module):
    widths: list[int]

    def pretrain(self, faces: Tensor) -> None:
        """Take the weights that it has learnt elsewhere. `faces` are a batch like those to come."""
        raise NotImplementedError


class RecogniserBody(Backbone):
    """It takes the chip as it is: what it has learnt holds only where the eyes and the mouth always were."""

    def __init__(self, shape: Network) -> None:
        super().__init__()
        self._shape, self.widths, self.stages = shape, list(shape.widths), Student(shape).stages
        # Each of its last nine cells means something else, which the fusion's average would lose.
        self.overall = convolution(shape.widths[3], shape.widths[3], 3, 1, 0)
        self.last_norm = nn.GroupNorm(1, shape.widths[3], affine=False)

    def forward(self, maps: Tensor) -> list[Tensor]:
        *earlier, last = [maps := stage(maps) for stage in self.stages]
        return [*earlier, self.last_norm(last) + self.overall(last)]

    def pretrain(self, faces: Tensor) -> None:
        path = open_pack(BUILTIN).recogniser.path
        try:
            state, _ = unfolding.read(path, Student(self._shape))
        except UsageError:
            raise UsageError(
                '"pretrained" needs the [network] of the builtin recogniser. Leave that table out.'
            ) from None
        self.load_state_dict(state, strict=False)
        unfolding.settle(self.stages, lambda: self(faces))


class TimmBody(Backbone):
    def __init__(self, name: str, size_px: int) -> None:
        super().__init__()
        if not timm.is_model(name):
            raise UsageError(f'"backbone": timm has no model {name}.')
        self._name, self._size_px, self._swin = name, size_px, name.startswith("swin")
        self._options: dict[str, Any] = {"features_only": True} | ({"img_size": size_px} if self._swin else {})
        body: Any = timm.create_model(name, **self._options)
        self.body, self.widths = body, body.feature_info.channels()[-4:]

    def forward(self, chips: Tensor) -> list[Tensor]:
        pixels = functional.interpolate(chips[..., 24:, 12:100], self._size_px, mode="bilinear")  # a tight crop
        stages = self.body(pixels * 2.2 + 0.2)[-4:]  # about ImageNet's normalisation
        return [maps.permute(0, 3, 1, 2) for maps in stages] if self._swin else stages

    def pretrain(self, faces: Tensor) -> None:
        self.body.load_state_dict(pretrained(self._name, **self._options).state_dict())


def backbone(config: Config) -> Backbone:
    return TimmBody(config.age.backbone, config.age.size_px) if config.age.backbone else RecogniserBody(config.network)
