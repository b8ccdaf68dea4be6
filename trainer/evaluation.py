"""The recognition protocols: pairs of photos, and FG-NET's search across years. Scores are plain cosines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from stillyou.arrays import Array, Floats
from stillyou.faces.models import FaceModels
from stillyou.trainer.datasets import Dataset

Tracked = Callable[[Sequence[str], str], Iterable[str]]  # shows progress through a list of files
GAPS_YEARS = {"under 5": (0, 5), "5 to 9": (5, 10), "10 and more": (10, 200)}


@dataclass(frozen=True)
class Figure:
    protocol: str
    condition: str
    value: float
    unit: str
    of: int  # how many pairs, probes or people it was measured on


@dataclass
class Embedder:
    """Embeds the central face of each picture, once. A picture without a face is like no other."""

    models: FaceModels
    tracked: Tracked = lambda files, _: files
    _known: dict[tuple[str, str], Floats] = field(default_factory=dict)

    def __call__(self, dataset: Dataset, files: Sequence[str]) -> Floats:
        for file in self.tracked(
            [f for f in dict.fromkeys(files) if (dataset.name, f) not in self._known], dataset.name
        ):
            found = self.models.central_chip(dataset.picture(file))
            chip = found[1] if found else np.zeros((112, 112, 3), np.uint8)
            self._known[dataset.name, file] = self.models.embed([chip])[0] * bool(found)
        return np.array([self._known[dataset.name, file] for file in files])


def verification(embed: Embedder, dataset: Dataset) -> Iterator[Figure]:
    pairs = dataset.table("pairs", "test")
    first, second = (embed(dataset, [pair[side] for pair in pairs]) for side in "ab")
    same, folds = (np.array([int(pair[column]) for pair in pairs]) for column in ("same", "fold"))
    yield Figure(dataset.name, "accuracy", 100 * accuracy((first * second).sum(1), same == 1, folds), "%", len(pairs))


def accuracy(scores: Floats, same: Array, folds: Array) -> float:
    """Each fold is judged at the threshold that is best on the others."""
    thresholds = np.linspace(-1, 1, 801)
    right = (scores > thresholds[:, None]) == same  # (thresholds, pairs)
    best = {fold: right[:, folds != fold].sum(1).argmax() for fold in np.unique(folds)}
    return float(np.mean([right[best[fold], folds == fold].mean() for fold in best]))


def across_years(embed: Embedder, dataset: Dataset) -> Iterator[Figure]:
    """Enrol each person's youngest photo. Every later one is a probe against all people."""
    for label, youngest in (("from age 5", 5), ("from infancy", 0)):
        rows = sorted((row for row in dataset.table() if int(row["age"]) >= youngest), key=lambda row: int(row["age"]))
        embeddings = embed(dataset, [row["file"] for row in rows])
        _, enrolled, person = np.unique([row["person"] for row in rows], return_index=True, return_inverse=True)
        ages = np.array([int(row["age"]) for row in rows])
        gaps = ages - ages[enrolled][person]
        probes = ~np.isin(np.arange(len(rows)), enrolled)
        scores = embeddings[probes] @ embeddings[enrolled].T
        own = person[probes, None] == np.arange(len(enrolled))
        found = scores[own] > np.quantile(scores[~own], 0.999)
        first = scores.argmax(1) == person[probes]
        for gap, (low, high) in GAPS_YEARS.items():
            among = (low <= gaps[probes]) & (gaps[probes] < high)
            for measure, hits in (("found", found), ("rank-1", first)):
                condition = f"{label}, gap {gap} years: {measure}"
                yield Figure(dataset.name, condition, 100 * float(hits[among].mean()), "%", int(among.sum()))
