"""The record stage: fuses each track's views, matches them, and stores one sighting per pass."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec
import numpy as np

from stillyou.arrays import Floats
from stillyou.engines.backends import Backend
from stillyou.errors import StillyouError
from stillyou.faces.age import Steadier
from stillyou.faces.picture import Picture
from stillyou.gallery import dates, sightings
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.database import Gallery
from stillyou.gallery.fusion import Fusion
from stillyou.gallery.matching import Match, Matcher, Probe, revision, stale
from stillyou.gallery.sightings import Evidence, Sighting
from stillyou.stream.messages import Alert, Analysed, Completed, Frame, Message, NearMiss, Settings, Source
from stillyou.stream.near_misses import NearMisses
from stillyou.stream.passes import GAP_S, Pass, Shot

# Strengths count standard deviations above the strangers who look most like the face.
SAME_PERSON = 4.0  # two views of one track
RESEMBLES = 2.5  # a single view and the case that the fused views match
OVERTAKES = 1.5  # how much stronger another case must be to raise a second sighting
PASSERS_PER_TRACK = 8
LONGEST_INTERVAL_S = 30.0  # between the frames of a time-lapse; a longer one is a break in the recording
RELOAD_EVERY_S = 0.5


@dataclass(eq=False)
class _Passer:
    """The views of a track that show one person."""

    fusion: Fusion
    start_s: float
    clock: float | None
    passing: Pass | None = None
    near_miss: NearMiss | None = None
    best_quality: float = 0.0
    ages: Steadier = field(default_factory=Steadier)  # until a pass takes them over

    def probe(self) -> Probe:
        return Probe(self.fusion.embedding, self.ages.age, dates.in_years(self.clock))


@dataclass
class _Track:
    passers: list[_Passer] = field(default_factory=list)  # the one last seen comes last
    holds: Pass | None = None  # kept open while the track lasts, unless its views show someone else
    confirmed: bool = False  # whether the last view showed that pass's person
    found: set[str] = field(default_factory=set)


@dataclass
class _Scene:
    tracks: dict[int, _Track] = field(default_factory=lambda: defaultdict(_Track))
    passes: list[Pass] = field(default_factory=list)
    ids: set[int | None] = field(default_factory=set)  # of this search's sightings in a file


class Recorder:
    def __init__(
        self,
        gallery: Gallery,
        calibration: Calibration,
        sources: Mapping[int, Source],
        settings: Settings,
    ) -> None:
        self._gallery, self._sources, self._calibration = gallery, sources, calibration
        self._settings = settings
        self._revision, self._checked = revision(gallery), time.monotonic()
        self._matcher = self._load()
        self._near_misses = NearMisses(settings.top) if settings.top else None
        self._scenes: dict[int, _Scene] = defaultdict(_Scene)

    def step(self, analysed: Analysed, picture: Picture | None) -> list[Message]:
        """`picture` is needed if there are views."""
        frame, scene = analysed.frame, self._scenes[analysed.frame.source]
        events = self._follow_gallery() + self._complete_absent(frame, LONGEST_INTERVAL_S)
        for view in analysed.views:
            assert picture is not None
            others = [box for track, box in analysed.faces if track != view.track]
            events += self._view(frame, Shot(picture, view, others))
        for track in map(scene.tracks.get, analysed.seen):
            if track and track.holds:
                track.holds.present_s = frame.time_s
                if track.confirmed:
                    track.holds.followed_s = frame.time_s
        for number in analysed.ended:
            if track := scene.tracks.pop(number, None):
                self._leave(track, track.passers)
        return events + self._complete_absent(frame, GAP_S)

    def stop(self, source: int) -> list[Message]:
        """The source has ended, or is down."""
        scene = self._scenes[source]
        for track in scene.tracks.values():
            self._leave(track, track.passers)
        events = self._complete(source, list(scene.passes))
        del self._scenes[source]
        return events

    def finish(self) -> list[Message]:
        events = [event for source in list(self._scenes) for event in self.stop(source)]
        misses = self._near_misses.results() if self._near_misses else []
        return [*events, *misses]

    def _view(self, frame: Frame, shot: Shot) -> list[Message]:
        scene, view = self._scenes[frame.source], shot.view
        track = scene.tracks[view.track]
        embedding = np.frombuffer(view.embedding, np.float32)
        if view.restored:
            mended = np.frombuffer(view.restored.embeddings, np.float32).reshape(2, -1)
            embedding = self._calibration.restoring.blend(embedding, *mended)
        passer = self._passer_of(track, frame, embedding, view.quality)
        fused = passer.fusion.embedding
        events: list[Message] = []

        probe = Probe(fused, (passer.passing or passer).ages.age or view.age, dates.in_years(frame.clock))
        compared = self._matcher.compare(probe)
        best, own = compared.best(), passer.passing and compared.best(passer.passing.sighting.case)
        if best and best.alerts and (not own or best.strength > own.strength + OVERTAKES):
            own = best
            passer.passing = self._open_pass(scene, best, fused)
            if passer.passing is None:
                blank = self._sighting(frame, passer, shot, best)
                passer.passing = Pass(blank, fused, best.strength, frame.time_s, frame.time_s, passer.ages)
                passer.ages = Steadier()
                events += self._raise(frame.source, passer.passing, shot)
            track.found.add(best.case)

        # The track is only a guess at who is who, so each view has to resemble the case by itself.
        alone = own and self._matcher.compare(probe._replace(embedding=embedding)).best(own.case)
        track.confirmed = bool(alone and alone.strength >= RESEMBLES)
        if track.holds and not (track.confirmed and track.holds is passer.passing):
            track.holds.followed_s = track.holds.sighting.end_s
            clear = view.quality > track.holds.best_quality * 0.6
            if clear or frame.time_s - track.holds.sighting.end_s > GAP_S:  # it is someone else, not a bad view
                track.holds = None
        if own and passer.passing and track.confirmed:
            track.holds = passer.passing
            passer.passing.confirm(frame.time_s, own, fused)
            if not events and passer.passing.show(shot):
                self._save(frame.source, passer.passing)
        elif not passer.passing:
            passer.ages.add(view.quality, view.age)
            if self._near_misses:
                self._keep_as_near_miss(frame, passer, shot)
        return events

    def _passer_of(self, track: _Track, frame: Frame, embedding: Floats, quality: float) -> _Passer:
        """Fuse the view with those of the same person. A track that has slid to another person starts afresh."""
        alike = [self._calibration.strength(passer.fusion.embedding, embedding) for passer in track.passers]
        if alike and max(alike) >= SAME_PERSON:
            passer = track.passers.pop(int(np.argmax(alike)))
            passer.fusion.add(embedding, quality)
        else:
            passer = _Passer(Fusion(embedding, quality), frame.time_s, frame.clock)
            if len(track.passers) == PASSERS_PER_TRACK:
                self._leave(track, [track.passers.pop(0)])
        track.passers.append(passer)
        return passer

    def _open_pass(self, scene: _Scene, match: Match, embedding: Floats) -> Pass | None:
        """The pass that this person is already on, having been out of sight or turned away for a moment."""
        for passing in scene.passes:
            same_case = passing.sighting.case == match.case
            if same_case and self._calibration.strength(passing.embedding, embedding) >= RESEMBLES:
                return passing
        return None

    def _raise(self, source: int, passing: Pass, shot: Shot) -> list[Message]:
        scene, footage = self._scenes[source], self._sources[source].footage
        earlier = sightings.found_before(self._gallery, passing.sighting, footage)
        passing.sighting.id = next((number for number in earlier if number not in scene.ids), None)
        passing.show(shot)
        scene.passes.append(passing)
        if not self._save(source, passing):
            return []
        if footage:
            scene.ids.add(passing.sighting.id)
        return [Alert(msgspec.structs.replace(passing.sighting))]

    def _complete_absent(self, frame: Frame, for_s: float) -> list[Message]:
        passes = self._scenes[frame.source].passes
        return self._complete(frame.source, [p for p in passes if frame.time_s - p.present_s > for_s])

    def _complete(self, source: int, passes: list[Pass]) -> list[Message]:
        scene = self._scenes[source]
        events: list[Message] = []
        for passing in passes:
            scene.passes.remove(passing)
            for track in scene.tracks.values():
                track.passers = [passer for passer in track.passers if passer.passing is not passing]
                if track.holds is passing:
                    track.holds = None
            passing.sighting.end_s = round(max(passing.sighting.end_s, passing.followed_s), 3)
            if self._save(source, passing):
                events.append(Completed(source, passing.sighting))
        return events

    def _save(self, source: int, passing: Pass) -> bool:
        return sightings.save(self._gallery, passing.sighting, passing.evidence, self._sources[source].footage)

    def _sighting(self, frame: Frame, passer: _Passer, shot: Shot, match: Match) -> Sighting:
        source = self._sources[frame.source]
        seen_at = None if passer.clock is None else datetime.fromtimestamp(passer.clock, UTC).astimezone()
        return Sighting(
            case=match.case,
            source=source.label,
            camera=source.name,
            place=source.place,
            seen_at=seen_at.isoformat(timespec="milliseconds") if seen_at else None,
            start_s=round(passer.start_s, 3),
            end_s=round(frame.time_s, 3),
            score=match.score,
            chance=match.chance,
            box=shot.whole_box(),
            photo=match.photo,
            occluded=shot.view.occluded,
        )

    def _keep_as_near_miss(self, frame: Frame, passer: _Passer, shot: Shot) -> None:
        if passer.near_miss is None or shot.quality > passer.best_quality:
            passer.best_quality = shot.quality
            blank = self._sighting(frame, passer, shot, Match("", 0, 0.0, 0.0, 1.0, alerts=False))
            passer.near_miss = NearMiss(blank, Evidence([shot.portrait()]))
        passer.near_miss.sighting.end_s = round(frame.time_s, 3)
        passer.near_miss.sighting.set_age(passer.ages.age)

    def _leave(self, track: _Track, passers: list[_Passer]) -> None:
        if self._near_misses:
            unmatched = [(p.probe(), p.near_miss) for p in passers if p.near_miss and not p.passing]
            self._near_misses.offer(self._matcher, unmatched, track.found)

    def _load(self) -> Matcher:
        rate, gpu = self._settings.false_alert_rate, self._settings.backend == Backend.TENSORRT
        matcher = Matcher.of_gallery(self._gallery, self._calibration, rate, gpu)
        if stale(self._gallery, self._calibration.weights, self._calibration.ageing):  # or it would miss people unsaid
            raise StillyouError(f"{self._gallery.home}: its pack has changed meanwhile. Start this command again.")
        return matcher

    def _follow_gallery(self) -> list[Message]:
        """A pass whose photo is no longer searched for ends, and the person may raise another."""
        if time.monotonic() - self._checked < RELOAD_EVERY_S:
            return []
        self._checked = time.monotonic()
        if (current := revision(self._gallery)) == self._revision:
            return []
        self._revision, self._matcher = current, self._load()
        events = []
        for source, scene in self._scenes.items():
            events += self._complete(source, [p for p in scene.passes if self._withdrawn(p.sighting)])
        return events

    def _withdrawn(self, sighting: Sighting) -> bool:
        """The stored row may still name an earlier photo than the pass does, and have been erased with that."""
        stored = self._gallery.value("SELECT 1 FROM sightings WHERE id = ?", sighting.id)
        return not stored or all(entry.photo != sighting.photo for entry in self._matcher.entries)
