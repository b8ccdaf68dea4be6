"""False alerts by the age, gender and group of the passer-by, on UTKFace's test split."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stillyou.arrays import Array, Floats
from stillyou.gallery import matching, strangers
from stillyou.gallery.fitting import SAME_PERSON
from stillyou.gallery.lives import MIN_SHARES_OLD, Life
from stillyou.tools.benchmarks.aged_faces import undated_entry
from stillyou.tools.benchmarks.false_alerts import Stage
from stillyou.trainer.datasets import Dataset
from stillyou.trainer.evaluation import Figure

AGES = ((0, 2), (3, 9), (10, 19), (20, 39), (40, 59), (60, 120))
ENROLLED = 100
COMMON = 1e-3
GALLERIES, PASSING = 150, 100
YOUNGER_BY = (5, 10)  # years, in an old photo


def rates(stage: Stage, data: Path, limit: int | None = None) -> Iterator[Figure]:
    """The alerts that a gallery of 100 raises on average. One gallery alone would raise too few to count."""
    calibration, portraits = stage.calibration, Dataset(data, "portraits")
    threshold = matching.threshold(calibration, stage.rate, ENROLLED)
    enrolled = [
        undated_entry(stage.models, calibration.ageing, photo.chip, photo.embedding, photo.estimated_age)
        for photo in stage.photos(portraits, portraits.files(), limit).values()
    ]

    utkface = Dataset(data, "utkface")
    crowd = _Crowd(stage, utkface, utkface.table(split="test")[:limit])
    alerts = crowd.strengths(enrolled) >= threshold
    # UTKFace holds some people twice, without saying which. At the real threshold they would outnumber look-alikes.
    common = crowd.strengths(crowd.entries) >= calibration.threshold(COMMON)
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
    for low, high in AGES[1:]:
        passing = np.flatnonzero(kinds[f"age {low} to {high}"])
        younger = np.flatnonzero((low - YOUNGER_BY[1] <= ages) & (ages <= high - YOUNGER_BY[0]))
        if passing.size and younger.size >= MIN_SHARES_OLD:
            rate = 1000 * crowd.alerted(stage.rate, passing, younger, ages, different)
            yield Figure(
                "groups", f"age {low} to {high}, against {MIN_SHARES_OLD} old photos", rate, "in 1,000", len(passing)
            )


class _Crowd:
    """A data set's people, each as a photo and as a passer-by."""

    def __init__(self, stage: Stage, dataset: Dataset, rows: list[dict[str, str]]) -> None:
        self._calibration, models = stage.calibration, stage.models
        self._rows, self._people, self.entries = [], [], []
        for number, file in enumerate(stage.tracked([row["file"] for row in rows], dataset.name)):
            picture = dataset.picture(file)
            person, found = (
                strangers.stage(models, picture, np.random.default_rng([1, number])),
                models.central_chip(picture),
            )
            if person and person.age and found:
                self._rows.append(rows[number])
                self._people.append(person)
                self.entries.append(
                    undated_entry(models, stage.calibration.ageing, found[1], person.photo, person.age.years)
                )
        self.photos = np.array([person.photo for person in self._people])

    def column(self, name: str) -> Array:
        return np.array([row[name] for row in self._rows])

    def strengths(self, enrolled: list[matching.Entry]) -> Floats:
        """Of each passer-by's strongest look, (enrolled, people)."""
        matcher = matching.Matcher(self._calibration, enrolled)
        looks = ([matcher.strengths(matching.Probe(look, p.age)) for look in p.looks] for p in self._people)
        return np.array([np.max(strengths, 0) for strengths in looks]).T

    def alerted(self, rate: float, passing: Array, younger: Array, ages: Array, different: Array) -> float:
        """The share who raise an alert at the lowest threshold that there is: few cases, whose photos are old, and who
        by their dates are all as old as the passer-by."""
        random, alerts = np.random.default_rng(0), []
        for _ in range(GALLERIES):
            chosen = random.choice(younger, MIN_SHARES_OLD, replace=False)
            entries = [
                self.entries[n]._replace(case=str(n), life=Life(float(ages[n]), 0, -YOUNGER_BY[1])) for n in chosen
            ]
            matcher = matching.Matcher(self._calibration, entries, rate)
            for n in random.choice(passing, PASSING):
                probes = (matching.Probe(look, self._people[n].age, float(ages[n])) for look in self._people[n].looks)
                alerts.append(
                    any(
                        (matcher.compare(probe).strengths >= matcher.threshold)[different[n, chosen]].any()
                        for probe in probes
                    )
                )
        return float(np.mean(alerts))
