"""Faces of known age: bare, covered, or with a hole for the inpainter to fill."""

from collections.abc import Sequence

import numpy as np

from stillyou.arrays import Array
from stillyou.errors import UsageError
from stillyou.faces.age import YEARS
from stillyou.trainer import covers
from stillyou.trainer.chips import Chips, hole_of
from stillyou.trainer.config import Config
from stillyou.trainer.labelling import Labelled

RESTORED = 0.85  # of the covered faces. The others teach it to do without, should a cover go unnoticed
LOWER_HALF = 0.5  # of the covers are there for certain: it is hidden most often, and its loss costs most years
# 1 shows every age as often as the commonest. A set that is mostly of young adults teaches a model to take teenagers
# for them, and many missing people are young. Evening out the old as far would wear out their few photos.
EVENING_YOUNG, EVENING_OLD = 1, 0.25
EVENING_COVERED = 0.5  # times those: the less a face shows, the more its estimate leans on how often each age came
EVENING_SETS = 0.4  # 1 shows every set equally often; at 0, a small one of another kind would go unnoticed


class Samples:
    def __init__(self, crops: Sequence[Labelled], config: Config) -> None:
        """Crops without an age only lend their surroundings to the tight ones."""
        self._chips, self._config = Chips(crops), config
        self.known = np.flatnonzero([crop.age is not None for crop in crops])
        if len(self.known) < config.age.folds:
            raise UsageError(
                f'{", ".join(config.faces)}: too few pictures have an age. Both train and val need some: give an "age" '
                "column."
            )
        known = [crop for crop in crops if crop.age is not None]
        ages = np.array([round(min(crop.age or 0, YEARS - 1)) for crop in known])
        counts = np.convolve(np.bincount(ages, minlength=YEARS), np.ones(5), "same")
        weights = (counts.max() / counts[ages]) ** np.where(ages < counts.argmax(), EVENING_YOUNG, EVENING_OLD)
        _, sets, sizes = np.unique([crop.origin for crop in known], return_inverse=True, return_counts=True)
        boosts = sizes[sets] ** -EVENING_SETS
        people = np.unique(np.array([crop.person or str(n) for n, crop in enumerate(known)]), return_inverse=True)[1]
        folds = config.age.folds
        self.shown = [(people % folds != fold) | (folds == 1) for fold in range(folds)]  # to each member
        chances = np.array(
            [[shown * boosts * weights**power for power in (EVENING_COVERED, 1)] for shown in self.shown]
        )
        self._chances = chances / chances.sum(2, keepdims=True)  # (members, covered and bare, faces)

    def __call__(self, random: np.random.Generator) -> dict[str, Array]:
        chosen, size = [], self._config.batch_size
        covered = random.random((len(self.shown), size)) < self._config.age.covered
        for chances, part in zip(self._chances, covered, strict=True):
            chosen.append(np.where(part, *(random.choice(self.known, size, p=p) for p in chances)))
        return self.of(np.concatenate(chosen), covered.ravel(), random)

    def of(self, indices: Array, covered: Array, random: np.random.Generator) -> dict[str, Array]:
        seen, holes = [], []
        for index, layers in zip(indices, covered.astype(int), strict=True):
            poor = random.random() < self._config.damaged
            chip = self._chips.draw(index, random, layers=layers, poor=poor, astray=1 + 0.25 * layers, cover=_cover)
            seen.append(chip.seen)
            holes.append(hole_of(chip.hidden, random) * (random.random() < RESTORED))
        ages = [self._chips.faces.crops[index].age for index in indices]
        return {"seen": np.array(seen), "holes": np.array(holes), "ages": np.array(ages, np.float32)}


def _cover(canvas: covers.Canvas) -> None:
    if canvas.random.random() < LOWER_HALF:
        covers.rectangle(canvas, "mouth", 0.06)  # once it is restored, only a cover's outline is left
    else:
        covers.cover(canvas)
