"""Stores passes as sightings. While the gallery is locked or its disk is full, they wait in memory."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from stillyou.errors import StillyouError
from stillyou.faces.boxes import overlaps
from stillyou.gallery import decisions, events, look_alikes, sightings
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.database import BUSY_TIMEOUT_S, Gallery, trouble
from stillyou.gallery.sightings import Evidence, Sighting
from stillyou.stream import passes, watchlists
from stillyou.stream.messages import Alert, Completed, Message, Note, Sighted, Source
from stillyou.text import counted

LOCK_WAIT_S = 0.2
RETRY_EVERY_S = 0.5
TELL_AFTER_S = 2.0
MAX_WAITING = 5000  # about a gigabyte
FAR_STRONGER, FAR_CLEARER = 2.0, 1.5  # in strength, and times the quality
SAME_TIME_S, SAME_PLACE = 1.0, 0.3  # the second is the overlap of two boxes
RESUME_WITHIN_S = 90.0  # the longest that a camera takes to its first keyframe


@dataclass
class _Entry:
    part: Sighted
    before: Sighted | None = None  # what workers that are lost had made of this pass
    id: int | None = None
    evidence: Evidence | None = None  # as stored
    until_s: float | None = None  # once it is interrupted: up to when the person may be found again
    undecided: Sighted | None = None  # as it stood before any rejection
    mentioned: bool = False

    @property
    def whole(self) -> Sighted:
        return passes.joined(self.before, self.part) if self.before else self.part


class Ledger:
    def __init__(self, gallery: Gallery, calibration: Calibration, sources: Sequence[Source]) -> None:
        self._gallery, self._calibration, self._sources = gallery, calibration, sources
        self._open: dict[str, _Entry] = {}
        self._interrupted: dict[int, list[_Entry]] = defaultdict(list)
        self._waiting: dict[int, _Entry] = {}  # by `id`, in order
        self._of_files: set[int] = set()  # this search's sightings
        self._failing_since: float | None = None
        self._failed, self._cause = 0.0, ""

    def take(self, sighted: Sighted) -> None:
        entry = self._open.pop(sighted.key, None) or self._resumed(sighted) or _Entry(sighted)
        entry.part, self._waiting[id(entry)] = sighted, entry
        if not sighted.over:
            self._open[sighted.key] = entry

    def interrupt(self, sources: Iterable[int]) -> None:
        """Their workers are lost. Whoever is still in view when new ones look is on the same pass."""
        lost = set(sources)
        for key in [key for key, entry in self._open.items() if entry.part.source in lost]:
            self._interrupted[self._open[key].part.source].append(self._open.pop(key))
        for entry in (entry for source in lost for entry in self._interrupted[source]):
            entry.until_s = None

    def reach(self, source: int, time_s: float | None) -> None:
        """A camera has been analysed up to this time, or None if it is down."""
        for entry in list(self._interrupted.get(source, ())):
            if time_s is not None and entry.until_s is None:
                entry.until_s = min(time_s + passes.GAP_S, entry.part.sighting.end_s + RESUME_WITHIN_S)
            if time_s is None or time_s > (entry.until_s or 0):
                self._interrupted[source].remove(entry)
                entry.part.over, self._waiting[id(entry)] = True, entry

    def flush(self, patience_s: float | None = None) -> list[Message]:
        """Store what waits. Gives up with an error once that has failed for `patience_s`."""
        told: list[Message] = []
        if not self._waiting or time.monotonic() < self._failed + RETRY_EVERY_S:
            return told
        try:
            with self._gallery.waiting_at_most(LOCK_WAIT_S):
                for key, entry in list(self._waiting.items()):
                    told += self._store(entry)
                    del self._waiting[key]
        except sqlite3.OperationalError as error:
            self._failed, self._cause = time.monotonic(), trouble(error)
            self._failing_since = self._failing_since or self._failed
            failing_s = self._failed - self._failing_since
            if len(self._waiting) > MAX_WAITING or (patience_s is not None and failing_s > patience_s):
                raise StillyouError(
                    f"{counted(len(self._waiting), 'sighting')} cannot be stored: {self._cause}."
                ) from None
            return told + (self._mention() if failing_s > TELL_AFTER_S else [])
        if self._failing_since and self._failed - self._failing_since > TELL_AFTER_S:
            told.append(Note("the sightings that waited are stored now."))
        self._failing_since = None
        return told

    def finish(self) -> Iterable[Message]:
        self.interrupt(range(len(self._sources)))
        for source in list(self._interrupted):
            self.reach(source, None)
        while self._waiting:
            yield from self.flush(BUSY_TIMEOUT_S)
            time.sleep(RETRY_EVERY_S * bool(self._waiting))

    def _resumed(self, sighted: Sighted) -> _Entry | None:
        for entry in self._interrupted.get(sighted.source, ()):
            if passes.same_person(self._calibration, entry.whole, sighted):
                self._interrupted[sighted.source].remove(entry)
                entry.before = entry.whole
                return entry
        return None

    def _store(self, entry: _Entry) -> list[Message]:
        gallery, sighted = self._gallery, entry.whole
        source = self._sources[sighted.source]
        with gallery.transaction():
            if (ref := watchlists.case_of(gallery, sighted.sighting.photo)) is None:  # erased meanwhile
                return []
            sighting = msgspec.structs.replace(sighted.sighting, case=ref, source=source.label)
            stored = sightings.find(gallery, entry.id) if entry.id else self._found_before(sighting, source, sighted)
            judged = bool(stored and source.footage and stored.state not in ("new", "grouped"))
            if stored and stored.state == "rejected" and entry.undecided and _far_better(sighted, entry.undecided):
                stored, raised = None, self._insert(sighting, source, None)  # what was rejected showed too little
            elif stored and judged:
                sighting, raised = self._update_judged(sighting, stored), False
            elif stored:
                raised = self._update(sighting, stored, sighted)
            else:
                raised = self._insert(sighting, source, self._rejection(sighting, sighted))
            assert sighting.id is not None
            if not judged and (not stored or sighted.evidence != entry.evidence or sighted.over):
                weights = self._calibration.weights
                sightings.set_evidence(gallery, sighting.id, sighted.evidence, sighted.embedding, weights)
        entry.id, entry.evidence = sighting.id, sighted.evidence
        entry.undecided = entry.undecided if sighting.state == "rejected" else sighted
        if source.footage:
            self._of_files.add(sighting.id)
        return [*[Alert(sighting)] * raised, *[Completed(sighted.source, sighting)] * sighted.over]

    def _found_before(self, sighting: Sighting, source: Source, sighted: Sighted) -> Sighting | None:
        """What an earlier search stored of this very person. If it was stopped midway, that may be several parts."""
        gallery, embedding, same = self._gallery, np.frombuffer(sighted.embedding, "<f4"), []
        sure, by_time = self._calibration.threshold(look_alikes.SAME_CHANCE), []  # `sure` enough to inherit a verdict
        for number in sorted(set(sightings.found_before(gallery, sighting, source.footage)) - self._of_files):
            stored = sightings.find(gallery, number)
            assert stored
            likeness = look_alikes.likeness(gallery, self._calibration, number, embedding)
            if likeness is None:
                by_time += [stored] * _same_stretch(stored, sighting)
            elif likeness >= (passes.RESEMBLES if stored.state == "new" else sure):
                same.append(stored)
        same.sort(key=lambda stored: stored.state == "new")
        if not same:
            return by_time[0] if by_time else None
        if same[0].state == "new":  # a verdict covers only what it has seen
            for part in same[1:]:
                gallery.execute("DELETE FROM sightings WHERE id = ?", part.id)
                gallery.audit("merge", sighting.case, sighting=part.id, into=same[0].id)
        return same[0]

    def _insert(self, sighting: Sighting, source: Source, rejection: int | None) -> bool:
        sighting.grouped_under, sighting.state = rejection, "grouped" if rejection else "new"
        sighting.id = sightings.insert(self._gallery, sighting, source.footage)
        if sighting.state == "new":
            events.emit(self._gallery, "sighting", sighting.case, sighting=sighting.id)
        return sighting.state == "new"

    def _update(self, sighting: Sighting, stored: Sighting, sighted: Sighted) -> bool:
        """Better views may show that it is not the look-alike after all."""
        sighting.id, sighting.state, sighting.grouped_under = stored.id, stored.state, stored.grouped_under
        sightings.update(self._gallery, sighting)
        if stored.state != "grouped" or self._rejection(sighting, sighted):
            return False
        decisions.raise_again(self._gallery, sighting)
        sighting.state, sighting.grouped_under = "new", None
        return True

    def _update_judged(self, sighting: Sighting, stored: Sighting) -> Sighting:
        """Only where and when. Its evidence and score stay as the reviewers saw them."""
        where = {key: getattr(sighting, key) for key in ("source", "seen_at", "start_s", "end_s")}
        sightings.update(self._gallery, msgspec.structs.replace(stored, **where))
        return sightings.find(self._gallery, stored.id) or stored

    def _rejection(self, sighting: Sighting, sighted: Sighted) -> int | None:
        embedding = np.frombuffer(sighted.embedding, "<f4")
        return look_alikes.rejection_of(self._gallery, self._calibration, sighting.case, embedding, sighted.strength)

    def _mention(self) -> list[Message]:
        """An alert must reach someone even if it cannot be stored."""
        notes: list[Message] = []
        for entry in self._waiting.values():
            if not entry.mentioned and (ref := watchlists.case_of(self._gallery, entry.part.sighting.photo)):
                entry.mentioned, source = True, self._sources[entry.part.source]
                notes.append(
                    Note(
                        f"a sighting of case {ref} at {source.name or source.label} waits to be stored: {self._cause}."
                    )
                )
        return notes


def _same_stretch(stored: Sighting, found: Sighting) -> bool:
    """An earlier search may have been stopped within the pass, but a verdict goes only to the whole of it."""
    ends_alike = stored.state == "new" or abs(stored.end_s - found.end_s) <= SAME_TIME_S
    in_place = bool(overlaps([stored.box], [found.box]).max() > SAME_PLACE)
    return in_place and ends_alike and abs(stored.start_s - found.start_s) <= SAME_TIME_S


def _far_better(now: Sighted, then: Sighted) -> bool:
    return now.strength > then.strength + FAR_STRONGER or now.quality > then.quality * FAR_CLEARER
