"""Scores one face against many templates, keeping all that depends on the templates alone."""

import numpy as np

from stillyou.arrays import Floats
from stillyou.gallery.ageing import centred
from stillyou.gallery.calibration import Calibration


class Rows:
    """A matrix in the CPU's memory."""

    def __init__(self, matrix: Floats) -> None:
        self._matrix = matrix

    def times(self, vector: Floats) -> Floats:
        return self._matrix @ vector


class Templates:
    def __init__(self, calibration: Calibration, embeddings: Floats, kind: type[Rows] = Rows) -> None:
        self._calibration, self._kind, self.embeddings = calibration, kind, embeddings
        self._rows, self._cohorts = kind(embeddings), calibration.cohorts(embeddings)
        self._against: dict[int, Floats] = {}  # by the passer-by's cohort, made when it is first met

    def add(self, embeddings: Floats) -> None:
        self.embeddings = np.concatenate([self.embeddings, embeddings])
        self._rows = self._kind(self.embeddings)
        self._cohorts = np.concatenate([self._cohorts, self._calibration.cohorts(embeddings)])
        self._against = {
            cohort: np.hstack([known, self._calibration.against(cohort, embeddings)])
            for cohort, known in self._against.items()
        }

    def strengths(self, embedding: Floats) -> Floats:
        """`Calibration.strengths`, for photos' own templates."""
        means, spreads = self._strangers(embedding)
        own_means, own_spreads = self._calibration.against_all(embedding)
        cosines = self._rows.times(embedding)
        back = (cosines - own_means[self._cohorts]) / own_spreads[self._cohorts]
        return self._calibration.combined(cosines, (cosines - means) / spreads, back)

    def aged_strengths(self, embedding: Floats) -> Floats:
        """For those of an age group. They are like no cohort, so only the passer-by's sets the scale."""
        return self._rows.times(centred(embedding, self._calibration.means)) / self._strangers(embedding)[1]

    def _strangers(self, embedding: Floats) -> Floats:
        cohort = int(self._calibration.cohorts(embedding))
        if cohort not in self._against:
            self._against[cohort] = self._calibration.against(cohort, self.embeddings)
        return self._against[cohort]
