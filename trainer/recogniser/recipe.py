"""The recogniser sees a damaged face, and learns the teacher's embedding of the clean one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stillyou.arrays import Floats, Pixels, unit
from stillyou.faces.align import CHIP_PX
from stillyou.trainer import labelling, teachers
from stillyou.trainer.config import Config
from stillyou.trainer.labelling import Cache, Labelled
from stillyou.trainer.recipe import Batch, Recipe, as_input, infer_all
from stillyou.trainer.recogniser import steadying
from stillyou.trainer.recogniser.network import Student, Teacher
from stillyou.trainer.recogniser.pairs import Pairs, damaged

VALIDATED = 400  # faces
HINT_WEIGHTS = (0.1, 0.3, 1.0, 0.5)


class RecogniserRecipe(Recipe):
    spec: ClassVar[dict[str, Any]] = {"kind": "embedding", "size": (CHIP_PX, CHIP_PX)}

    def __init__(self, config: Config, cache: Cache) -> None:
        self.helpers = Teacher(teachers.file_of(Path(config.teachers), teachers.EDGEFACE))
        crops = cache.splits(config.faces, labelling.crop)
        self.draw = Pairs(crops.train, config)
        self._pairs = steadying.pairs_of(crops.train)
        held_out = sorted(crops.val, key=lambda crop: (not crop.person, crop.person))[:VALIDATED]
        random = np.random.default_rng(0)
        self._people = np.array([crop.person for crop in held_out])
        self._clean = _chips(held_out)
        self._damaged = np.array([damaged(chip, random) for chip in self._clean])
        self._answers: Floats | None = None

    @staticmethod
    def network(config: Config) -> nn.Module:
        return Student(config.network)

    def losses(self, network: nn.Module, batch: Batch, progress: float) -> dict[str, Tensor]:
        with torch.no_grad():
            answer, stages = self.helpers(as_input(batch["clean"]))
        embedding, guesses = network(as_input(batch["seen"]))
        errors = [
            weight * functional.mse_loss(guess.float(), _standardised(stage.float()))
            for weight, guess, stage in zip(HINT_WEIGHTS, guesses, stages, strict=True)
        ]
        # The hints say far more about each picture than its embedding does, but only the embedding counts in the end.
        return {
            "embedding": 1 - functional.cosine_similarity(embedding.float(), answer.float()).mean(),
            "hints": torch.stack(errors).sum() * (3 - 2.5 * progress),
        }

    def validate(self, network: nn.Module) -> tuple[dict[str, float], list[Pixels]]:
        if self._answers is None:
            self._answers = _embedded(self.helpers, self._clean)
        clean, poor = _embedded(network, self._clean), _embedded(network, self._damaged)
        figures = {
            "cosine with the teacher": float((clean * self._answers).sum(1).mean()),
            "cosine with the teacher, damaged": float((poor * self._answers).sum(1).mean()),
        }
        known = np.triu(np.outer(self._people != "", self._people != ""), 1)
        same, scores = (self._people[:, None] == self._people)[known], (clean @ clean.T)[known]
        if same.any() and not same.all():
            figures["pairs matched at 1 false in 100"] = float((scores[same] > np.quantile(scores[~same], 0.99)).mean())
        batch = self.draw(np.random.default_rng(0))
        return figures, list(np.concatenate([batch["clean"], batch["seen"]], axis=2)[:32])

    def finish(self, network: nn.Module) -> dict[str, Tensor]:
        if not self._pairs:
            return {}
        assert isinstance(network, Student)
        first, second = (_embedded(network, _chips(crops)) for crops in zip(*self._pairs, strict=True))
        return steadying.steadied_head(network, first - second)


def _chips(crops: Sequence[Labelled]) -> Pixels:
    return np.array([crop.chip() for crop in crops])


def _embedded(model: nn.Module, chips: Pixels) -> Floats:
    return unit(infer_all(model, chips)[0].cpu().numpy())


def _standardised(maps: Tensor) -> Tensor:
    """Each cell normalised, as the teacher itself reads it, and then each channel."""
    centred = functional.layer_norm(maps.permute(0, 2, 3, 1), maps.shape[1:2]).permute(0, 3, 1, 2)
    centred = centred - centred.mean((0, 2, 3), keepdim=True)
    return centred * (centred.square().mean((0, 2, 3), keepdim=True) + 1e-6).rsqrt()
