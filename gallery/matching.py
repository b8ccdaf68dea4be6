"""Matches a passer-by against every open case, at the threshold that the false-alert rate allows."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from stillyou.arrays import Array, Floats
from stillyou.faces.age import Age
from stillyou.faces.groups import GROUPS, MIDDLES, group_of
from stillyou.gallery import dates
from stillyou.gallery.ageing import Ageing
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.database import Gallery
from stillyou.gallery.lives import MIN_SHARES, Life, Lives
from stillyou.gallery.templates import Rows, Templates

FALSE_ALERT_RATE = 0.001
NO_STRANGER = 3.5  # a stronger template may be the person's own
USUAL_UPPER_TENTH = 1.35  # of strengths against a gallery at which the rate just holds
MAX_IN_COMMON = 1.5
LARGE = 20_000  # photos; fewer take a CPU a few milliseconds, which is not worth a CUDA context
CHOICES_KEPT = 20  # of age groups: one for each estimate, and some for the dates of the footage


class Entry(NamedTuple):
    """An enrolled photo."""

    case: str
    photo: int
    embedding: Floats
    aged: Floats | None = None  # (groups, dimensions)
    life: Life = Life()


class Probe(NamedTuple):
    """A passer-by."""

    embedding: Floats
    age: Age | None = None
    time: float = math.nan  # as `dates.in_years` counts it


@dataclass(frozen=True)
class Match:
    case: str
    photo: int
    score: float  # cosine
    strength: float  # standard deviations above strangers, and more or less by the photo's share of the rate
    chance: float  # that one stranger is as strong against this photo
    alerts: bool


def revision(gallery: Gallery) -> tuple[str | None, str]:
    """Changes whenever `entries` would give something else. Cases expire by the day."""
    return gallery.setting("revision"), dates.today().isoformat()


def stale(gallery: Gallery, weights: str, ageing: Ageing | None = None) -> bool:
    """Whether other weights made the gallery's templates, or another ageing than this one those of its groups."""
    made_by = "iif(age_group IS NULL, ?, ?)"  # nothing is unequal to NULL
    return bool(gallery.value(f"SELECT 1 FROM templates WHERE weights != {made_by}", weights, ageing and ageing.key))


def threshold(calibration: Calibration, rate: float, photos: int) -> float:
    return calibration.threshold(rate / max(photos, MIN_SHARES))


def entries(gallery: Gallery, calibration: Calibration) -> list[Entry]:
    """The photos that are searched for."""
    aged = defaultdict(list)
    for photo, embedding in gallery.execute(
        "SELECT photo_id, embedding FROM templates WHERE weights = ? ORDER BY age_group",
        calibration.ageing and calibration.ageing.key,
    ):
        aged[photo].append(embedding)
    rows = gallery.execute(
        "SELECT ref, photo_id, embedding, born, taken, estimated_age FROM templates "
        "JOIN photos ON photos.id = photo_id JOIN cases ON cases.id = case_id "
        "WHERE weights = ? AND expires >= ? ORDER BY templates.id",
        *(calibration.weights, dates.today().isoformat()),
    )
    groups = {photo: np.frombuffer(b"".join(parts), "<f4").reshape(len(GROUPS), -1) for photo, parts in aged.items()}
    return [
        Entry(ref, photo, np.frombuffer(embedding, "<f4"), groups.get(photo), Life.of(*facts))
        for ref, photo, embedding, *facts in rows
    ]


class Matcher:
    """A photo's templates are averaged, and not tried in turn, so they give a stranger one chance between them."""

    def __init__(
        self,
        calibration: Calibration,
        enrolled: Sequence[Entry],
        rate: float = FALSE_ALERT_RATE,
        kind: type[Rows] = Rows,
    ) -> None:
        self.calibration, self._rate, self._kind = calibration.with_ageing_cohorts(), rate, kind
        self.entries: list[Entry] = []
        self.of_case: dict[str, list[int]] = defaultdict(list)
        self._own = Templates(self.calibration, np.empty((0, calibration.means.shape[1]), np.float32))
        self._lives, self._sample, self._aged = Lives([]), np.empty(0, np.intp), np.empty(0, np.intp)
        self._choices: dict[bytes, tuple[Templates, Floats, Floats]] = {}
        self.threshold = math.inf
        if enrolled:
            self._own = Templates(self.calibration, np.array([entry.embedding for entry in enrolled]), kind)
            self._note(enrolled)

    @classmethod
    def on_best_device(cls, calibration: Calibration, enrolled: Sequence[Entry], rate: float, gpu: bool) -> Self:
        if gpu and len(enrolled) >= LARGE:
            from stillyou.gallery.gpu_search import GpuRows

            return cls(calibration, enrolled, rate, GpuRows)
        return cls(calibration, enrolled, rate)

    def add(self, entry: Entry) -> None:
        self._own.add(entry.embedding[None])
        self._note([entry])

    def strengths(self, probe: Probe) -> Floats:
        """Of each photo: by its own template, and by the groups that the dates and the estimated age point to."""
        strengths = self._own.strengths(probe.embedding)
        # Age groups lift strangers who were filmed in the photo's own light, and a recent photo needs none.
        if (old := self._lives.old(probe.age, probe.time)[self._aged]).any():
            dated, in_photo = self._lives.ages(probe.time)[self._aged], self._lives.years[self._aged]
            own, undated = strengths[self._aged], np.isnan(dated)
            by_looks = self._at_ages(np.full_like(dated, probe.age.years), probe, own) if probe.age else None
            if by_looks is not None and undated.all():
                aged = by_looks
            else:
                by_dates = self._at_ages(np.where(undated, in_photo, dated), probe, own)
                aged = by_dates if by_looks is None else np.where(undated, by_looks, (by_looks + by_dates) / 2)
            strengths[self._aged] += old * (aged - own)
        return strengths

    def compare(self, probe: Probe) -> "Comparison":
        strengths = self.strengths(probe)
        shares = self._lives.shares(probe.age, probe.time) * max(len(self.entries), MIN_SHARES)
        favours = self.calibration.tail.decade * np.log10(shares)
        return Comparison(self, probe.embedding, strengths - self._in_common(strengths) + favours, favours)

    def _in_common(self, strengths: Floats) -> float:
        """A gallery may be of one kind that calibration has not seen: old prints of children from one town, say. A
        passer-by of that kind is a little like all of them, which is no evidence for any."""
        others = strengths[self._sample]
        others = others[others < NO_STRANGER]
        if not others.size:
            return 0
        upper_tenth = others.mean() + 1.3 * others.std() - 1.35 * others.size**-0.5  # less its own standard error
        return float(np.clip(upper_tenth - USUAL_UPPER_TENTH, 0, MAX_IN_COMMON))

    def _at_ages(self, ages: Floats, probe: Probe, own: Floats) -> Floats:
        """Each aged photo's `own` strength, blended with that of its template for an age."""
        groups: Array = group_of(ages).astype(np.uint8)
        if (chosen := self._choices.pop(key := groups.tobytes(), None)) is None:
            assert self.calibration.ageing
            aged = (entry.aged for entry in self.entries if entry.aged is not None)
            rows = np.array([templates[group] for templates, group in zip(aged, groups, strict=True)])
            counts = self.calibration.ageing.counts(self._lives.years[self._aged], MIDDLES[groups])
            chosen = Templates(self.calibration, rows, self._kind), *counts
        self._choices = dict([*self._choices.items(), (key, chosen)][-CHOICES_KEPT:])
        templates, parts, margins = chosen
        return own + parts * (templates.aged_strengths(probe.embedding) - own) - margins

    def _note(self, enrolled: Sequence[Entry]) -> None:
        firsts, aged = [], []  # one photo of each case; and those that have age groups
        for number, entry in enumerate(enrolled, len(self.entries)):
            firsts += [number] * (entry.case not in self.of_case)
            aged += [number] * (entry.aged is not None)
            self.of_case[entry.case].append(number)
        self.entries += enrolled
        self._sample, self._aged = np.r_[self._sample, firsts].astype(np.intp), np.r_[self._aged, aged].astype(np.intp)
        self._lives = Lives(np.vstack([self._lives.table, *(entry.life for entry in enrolled)]))
        self.threshold = threshold(self.calibration, self._rate, len(self.entries))


@dataclass(frozen=True)
class Comparison:
    """One passer-by against each of a matcher's photos."""

    matcher: Matcher
    embedding: Floats
    strengths: Floats
    favours: Floats  # the part of each strength that comes from the photo's share of the rate

    def match(self, number: int) -> Match:
        entry, strength = self.matcher.entries[number], float(self.strengths[number])
        score = round(float(entry.embedding @ self.embedding), 4)
        chance = float(f"{self.matcher.calibration.chance(strength - self.favours[number]):.2g}")
        return Match(entry.case, entry.photo, score, strength, chance, strength >= self.matcher.threshold)

    def best(self, case: str | None = None) -> Match | None:
        """The strongest photo, of one case or of all. None if there is no photo."""
        if case is None:
            return self.match(int(self.strengths.argmax())) if self.strengths.size else None
        own = self.matcher.of_case.get(case)
        return self.match(max(own, key=self.strengths.item)) if own else None

    def alerts(self) -> list[Match]:
        """Every photo above the threshold, the strongest first."""
        above = np.flatnonzero(self.strengths >= self.matcher.threshold).tolist()
        return [self.match(number) for number in sorted(above, key=self.strengths.item, reverse=True)]
