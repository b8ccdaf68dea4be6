"""The age model learns years and their distribution at once: equations 10 to 13."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stillyou.arrays import Array, Floats, Pixels
from stillyou.engines.backends import open_runner
from stillyou.engines.packs import BUILTIN, open_pack
from stillyou.faces.age import RANGE, YEARS, Age, read_age
from stillyou.faces.align import CHIP_PX
from stillyou.faces.restore import restored
from stillyou.trainer import labelling, unfolding
from stillyou.trainer.age.network import Estimator, Member
from stillyou.trainer.age.samples import Samples
from stillyou.trainer.config import Config
from stillyou.trainer.curves import marked
from stillyou.trainer.labelling import Cache
from stillyou.trainer.recipe import Batch, Recipe, as_input, infer_all

HUBER, KL = 0.05, 1.0  # the paper's alpha and beta, which it leaves open
SIGMA_YEARS = 1.5
TAUGHT = 0.5  # a teacher's share of the targets
VALIDATED = 400  # faces, at each report; the range is set on up to `SETTLED`
SETTLED = 2000


class AgeRecipe(Recipe):
    spec: ClassVar[dict[str, Any]] = {"kind": "age", "size": (CHIP_PX, CHIP_PX)}
    lower_is_better = True

    def __init__(self, config: Config, cache: Cache) -> None:
        from stillyou.trainer.run import trained_network  # which imports every recipe

        self._settings = settings = config.age
        self.helpers, self.inherited = (
            trained_network(Path(settings.teacher), "age") if settings.teacher else (nn.Module(), {})
        )
        self._inpainter = open_runner(open_pack(settings.inpainter).inpainter) if settings.inpainter else None
        crops = cache.splits(config.faces, labelling.crop)
        if settings.pretrained and not settings.backbone:
            self.inherited = {**unfolding.past_of(open_pack(BUILTIN).recogniser.path).sets, **self.inherited}
        self.draw, self._held_out, self._crops = Samples(crops.train, config), Samples(crops.val, config), crops.val

    @staticmethod
    def network(config: Config) -> nn.Module:
        return Estimator(config)

    def initialise(self, network: nn.Module, batch: Batch) -> None:
        assert isinstance(network, Estimator)
        for member in network.members:
            if self._settings.pretrained and isinstance(member, Member):
                member.backbone.pretrain(as_input(batch["seen"]))

    def losses(self, network: nn.Module, batch: Batch, progress: float) -> dict[str, Tensor]:
        seen, ages = batch["seen"], batch["ages"][:, None]
        if self._inpainter:
            seen = torch.from_numpy(self._restored(seen.cpu().numpy(), batch["holes"].cpu().numpy())).to(seen.device)
        years, odds = network(as_input(seen))
        target = (-(((torch.arange(YEARS, device=ages.device) - ages) / SIGMA_YEARS) ** 2) / 2).softmax(1)
        if self._settings.teacher:
            with torch.no_grad():
                their_years, their_shares = self.helpers(as_input(seen))
            ages, target = ages.lerp(their_years, TAUGHT), target.lerp(their_shares, TAUGHT)
        losses = {"Huber": HUBER * functional.huber_loss(years, ages, delta=1)}
        if self._settings.mtah:
            losses["KL"] = KL * functional.kl_div(odds.log_softmax(1), target, reduction="batchmean")
        return losses

    def validate(self, network: nn.Module) -> tuple[dict[str, float], list[Pixels]]:
        clean, hard, truth, mended = self._validation(VALIDATED)
        estimates = [_read(*answers(network, chips))[:, 0] for chips in (clean, hard)]
        figures = {
            "MAE": float(abs(estimates[0] - truth).mean()),
            "MAE, as trained": float(abs(estimates[1] - truth).mean()),
        }
        shown = [marked(chip) if mended[n] else chip.copy() for n, chip in enumerate(hard[:54])]
        samples = [
            np.asarray(cv2.putText(chip, f"{years:.0f} for {age:.0f}", (2, CHIP_PX - 4), 0, 0.4, (255, 255, 0)))
            for chip, years, age in zip(shown, estimates[1], truth, strict=False)
        ]
        return figures, samples

    def finish(self, network: nn.Module) -> dict[str, Tensor]:
        """Widens or narrows the distributions until the range holds its share of the validation split."""
        clean, hard, truth, _ = self._validation(SETTLED)
        years, shares = answers(network, np.concatenate([clean[0::2], hard[1::2]]))
        truth, low, high = np.r_[truth[0::2], truth[1::2]], 0.1, 4.0
        for _ in range(12):
            sharpness = (low * high) ** 0.5
            ranges = _read(years, shares.astype(float) ** sharpness)
            too_wide = ((ranges[:, 1] <= truth) & (truth <= ranges[:, 2])).mean() > RANGE
            low, high = (sharpness, high) if too_wide else (low, sharpness)
        return {"sharpness": network.get_buffer("sharpness").cpu() * low}

    def _validation(self, most: int) -> tuple[Pixels, Pixels, Floats, Array]:
        """The faces as they are and as training shows them, their ages, and which of them are restored."""
        random = np.random.default_rng(0)
        indices = random.permutation(self._held_out.known)[:most]
        batch = self._held_out.of(indices, random.random(len(indices)) < self._settings.covered, random)
        clean = np.array([self._crops[index].chip() for index in indices])
        hard = self._restored(batch["seen"], batch["holes"])
        return clean, hard, batch["ages"], np.asarray(batch["holes"].any((1, 2))) & bool(self._inpainter)

    def _restored(self, chips: Pixels, holes: Pixels) -> Pixels:
        chips, holed = chips.copy(), holes.any((1, 2))
        if self._inpainter and holed.any():
            chips[holed] = restored(self._inpainter, list(chips[holed]), list(holes[holed] > 0))
        return chips


def answers(network: nn.Module, chips: Pixels) -> tuple[Floats, Floats]:
    years, shares = (output.cpu().numpy() for output in infer_all(network, chips, 16))
    return years[:, 0], shares


def _read(years: Floats, shares: Floats) -> Floats:
    """(faces, 3): the estimate and its range."""
    return np.array([(age.years, age.low, age.high) for age in map(read_age, years.tolist(), shares)])


def estimator_of(network: nn.Module) -> Callable[[Sequence[Pixels]], list[Age]]:
    def estimate(chips: Sequence[Pixels]) -> list[Age]:
        years, shares = answers(network, np.array(chips))
        return list(map(read_age, years.tolist(), shares))

    return estimate
