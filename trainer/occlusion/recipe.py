"""The occlusion model learns where drawn covers lie, and the face behind them. What a photo shows by itself is face."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stillyou.arrays import Array, Pixels
from stillyou.faces.align import CHIP_PX
from stillyou.faces.occlusion import COVERED, FACE, Cover
from stillyou.trainer import damage, labelling
from stillyou.trainer.chips import Chips
from stillyou.trainer.config import Config
from stillyou.trainer.labelling import Cache
from stillyou.trainer.occlusion.network import Segmenter
from stillyou.trainer.recipe import Batch, Recipe, as_input, infer_all

LAYERS = (0.3, 0.58, 0.12)  # the shares of faces behind no cover, one and two
SHADOWED = 0.25
ASTRAY = 5  # detectors guess at hidden landmarks, and are often off by a tenth of the face
PER_PX = 0.08  # the loss of a misplaced point
OFF_FACE = 0.3  # the weight of the pixels around the face, where real hats and collars go unlabelled
VALIDATED = 600


@dataclass(frozen=True)
class Covered:
    chips: Chips
    count: int
    damaged: float

    def __call__(self, random: np.random.Generator) -> dict[str, Array]:
        seen, hidden, templates = [], [], []
        for _ in range(self.count):
            index, layers = self.chips.faces.pick(random, aside=0.08), int(random.choice(3, p=LAYERS))
            poor, astray = random.random() < self.damaged, random.uniform(1, ASTRAY if layers else 2)
            chip = self.chips.draw(index, random, layers=layers, poor=poor, astray=astray)
            templates.append(chip.template)
            seen.append(damage.shadowed(chip.seen, random) if random.random() < SHADOWED else chip.seen)
            hidden.append(chip.hidden)
        return {
            "seen": np.array(seen),
            "hidden": np.array(hidden, np.float32),
            "templates": np.array(templates, np.float32),
        }


class OcclusionRecipe(Recipe):
    spec: ClassVar[dict[str, Any]] = {"kind": "occlusion", "size": (CHIP_PX, CHIP_PX)}

    def __init__(self, config: Config, cache: Cache) -> None:
        self.helpers = nn.Module()
        crops = cache.splits(config.faces, labelling.crop)
        scenes = cache.splits(config.scenes, labelling.scene).train if config.scenes else []
        self.draw = Covered(Chips(crops.train, scenes), config.batch_size, config.damaged)
        self._held_out = Covered(Chips(crops.val), min(VALIDATED, 4 * len(crops.val)), config.damaged)

    @staticmethod
    def network(config: Config) -> nn.Module:
        return Segmenter(config.network)

    def losses(self, network: nn.Module, batch: Batch, progress: float) -> dict[str, Tensor]:
        odds, points = network(as_input(batch["seen"]))
        weights = torch.from_numpy(FACE).to(points).clamp(min=OFF_FACE)
        pixels = functional.binary_cross_entropy_with_logits(odds[:, 0].float(), batch["hidden"], weights)
        return {
            "pixels": pixels / weights.mean(),
            "points": PER_PX * functional.smooth_l1_loss(points, batch["templates"], beta=0.5),
        }

    def validate(self, network: nn.Module) -> tuple[dict[str, float], list[Pixels]]:
        batch = self._held_out(np.random.default_rng(0))
        seen, truth = batch["seen"], batch["hidden"] > 0.5
        odds, points = (output.cpu().numpy() for output in infer_all(network, seen))
        found = odds[:, 0] > 0
        true_shares, shares = (np.array([Cover(pixels).share for pixels in masks]) for masks in (truth, found))
        figures = {
            "overlap with the cover": (found & truth & FACE).sum() / max(((found | truth) & FACE).sum(), 1),
            "error of the covered share": abs(shares - true_shares).mean(),
            "error of the alignment, px": np.linalg.norm(points - batch["templates"], axis=2).mean(),
            "bare faces flagged": (shares[true_shares == 0] > COVERED).sum() / max((true_shares == 0).sum(), 1),
        }
        marked = np.where(found[:32, ..., None], (seen[:32] >> 1) + np.array([127, 0, 0], np.uint8), seen[:32])
        return {name: float(value) for name, value in figures.items()}, list(np.concatenate([seen[:32], marked], 2))
