"""Picks the few views of a track that are worth embedding, and the fewer that are worth an estimate of age."""

from dataclasses import dataclass

from stillyou.arrays import Floats
from stillyou.faces.age import Age

FIRST_VIEWS = 3  # taken at once, for an early alert
BETTER = 1.15  # a view this much better than the best so far is taken
CHECK_EVERY_S = 1.0  # the track may have slid to someone else
CHECK_UNCHANGED_EVERY_S = 4.0
SAME_LOOK, UNCHANGED_LOOK = 0.75, 0.97  # correlations of thumbnails
SUDDEN = 3.0  # times the usual change from frame to frame: two people in one light can look much alike
SAME_FACE = 0.5  # cosine of embeddings
AGE_EVERY_S = 1.5  # views that are closer in time share their error, so further estimates would add little
SAME_AGE = 0.8  # cosine of embeddings; children who are strangers often pass `SAME_FACE`


@dataclass(frozen=True)
class Estimate:
    time_s: float
    quality: float
    embedding: Floats
    age: Age

    def stands_for(self, time_s: float, quality: float, embedding: Floats) -> bool:
        recent, as_good = time_s - self.time_s < AGE_EVERY_S, quality <= self.quality * BETTER
        return recent and as_good and float(embedding @ self.embedding) >= SAME_AGE


@dataclass
class ViewPicker:
    taken: int = 0
    best_quality: float = 0.0
    last_s: float = 0.0
    last_look: Floats | None = None
    last_embedding: Floats | None = None
    previous_look: Floats | None = None  # in the frame before, taken or not
    usual_change: float = 0.03
    estimate: Estimate | None = None  # the latest
    steady: bool = False  # whether the face in the latest frame looked as in the last view

    def wants(self, time_s: float, quality: float, look: Floats) -> bool:
        change = 0.0 if self.previous_look is None else 1 - float(look @ self.previous_look)
        sudden = change > max(SUDDEN * self.usual_change, 1 - UNCHANGED_LOOK)
        self.previous_look, self.usual_change = look, 0.75 * self.usual_change + 0.25 * change
        likeness = 0.0 if self.last_look is None else float(look @ self.last_look)
        self.steady = likeness >= SAME_LOOK and not sudden
        if self.last_look is None or quality > self.best_quality * BETTER:
            return True
        if time_s - self.last_s >= (CHECK_UNCHANGED_EVERY_S if likeness >= UNCHANGED_LOOK else CHECK_EVERY_S):
            return True
        return quality >= self.best_quality / 2 and (self.taken < FIRST_VIEWS or not self.steady)

    def took(self, time_s: float, quality: float, look: Floats, embedding: Floats) -> None:
        if self.last_embedding is not None and embedding @ self.last_embedding < SAME_FACE:
            self.taken, self.best_quality = 0, 0.0  # perhaps another person, who needs views of their own
        self.taken += 1
        self.best_quality = max(self.best_quality, quality)
        self.last_s, self.last_look, self.last_embedding = time_s, look, embedding
