"""Whether generated faces have the age that was asked for, and are still the person: the paper's tables II to V.

The pack's age model and recogniser judge. Neither is in the generator's losses.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from stillyou.arrays import Floats, Pixels
from stillyou.faces.groups import GENDER_WORDS, GENDERS, GROUPS, MIDDLES, STARTS
from stillyou.faces.models import FaceModels
from stillyou.faces.progress import Order, every_group
from stillyou.trainer.datasets import Dataset
from stillyou.trainer.evaluation import Figure, Tracked, spread_over

Generate = Callable[[Sequence[Order]], list[Pixels]]
PEOPLE = 200
SAME_PHOTO = 0.95  # cosine
ADULT = STARTS > 20


def generated_faces(
    models: FaceModels, data: Path, tracked: Tracked, limit: int | None, runs: Mapping[str, Generate]
) -> Iterator[Figure]:
    """`runs` are further generators, which are measured on UTKFace. The age in each photo is estimated."""
    utkface, cacd, count = Dataset(data, "utkface"), Dataset(data, "cacd-vs"), min(limit or PEOPLE, PEOPLE)
    genders = {row["file"]: GENDER_WORDS.get(row["gender"]) for row in spread_over(utkface.table(split="test"), count)}
    unlabelled = dict.fromkeys(pair["a"] for pair in spread_over(cacd.table("pairs", "test"), count))
    for dataset, files, others in ((utkface, genders, runs), (cacd, unlabelled, {})):
        found = {file: face[1] for file in files if (face := models.central_chip(dataset.picture(file)))}
        sources = models.embed(list(found.values()))
        new = np.triu(sources @ sources.T, 1).max(0) < SAME_PHOTO  # a set may hold one under two names
        chips, sources = dict(compress(found.items(), new)), sources[new]
        orders = {
            file: every_group(chip, age.years, files[file] or GENDERS[number % 2])
            for number, ((file, chip), age) in enumerate(
                zip(chips.items(), models.examiner.estimate(list(chips.values())), strict=True)
            )
        }
        for name, generate in {dataset.name: models.examiner.progress, **others}.items():
            years, cosines = [], []
            for file in tracked(list(orders), name):
                made = generate(orders[file])
                years.append([age.years for age in models.examiner.estimate(made)])
                cosines.append(models.embed(made) @ sources.T)
            yield from _figures(name, np.array(years), np.array(cosines).swapaxes(0, 1))


def _figures(column: str, years: Floats, cosines: Floats) -> Iterator[Figure]:
    """`years` is (people, groups), and `cosines` (groups, generated, sources)."""
    own = np.eye(len(years), dtype=bool)
    first = cosines.argmax(2) == np.arange(len(years))
    rows = [("estimated age", group, mean, "years") for group, mean in zip(GROUPS, years.mean(0), strict=True)]
    rows += [("estimated age", "error", abs(years - MIDDLES).mean(), "years")]
    for group, scores in zip(GROUPS, cosines, strict=True):
        rows.append(("identity EER", group, 100 * equal_error_rate(scores[own], scores[~own]), "%"))
    rows += [("source ranked first", "adult groups", 100 * first[ADULT].mean(), "%")]
    for measure, group, value, unit in rows:
        cell = (measure, group), column
        yield Figure("progression", f"{column}: {measure}, {group}", float(value), unit, len(years), cell)


def equal_error_rate(same: Floats, different: Floats) -> float:
    """At each score of `same`, the greater of the two errors; of those, the least."""
    thresholds = np.sort(same)
    passed = 1 - np.searchsorted(np.sort(different), thresholds) / max(len(different), 1)
    return float(np.maximum(np.arange(len(same)) / len(same), passed).min())
