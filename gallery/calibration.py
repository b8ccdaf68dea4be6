"""How strangers score: turns a cosine into a strength, and a strength into a chance.

Children, blurred faces and masked faces all resemble their own kind, so no one cosine is rare for all of them.
Strangers are therefore grouped into cohorts of similar embeddings, each kept as a mean and a covariance. These give
the mean and the spread of any face's cosines with that cohort. A pair's strength is its cosine in standard
deviations above that mean: of the template against the passer-by's cohort, averaged with the other way round.
Cohorts say little about faces that are like none of them, so a pair is never stronger than it is among all strangers.
"""

import io
import math
import zipfile
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from stillyou.arrays import Array, Floats, unit
from stillyou.gallery.ageing import Ageing

FORMAT = 1


@dataclass(frozen=True)
class Tail:
    """A stranger's pass reaches `strength` with `chance`. Each `decade` beyond is ten times as rare."""

    strength: float
    chance: float
    decade: float


@dataclass(frozen=True)
class Restoring:
    """How far the work of the models with the hash `restorer` counts in a covered face's embedding."""

    restorer: str = ""
    realigned: float = 0.0  # the original pixels, aligned anew
    restored: float = 0.0  # those with the cover painted over. The rest is the face as the detector aligned it

    def blend(self, seen: Floats, realigned: Floats, restored: Floats) -> Floats:
        return unit(seen + self.realigned * (realigned - seen) + self.restored * (restored - seen))


@dataclass(frozen=True)
class Calibration:
    weights: str
    people: int
    means: Floats  # (cohorts, dimensions)
    covariances: Floats  # (cohorts, dimensions, dimensions)
    overall: tuple[float, float]  # the mean and the spread of the cosines of all pairs of strangers
    tail: Tail
    restoring: Restoring = field(default_factory=Restoring)
    ageing: Ageing | None = None  # the pack's, which has a file of its own

    def with_ageing_cohorts(self) -> Self:
        if self.ageing is None:
            return self
        own = self.ageing.means[len(self.ageing.means) - len(self.ageing.covariances) :]
        covariances = np.concatenate([self.covariances, self.ageing.covariances])
        return replace(self, means=np.concatenate([self.means, own]), covariances=covariances)

    def cohorts(self, embeddings: Floats) -> Array:
        """Of each embedding, the one with the nearest mean."""
        return (embeddings @ self.means.T - (self.means**2).sum(1) / 2).argmax(-1)

    def against(self, cohort: int, embeddings: Floats) -> Floats:
        """The mean and the spread of each embedding's cosines with a cohort's strangers, (2, embeddings)."""
        variances = ((embeddings @ self.covariances[cohort]) * embeddings).sum(-1)
        return np.array([embeddings @ self.means[cohort], np.sqrt(variances.clip(1e-12))])

    def against_all(self, embedding: Floats) -> Floats:
        """The same for one embedding and every cohort, (2, cohorts)."""
        return np.array([self.means @ embedding, np.sqrt((self.covariances @ embedding @ embedding).clip(1e-12))])

    def strengths(self, first: Floats, second: Floats) -> Floats:
        """Of every pair, (first, second)."""
        cosines = first @ second.T
        forth, back = self._standardised(cosines, first, second), self._standardised(cosines.T, second, first).T
        return self.combined(cosines, forth, back)

    def combined(self, cosines: Floats, forth: Floats, back: Floats) -> Floats:
        return np.minimum((forth + back) / 2, (cosines - self.overall[0]) / self.overall[1])

    def strength(self, first: Floats, second: Floats) -> float:
        return float(self.strengths(first[None], second[None])[0, 0])

    def chance(self, strength: float) -> float:
        """That one stranger's pass is this strong against one template."""
        return 10 ** min(0.0, math.log10(self.tail.chance) - (strength - self.tail.strength) / self.tail.decade)

    def threshold(self, chance: float) -> float:
        return self.tail.strength + self.tail.decade * math.log10(self.tail.chance / chance)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        scale = abs(self.covariances).max()  # half floats are precise only near 1
        np.savez_compressed(
            file,
            format=FORMAT,
            weights=self.weights,
            people=self.people,
            means=self.means,
            covariances=np.tril(self.covariances / scale).astype(np.float16),
            scale=scale,
            overall=self.overall,
            tail=[self.tail.strength, self.tail.chance, self.tail.decade],
            restorer=self.restoring.restorer,
            restoring=[self.restoring.realigned, self.restoring.restored],
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            with np.load(io.BytesIO(content)) as stored:
                if stored["format"] != FORMAT:
                    raise ValueError("written by a newer stillyou")
                lower = stored["covariances"].astype(np.float32) * stored["scale"]
                covariances = lower + np.tril(lower, -1).swapaxes(1, 2)
                overall, tail = tuple(stored["overall"].tolist()), Tail(*stored["tail"].tolist())
                restoring = Restoring(str(stored.get("restorer", "")), *map(float, stored.get("restoring", ())))
                weights, people = str(stored["weights"]), int(stored["people"])
                return cls(weights, people, stored["means"], covariances, overall, tail, restoring)
        except (KeyError, EOFError, TypeError, zipfile.BadZipFile):
            raise ValueError("not written by `stillyou calibrate`") from None

    def _standardised(self, cosines: Floats, rows: Floats, columns: Floats) -> Floats:
        present, of_column = np.unique(self.cohorts(columns), return_inverse=True)
        means, spreads = np.stack([self.against(cohort, rows) for cohort in present], axis=-1)
        return (cosines - means[:, of_column]) / spreads[:, of_column]
