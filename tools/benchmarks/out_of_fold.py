"""FG-NET, scored so that no ageing has seen either of the two people whom it compares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np

from stillyou.arrays import Array, Floats
from stillyou.gallery import ageing_fit, progression
from stillyou.gallery.ageing import Ageing
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.lives import Life
from stillyou.gallery.matching import Entry, Matcher, Probe
from stillyou.tools.benchmarks import aged_faces
from stillyou.tools.benchmarks.false_alerts import Stage
from stillyou.trainer.datasets import Dataset

FOLDS = 5  # for a table that gives none
YOUNGEST = 5  # the protocol leaves out photos of younger children
Score = Callable[[Matcher, int], Floats]  # of a photo, against each of the matcher's


class Fgnet:
    """Photos are known by their number. Each person's youngest is `enrolled`, and their later ones are `probes`."""

    def __init__(self, stage: Stage, data: Path) -> None:
        self.stage, self.dataset = stage, Dataset(data, "fgnet")
        rows = sorted(self.dataset.table(), key=lambda row: int(row["age"]))
        self.files = [row["file"] for row in rows]
        self.faces = list(aged_faces.read(stage, self.dataset, self.files).values())
        self.embeddings = np.array([face.embedding for face in self.faces])
        self.people = np.array([row["person"] for row in rows])
        dealt = np.unique(self.people, return_inverse=True)[1] % FOLDS
        self.folds = np.array([row.get("fold", str(fold)) for row, fold in zip(rows, dealt, strict=True)])
        self.years = np.array([int(row["age"]) for row in rows])
        old_enough = np.flatnonzero(self.years >= YOUNGEST)
        self.enrolled = old_enough[np.unique(self.people[old_enough], return_index=True)[1]]
        self.probes = np.setdiff1d(old_enough, self.enrolled)
        self.own: Array = self.people[self.probes, None] == self.people[self.enrolled]
        self.gaps = self.years[self.probes] - self.years[self.enrolled][self.own.argmax(1)]
        self._fitted: dict[frozenset[str], Ageing] = {}
        self._generated: dict[tuple[int, float], Floats] = {}

    def without(self, *folds: str) -> Calibration:
        """The pack's, with its ageing fitted again on the other folds. Its margins come from other strangers."""
        calibration, key = self.stage.calibration, frozenset(folds)
        if (own := calibration.ageing) is None:
            return calibration
        if key not in self._fitted:
            seen = np.flatnonzero(~np.isin(self.folds, folds) & self.embeddings.any(1))
            faces = [ageing_fit.Dated(self.people[n], self.years[n], self.embeddings[n]) for n in seen]
            self._fitted[key] = replace(
                ageing_fit.fit(faces, calibration), margins=own.margins, generated=own.generated
            )
        return replace(calibration, ageing=self._fitted[key])

    def generated(self, photo: int, years: float) -> Floats:
        if (photo, years) not in self._generated:
            self._generated[photo, years] = progression.generated(
                self.stage.models, self.faces[photo].chip, years, None
            )
        return self._generated[photo, years]

    def entry(self, photo: int, ageing: Ageing | None, born: float | None) -> Entry:
        """Without `born`, it has no dates."""
        age, embedding = self.years[photo], self.embeddings[photo]
        life = Life(self.faces[photo].age.years) if born is None else Life(age, born, born + age)
        made = self.generated(photo, life.years) if ageing and ageing.generated else None
        return Entry(
            self.people[photo],
            photo,
            embedding,
            ageing.templates(embedding, life.years, made) if ageing else None,
            life,
        )

    def probe(self, photo: int, born: float | None) -> Probe:
        return Probe(
            self.embeddings[photo], self.faces[photo].age, np.nan if born is None else born + self.years[photo]
        )

    def scores(self, matcher: Callable[[Calibration], Matcher], score: Score, enrolled: Array, probes: Array) -> Floats:
        """(probes, enrolled). Each pair of folds has its own ageing, and meets the whole gallery under it."""
        scores = np.zeros((len(probes), len(enrolled)))
        for pair in combinations_with_replacement(np.unique(self.folds), 2):
            gallery = matcher(self.without(*pair))
            for passing, held in {pair, pair[::-1]}:
                columns = self.folds[enrolled] == held
                for row in np.flatnonzero(self.folds[probes] == passing) if columns.any() else ():
                    scores[row, columns] = score(gallery, probes[row])[columns]
        return scores

    def found(self, scores: Floats, people: Sequence[int] | Array | None = None) -> tuple[Array, Array]:
        """Whether each probe's own case passes the score that 1 in 1,000 wrong pairs pass, and the probes' gaps.
        `people` are columns, which may repeat."""
        columns = np.arange(len(self.enrolled)) if people is None else np.array(people)
        rows = np.concatenate([np.flatnonzero(self.own[:, column]) for column in columns])
        wrong = scores[np.ix_(rows, columns)][~self.own[np.ix_(rows, columns)]]
        return scores[self.own][rows] > np.quantile(wrong, 0.999), self.gaps[rows]
