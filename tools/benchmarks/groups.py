"""False alerts by the age, gender and group of the passer-by, on UTKFace's test split."""

from collections.abc import Iterator
from itertools import compress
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
GALLERIES = 100
COMMON = 1e-3


def rates(stage: Stage, data: Path, limit: int | None = None) -> Iterator[Figure]:
    """The alerts that a gallery of 100 raises on average. One gallery alone would raise too few to count."""
    calibration, portraits = stage.calibration, Dataset(data, "portraits")
    threshold = matching.threshold(calibration, stage.rate, ENROLLED)
    templates = np.array([photo.embedding for photo in stage.photos(portraits, portraits.files()).values()])

    utkface = Dataset(data, "utkface")
    crowd = _Crowd(stage, utkface, utkface.table(split="test")[:limit])
    alerts = crowd.strengths(templates) >= threshold
    # UTKFace holds some people twice, without saying which. At the real threshold they would outnumber look-alikes.
    common = crowd.strengths(crowd.photos) >= calibration.threshold(COMMON)
    different = calibration.strengths(crowd.photos, crowd.photos) < SAME_PERSON
    ages, genders, groups = crowd.column("age").astype(int), crowd.column("gender"), crowd.column("group")
    kinds = {f"age {low} to {high}": (low <= ages) & (ages <= high) for low, high in AGES}
    kinds |= {f"gender {gender}": genders == gender for gender in np.unique(genders)}
    kinds |= {f"group {group}": groups == group for group in np.unique(groups)}
    for kind, among in kinds.items():
        if (count := int(among.sum())) > 1:
            rate, own = 1000 * ENROLLED * float(alerts[:, among].mean()), different & np.outer(among, among)
            yield Figure("groups", f"{kind}, against portraits", rate, "in 1,000", count)
            yield Figure("groups", f"{kind}, among themselves", float(common[own].mean()) / COMMON, "times", count)

    fgnet = Dataset(data, "fgnet")
    children = _Crowd(stage, fgnet, [row for row in fgnet.table() if int(row["age"]) < 10][:limit])
    people, random = children.column("person"), np.random.default_rng(0)
    photos_of = {str(person): np.flatnonzero(people == person) for person in np.unique(people)}
    alerted = []
    for _ in range(GALLERIES):
        enrolled = random.permutation(list(photos_of))[: len(photos_of) // 2].tolist()
        matcher = matching.Matcher(calibration, stage.rate)
        matcher.add([(case, 0) for case in enrolled], children.photos[[random.choice(photos_of[c]) for c in enrolled]])
        others = compress(zip(children.photos, children.looks, strict=True), ~np.isin(people, enrolled))
        alerted += [any(map(matcher.alerts, (photo, *looks))) for photo, looks in others]
    condition = f"FG-NET under 10, {len(photos_of) // 2} other children enrolled"
    yield Figure("groups", condition, 1000 * float(np.mean(alerted)), "in 1,000", len(people))


class _Crowd:
    """A data set's people, each as a photo and as a passer-by."""

    def __init__(self, stage: Stage, dataset: Dataset, rows: list[dict[str, str]]) -> None:
        self._calibration = stage.calibration
        files = stage.tracked([row["file"] for row in rows], dataset.name)
        staged = [
            strangers.stage(stage.models, dataset.picture(f), np.random.default_rng([1, n]))
            for n, f in enumerate(files)
        ]
        self._rows = [row for row, person in zip(rows, staged, strict=True) if person]
        self.looks = [person.looks for person in staged if person]
        self.photos = np.array([person.photo for person in staged if person])

    def column(self, name: str) -> Array:
        return np.array([row[name] for row in self._rows])

    def strengths(self, enrolled: Floats) -> Floats:
        """Of each passer-by's strongest look, (enrolled, people)."""
        starts = np.cumsum([0, *map(len, self.looks[:-1])])
        return np.maximum.reduceat(self._calibration.strengths(enrolled, np.concatenate(self.looks)), starts, 1)
