"""The progression model makes a face of another age group that looks real, and is still the same person."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stillyou.arrays import Array, Pixels
from stillyou.engines.backends import Backend
from stillyou.engines.packs import BUILTIN, open_pack
from stillyou.errors import UsageError
from stillyou.faces.align import CHIP_PX, as_pixels
from stillyou.faces.examine import Examiner
from stillyou.faces.groups import GROUPS, MIDDLES, group_of
from stillyou.faces.progress import Order, every_group, labelled
from stillyou.trainer import labelling, teachers
from stillyou.trainer.chips import Chips
from stillyou.trainer.config import Config
from stillyou.trainer.curves import marked
from stillyou.trainer.hub import pretrained
from stillyou.trainer.labelling import Cache, Labelled
from stillyou.trainer.progression import published
from stillyou.trainer.progression.network import AgrGan
from stillyou.trainer.recipe import Batch, Recipe, as_input, infer_all
from stillyou.trainer.recogniser.network import Teacher

VALIDATED = 16  # faces, each in every group
MISJUDGED = 0.12  # how far the age that it is told is off, as a share: in use, that is often an estimate


class Orders:
    """Every group is as often the source as it is the target, so that how common an age is gives no fake away."""

    def __init__(self, crops: Sequence[Labelled], config: Config) -> None:
        self._chips, self._config = Chips(crops), config
        self.known = np.flatnonzero([crop.age is not None for crop in crops])
        if not self.known.size:
            raise UsageError(
                f'{", ".join(config.faces)}: no picture has an age. Both train and val need some: give an "age" column.'
            )
        self._groups = group_of(np.array([crop.age or 0 for crop in crops]))
        weights = 1 / np.bincount(self._groups[self.known])[self._groups[self.known]]
        self._chances = weights / weights.sum()

    def __call__(self, random: np.random.Generator) -> dict[str, Array]:
        sources, targets = random.choice(self.known, (2, self._config.batch_size), p=self._chances)
        orders = [
            self.order(source, self._groups[target], random) for source, target in zip(sources, targets, strict=True)
        ]
        return {"labelled": np.array([labelled(order) for order in orders]), "groups": self._groups[sources]}

    def order(self, index: int, group: int, random: np.random.Generator) -> Order:
        crop = self._chips.faces.crops[index]
        chip = self._chips.draw(index, random, layers=0, poor=random.random() < self._config.damaged, astray=0.6)
        return Order(chip.bare, (crop.age or 0) * random.normal(1, MISJUDGED), group, crop.gender)


class ProgressionRecipe(Recipe):
    spec: ClassVar[dict[str, Any]] = {"kind": "progression", "size": (CHIP_PX + 1, CHIP_PX)}
    lower_is_better = True

    def __init__(self, config: Config, cache: Cache) -> None:
        self._settings = config.progression
        self.helpers = Teacher(teachers.file_of(Path(config.teachers), teachers.EDGEFACE))
        self._examiner = Examiner(open_pack(BUILTIN), Backend.OPENVINO, 1)  # its age model is in no loss
        crops = cache.splits(config.faces, labelling.crop)
        self.draw, held_out, random = Orders(crops.train, config), Orders(crops.val, config), np.random.default_rng(0)
        self._held_out = [held_out.order(index, 0, random) for index in random.permutation(held_out.known)[:VALIDATED]]

    @staticmethod
    def network(config: Config) -> nn.Module:
        return AgrGan(config)

    def initialise(self, network: nn.Module, batch: Batch) -> None:
        if self._settings.age_gap and self._settings.critics == "published" and self._settings.pretrained:
            learnt = pretrained(published.ESTIMATOR, num_classes=len(GROUPS))
            network.get_submodule("estimator.body").load_state_dict(learnt.state_dict())

    def losses(self, network: nn.Module, batch: Batch, progress: float) -> dict[str, Tensor]:
        return network(as_input(batch["labelled"]), batch["groups"], self.helpers)

    def validate(self, network: nn.Module) -> tuple[dict[str, float], list[Pixels]]:
        orders = [order for chip, years, _, gender in self._held_out for order in every_group(chip, years, gender)]
        made = infer_all(network, np.array([labelled(order) for order in orders]))[0].clamp(-1, 1)
        real = as_input(torch.from_numpy(np.array([order.chip for order in self._held_out])).to(made.device))
        people = self.helpers(real)[0].repeat_interleave(len(GROUPS), 0)
        pixels = as_pixels(made.cpu().numpy())
        years = np.reshape([age.years for age in self._examiner.estimate(list(pixels))], (-1, len(GROUPS)))
        figures = {
            "years from the group's middle": float(abs(years - MIDDLES).mean()),
            "cosine with the photo": float(functional.cosine_similarity(self.helpers(made)[0], people).mean()),
        }
        rows = np.reshape([marked(chip) for chip in pixels], (-1, len(GROUPS), CHIP_PX, CHIP_PX, 3))
        return figures, [np.hstack([order.chip, *row]) for order, row in zip(self._held_out, rows, strict=True)]


def generator_of(network: nn.Module) -> Callable[[Sequence[Order]], list[Pixels]]:
    def generate(orders: Sequence[Order]) -> list[Pixels]:
        return list(as_pixels(infer_all(network, np.array([labelled(order) for order in orders]))[0].cpu().numpy()))

    return generate
