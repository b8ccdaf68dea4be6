"""Faces of known age: bare, covered, or with a hole for the inpainter to fill."""

from collections.abc import Sequence

import numpy as np

from stillyou.arrays import Array
from stillyou.errors import UsageError
from stillyou.faces.age import YEARS
from stillyou.trainer.chips import Chips, hole_of
from stillyou.trainer.config import Config
from stillyou.trainer.labelling import Labelled

RESTORED = 0.75  # of the covered faces. The others teach it to do without, should a cover go unnoticed
EVENING = 0.25  # 1 would show every age equally often, and wear out the few photos of the rare ones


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
        chances = np.convolve(np.bincount(ages, minlength=YEARS), np.ones(5), "same")[ages] ** -EVENING
        people = np.unique(np.array([crop.person or str(n) for n, crop in enumerate(known)]), return_inverse=True)[1]
        folds = config.age.folds
        kept = [chances * (people % folds != fold) for fold in range(folds)] if folds > 1 else [chances]
        self.chances = [part / part.sum() for part in kept]  # for each member of the ensemble

    def __call__(self, random: np.random.Generator) -> dict[str, Array]:
        chosen = [random.choice(self.known, self._config.batch_size, p=chances) for chances in self.chances]
        return self.of(np.concatenate(chosen), random)

    def of(self, indices: Array, random: np.random.Generator) -> dict[str, Array]:
        config, seen, holes = self._config, [], []
        for index in indices:
            layers = int(random.random() < config.age.covered)
            chip = self._chips.draw(index, random, layers=layers, poor=random.random() < config.damaged)
            seen.append(chip.seen)
            holes.append(hole_of(chip.hidden, random) * (random.random() < RESTORED))
        ages = [self._chips.faces.crops[index].age for index in indices]
        return {"seen": np.array(seen), "holes": np.array(holes), "ages": np.array(ages, np.float32)}
