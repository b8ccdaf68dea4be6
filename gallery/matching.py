"""Matches a passer-by against every open case, at the threshold that the false-alert rate allows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stillyou.arrays import Floats
from stillyou.gallery import dates
from stillyou.gallery.calibration import Calibration, Templates
from stillyou.gallery.database import Gallery

FALSE_ALERT_RATE = 0.001
# Templates share the rate equally, but never among fewer than this. A photo taken by the site's own camera is more
# like everyone there than calibration expects, and a small gallery would have no margin for that.
MIN_SHARES = 100
NO_STRANGER = 3.5  # a stronger template may be the person's own
USUAL_UPPER_TENTH = 1.35  # of strengths against a gallery at which the rate just holds
MAX_IN_COMMON = 1.5
LARGE = 20_000  # templates; fewer take a CPU about a millisecond, which is not worth a CUDA context


@dataclass(frozen=True)
class Match:
    case: str
    photo: int
    score: float  # cosine
    strength: float  # standard deviations above strangers
    chance: float  # that one stranger is as strong against this photo
    alerts: bool


def revision(gallery: Gallery) -> tuple[str | None, str]:
    """Changes whenever `Matcher.of_gallery` would give something else. Cases expire by the day."""
    return gallery.setting("revision"), dates.today().isoformat()


def stale(gallery: Gallery, weights: str) -> bool:
    """Whether other weights made the gallery's templates."""
    return bool(gallery.value("SELECT 1 FROM templates WHERE weights != ?", weights))


def threshold(calibration: Calibration, rate: float, templates: int) -> float:
    return calibration.threshold(rate / max(templates, MIN_SHARES))


class Matcher:
    def __init__(
        self, calibration: Calibration, rate: float = FALSE_ALERT_RATE, kind: type[Templates] = Templates
    ) -> None:
        self._calibration, self._rate = calibration, rate
        self._templates = kind(calibration)
        self.cases: list[str] = []  # of each template
        self.photos: list[int] = []
        self._of_case: dict[str, list[int]] = defaultdict(list)
        self._sample = np.empty(0, np.intp)  # one template of each case
        self._threshold = np.inf

    @classmethod
    def of_gallery(
        cls, gallery: Gallery, weights: str, calibration: Calibration, rate: float = FALSE_ALERT_RATE, gpu: bool = False
    ) -> Self:
        rows = gallery.execute(
            "SELECT ref, photo_id, embedding FROM templates JOIN photos ON photos.id = photo_id "
            "JOIN cases ON cases.id = case_id WHERE weights = ? AND expires >= ? ORDER BY templates.id",
            *(weights, dates.today().isoformat()),
        ).fetchall()
        kind = Templates
        if gpu and len(rows) >= LARGE:
            from stillyou.gallery.gpu_search import GpuTemplates

            kind = GpuTemplates
        matcher = cls(calibration, rate, kind)
        if rows:
            embeddings = np.frombuffer(b"".join(row[2] for row in rows), "<f4").reshape(len(rows), -1)
            matcher.add([(row[0], row[1]) for row in rows], embeddings)
        return matcher

    def add(self, owners: Sequence[tuple[str, int]], embeddings: Floats) -> None:
        """Templates, each with its case and photo."""
        firsts = []
        for case, photo in owners:
            if case not in self._of_case:
                firsts.append(len(self.cases))
            self._of_case[case].append(len(self.cases))
            self.cases.append(case)
            self.photos.append(photo)
        self._templates.add(embeddings)
        self._sample = np.r_[self._sample, np.array(firsts, np.intp)]
        self._threshold = threshold(self._calibration, self._rate, len(self.cases))

    def strengths(self, embedding: Floats) -> Floats:
        """Of each template, less what the face has in common with the gallery as a whole.

        A gallery may be of one kind that calibration has not seen: old prints of children from one town, say. A
        passer-by of that kind is a little like all of them, which is no evidence for any.
        """
        strengths = self._templates.strengths(embedding)
        others = strengths[self._sample]
        others = others[others < NO_STRANGER]
        if not others.size:
            return strengths
        upper_tenth = others.mean() + 1.3 * others.std() - 1.35 * others.size**-0.5  # less its own standard error
        return strengths - np.clip(upper_tenth - USUAL_UPPER_TENTH, 0, MAX_IN_COMMON)

    def match(self, embedding: Floats, template: int, strength: float) -> Match:
        score = round(float(self._templates.embeddings[template] @ embedding), 4)
        chance = float(f"{self._calibration.chance(strength):.2g}")
        return Match(self.cases[template], self.photos[template], score, strength, chance, strength >= self._threshold)

    def best(self, embedding: Floats, case: str | None = None) -> Match | None:
        """The strongest template, of one case or of all. None if there is no template."""
        if not (self.cases if case is None else self._of_case.get(case)):
            return None
        strengths = self.strengths(embedding)
        index = int(strengths.argmax()) if case is None else max(self._of_case[case], key=strengths.item)
        return self.match(embedding, index, float(strengths[index]))

    def alerts(self, embedding: Floats) -> list[Match]:
        """Every template above the threshold, the strongest first."""
        strengths = self.strengths(embedding)
        above = sorted(np.flatnonzero(strengths >= self._threshold).tolist(), key=lambda index: -strengths[index])
        return [self.match(embedding, index, float(strengths[index])) for index in above]
