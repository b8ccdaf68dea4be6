"""The inpainter fills a hole so that the face has the right pixels, looks real, and is still the same person."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stillyou.arrays import Array, Pixels
from stillyou.faces.align import CHIP_PX, as_pixels
from stillyou.faces.restore import holed
from stillyou.trainer import labelling, teachers
from stillyou.trainer.chips import Chips, hole_of
from stillyou.trainer.config import Config
from stillyou.trainer.curves import marked
from stillyou.trainer.inpainter.network import Inpainter
from stillyou.trainer.labelling import Cache
from stillyou.trainer.recipe import Batch, Recipe, as_input, infer_all
from stillyou.trainer.recogniser.network import Teacher

COARSE, REFINED, FEATURES, IDENTITY, ADVERSARIAL = 0.5, 1.0, 0.6, 0.1, 0.03  # weights of the losses
JUDGED = 0.45  # the share of a batch that the discriminator and the teacher see: they cost more than the generator
VALIDATED = 200


@dataclass(frozen=True)
class Holes:
    chips: Chips
    count: int
    damaged: float

    def __call__(self, random: np.random.Generator) -> dict[str, Array]:
        bare, holes = [], []
        for _ in range(self.count):
            index, layers = self.chips.faces.pick(random, aside=0.03), 1 + (random.random() < 0.05)
            chip = self.chips.draw(index, random, layers=layers, poor=random.random() < self.damaged)
            bare.append(chip.bare)
            holes.append(holed(chip.bare, hole_of(chip.hidden, random)))
        return {"bare": np.array(bare), "holed": np.array(holes)}


class InpainterRecipe(Recipe):
    spec: ClassVar[dict[str, Any]] = {"kind": "inpainting", "size": (CHIP_PX, CHIP_PX)}

    def __init__(self, config: Config, cache: Cache) -> None:
        self.helpers = Teacher(teachers.file_of(Path(config.teachers), teachers.EDGEFACE))
        self._pixels_alone = 0 if config.start_from else config.pixels_alone
        crops = cache.splits(config.faces, labelling.crop)
        self.draw = Holes(Chips(crops.train), config.batch_size, config.damaged)
        self._held_out = Holes(Chips(crops.val), min(VALIDATED, 4 * len(crops.val)), 0)(np.random.default_rng(0))

    @staticmethod
    def network(config: Config) -> nn.Module:
        return Inpainter(config.network)

    def losses(self, network: nn.Module, batch: Batch, progress: float) -> dict[str, Tensor]:
        bare = as_input(batch["bare"]).contiguous()
        judged = progress >= self._pixels_alone
        real = bare[: round(JUDGED * len(bare)) if judged else 1]
        coarse, refined, hole, on_real, on_fake, fooled = network(as_input(batch["holed"]), real)
        area = 3 * hole.float().sum().clamp(min=1)
        losses = {
            "coarse": COARSE * ((coarse - bare).abs() * hole).sum() / area,
            "refined": REFINED * ((refined - bare).abs() * hole).sum() / area,
            "discriminator": (1 - on_real).relu().mean() + (1 + on_fake).relu().mean(),  # equation 7
        }
        if not judged:
            return losses
        # Shifted at random, or the generator learns a pattern that pleases the teacher's grid of patches.
        shift = torch.randint(-2, 2, (2,)).tolist()
        likeness, distance = self._compared(refined[: len(real)].roll(shift, (2, 3)), real.roll(shift, (2, 3)))
        return losses | {
            "features": FEATURES * distance,
            "identity": IDENTITY * (1 - likeness),
            "adversarial": ADVERSARIAL * -fooled.mean(),  # equation 6
        }

    def validate(self, network: nn.Module) -> tuple[dict[str, float], list[Pixels]]:
        bare, holes = self._held_out["bare"], self._held_out["holed"]
        restored = infer_all(network, holes)[0].clamp(-1, 1)
        real = as_input(torch.from_numpy(bare).to(restored.device))
        pixels = as_pixels(restored.cpu().numpy())
        errors = np.square(pixels - bare.astype(np.float32))[holes.min(-1) == 255]
        figures = {
            "PSNR inside the hole": float(10 * np.log10(255**2 / errors.mean())),
            "cosine with the bare face": float(self._compared(restored, real)[0]),
        }
        rows = zip(holes, (marked(chip) for chip in pixels[:32]), bare, strict=False)
        return figures, [np.hstack(row) for row in rows]

    def _compared(self, restored: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """By the teacher: the cosine of their embeddings, and how far apart its earlier maps are. The maps say where
        an eye or a lip belongs, which the embedding alone does not."""
        with torch.no_grad():
            person, aims = self.helpers(real)
        embedding, stages = self.helpers(restored)
        distances = [
            (ours - aim).abs().float().mean() / aim.float().std((0, 2, 3)).mean()
            for ours, aim in zip(stages[:3], aims[:3], strict=True)
        ]
        return functional.cosine_similarity(embedding.float(), person.float()).mean(), torch.stack(distances).mean()
