"""False alerts by the age, gender and group of the passer-by, on UTKFace's test split."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stillyou.arrays import Array, Floats
from stillyou.gallery import matching, strangers
from stillyou.gallery.fitting import SAME_PERSON
from stillyou.tools.benchmarks.false_alerts import Stage
from stillyou.trainer.datasets import Dataset
from stillyou.trainer.evaluation import Figure

AGES = ((0, 2), (3, 9), (10, 19), (20, 39), (40, 59), (60, 120))
ENROLLED = 100


def rates(stage: Stage, data: Path, limit: int | None = None) -> Iterator[Figure]:
    """The alerts that a gallery of 100 raises on average. One gallery alone would raise too few to count."""
    utkface, portraits = Dataset(data, "utkface"), Dataset(data, "portraits")
    templates = np.array([photo.embedding for photo in stage.photos(portraits, portraits.files()).values()])
    rows = {row["file"]: row for row in utkface.table(split="test")[:limit]}
    staged = {
        file: person
        for number, file in enumerate(stage.tracked(list(rows), "Strangers"))
        if (person := strangers.stage(stage.models, utkface.picture(file), np.random.default_rng([1, number])))
    }
    photos = np.array([person.photo for person in staged.values()])
    threshold = matching.threshold(stage.calibration, stage.rate, ENROLLED)

    def alerts(enrolled: Floats) -> Array:
        """(enrolled, people)"""
        looks = [person.looks for person in staged.values()]
        starts = np.cumsum([0, *map(len, looks[:-1])])
        return np.maximum.reduceat(stage.calibration.strengths(enrolled, np.concatenate(looks)), starts, 1) >= threshold

    of_portraits, of_each_other = alerts(templates), alerts(photos)
    # UTKFace does not say who is who, and holds some people more than once.
    different = (stage.calibration.strengths(photos, photos) < SAME_PERSON) & ~np.eye(len(photos), dtype=bool)
    ages, genders, groups = (np.array([rows[file][key] for file in staged]) for key in ("age", "gender", "group"))
    kinds = {f"age {low} to {high}": (low <= ages.astype(int)) & (ages.astype(int) <= high) for low, high in AGES}
    kinds |= {f"gender {gender}": genders == gender for gender in np.unique(genders)}
    kinds |= {f"group {group}": groups == group for group in np.unique(groups)}
    for kind, among in kinds.items():
        alike = np.ix_(among, among)
        pairs = {"portraits": of_portraits[:, among], "their own kind": of_each_other[alike][different[alike]]}
        for enrolled, alerted in pairs.items():
            if alerted.size:
                rate = 1000 * ENROLLED * float(alerted.mean())
                yield Figure("groups", f"{kind}, against {enrolled}", rate, "in 1,000", int(among.sum()))
