"""The record stage: fuses each track's views, matches them, and makes one sighting of each pass."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from stillyou.arrays import Floats
from stillyou.engines.backends import Backend
from stillyou.faces.age import Steadier
from stillyou.faces.picture import Picture
from stillyou.gallery import dates
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.fusion import Fusion
from stillyou.gallery.matching import Entry, Match, Matcher, Probe
from stillyou.gallery.sightings import Evidence, Sighting
from stillyou.stream import reels
from stillyou.stream.messages import Analysed, Frame, Message, NearMiss, Settings, Source
from stillyou.stream.near_misses import NearMisses
from stillyou.stream.passes import GAP_S, RESEMBLES, Pass, Shot

SAME_PERSON = 4.0  # the strength of two views of one track
OVERTAKES = 1.5  # how much stronger another case must be to raise a second sighting
PASSERS_PER_TRACK = 8
LONGEST_INTERVAL_S = 30.0  # between the frames of a time-lapse; a longer one is a break in the recording
TELL_EVERY_S = 1.5  # of a camera's pass while it lasts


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


class Recorder:
    def __init__(
        self, calibration: Calibration, enrolled: Sequence[Entry], sources: Mapping[int, Source], settings: Settings
    ) -> None:
        self._sources, self._calibration, self._settings = sources, calibration, settings
        self._near_misses = NearMisses(settings.top) if settings.top else None
        self._scenes: dict[int, _Scene] = defaultdict(_Scene)
        self.follow(enrolled)

    def follow(self, enrolled: Sequence[Entry]) -> list[Message]:
        """A pass whose photo is no longer searched for ends, and the person may raise another."""
        rate, gpu = self._settings.false_alert_rate, self._settings.backend == Backend.TENSORRT
        self._matcher = Matcher.on_best_device(self._calibration, enrolled, rate, gpu)
        photos = {entry.photo for entry in enrolled}
        events = []
        for source, scene in self._scenes.items():
            events += self._complete(source, [p for p in scene.passes if p.sighting.photo not in photos])
        return events

    def step(self, analysed: Analysed, picture: Picture | None) -> list[Message]:
        """`picture` is needed if any track was seen."""
        frame, scene = analysed.frame, self._scenes[analysed.frame.source]
        events = self._complete_absent(frame, LONGEST_INTERVAL_S)
        for view in analysed.views:
            assert picture is not None
            others = [box for track, box in analysed.faces if track != view.track]
            self._view(frame, Shot(picture, view, others))
        followed = {}
        for number in analysed.seen:
            if (track := scene.tracks.get(number)) and track.holds:
                track.holds.present_s = frame.time_s
                if track.confirmed:
                    track.holds.followed_s, followed[number] = frame.time_s, track.holds.reel
        if picture:
            reels.film(followed, analysed, picture)
        for number in analysed.ended:
            if track := scene.tracks.pop(number, None):
                self._leave(track, track.passers)
        return events + self._tell(frame) + self._complete_absent(frame, GAP_S)

    def stop(self, source: int) -> list[Message]:
        """The source has ended, or is down."""
        scene = self._scenes[source]
        for track in scene.tracks.values():
            self._leave(track, track.passers)
        events = self._complete(source, list(scene.passes), cut_off=True)
        del self._scenes[source]
        return [*events, *(self._near_misses.take(source) if self._near_misses else [])]

    def finish(self) -> list[Message]:
        return [event for source in list(self._scenes) for event in self.stop(source)]

    def _view(self, frame: Frame, shot: Shot) -> None:
        scene, view = self._scenes[frame.source], shot.view
        track = scene.tracks[view.track]
        embedding = np.frombuffer(view.embedding, np.float32)
        if view.restored:
            mended = np.frombuffer(view.restored.embeddings, np.float32).reshape(2, -1)
            embedding = self._calibration.restoring.blend(embedding, *mended)
        passer = self._passer_of(track, frame, embedding, view.quality)
        fused = passer.fusion.embedding
        raised = False

        probe = Probe(fused, (passer.passing or passer).ages.age or view.age, dates.in_years(frame.clock))
        compared = self._matcher.compare(probe)
        best, own = compared.best(), passer.passing and compared.best(passer.passing.sighting.case)
        if best and best.alerts and (not own or best.strength > own.strength + OVERTAKES):
            own = best
            passer.passing = self._open_pass(scene, best, fused)
            if passer.passing is None:
                blank = self._sighting(frame, passer, shot, best)
                passer.passing = Pass(blank, fused, best.strength, frame.time_s, frame.time_s, passer.ages)
                passer.ages, raised = Steadier(), True
                passer.passing.show(shot)
                scene.passes.append(passer.passing)
            track.found.add(best.case)

        # The track is only a guess at who is who, so each view has to resemble the case by itself.
        alone = own and self._matcher.compare(probe._replace(embedding=embedding)).best(own.case)
        track.confirmed = bool(alone and alone.strength >= RESEMBLES)
        if track.holds and not (track.confirmed and track.holds is passer.passing):
            track.holds.followed_s = track.holds.sighting.end_s
            track.holds.reel.cut_back()
            clear = view.quality > track.holds.best_quality * 0.6
            if clear or frame.time_s - track.holds.sighting.end_s > GAP_S:  # it is someone else, not a bad view
                track.holds = None
        if own and passer.passing and track.confirmed:
            track.holds = passer.passing
            passer.passing.confirm(frame.time_s, own, fused)
            if not raised and passer.passing.show(shot):
                passer.passing.told_s = None
        elif not passer.passing:
            passer.ages.add(view.quality, view.age)
            if self._near_misses:
                self._keep_as_near_miss(frame, passer, shot)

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

    def _tell(self, frame: Frame) -> list[Message]:
        """A file's passes are of use only once they are over."""
        if self._sources[frame.source].kind != "camera":
            return []
        due = [
            p
            for p in self._scenes[frame.source].passes
            if p.told_s is None or p.sighting.end_s > p.told_s + TELL_EVERY_S
        ]
        for passing in due:
            passing.told_s = frame.time_s
        return [passing.sighted(frame.source, over=False) for passing in due]

    def _complete_absent(self, frame: Frame, for_s: float) -> list[Message]:
        passes = self._scenes[frame.source].passes
        return self._complete(frame.source, [p for p in passes if frame.time_s - p.present_s > for_s])

    def _complete(self, source: int, passes: list[Pass], cut_off: bool = False) -> list[Message]:
        scene = self._scenes[source]
        events: list[Message] = []
        for passing in passes:
            scene.passes.remove(passing)
            for track in scene.tracks.values():
                track.passers = [passer for passer in track.passers if passer.passing is not passing]
                if track.holds is passing:
                    track.holds = None
            passing.sighting.end_s = round(max(passing.sighting.end_s, passing.followed_s), 3)
            events.append(passing.sighted(source, over=True, cut_off=cut_off))
        return events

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
            passer.near_miss = NearMiss(frame.source, 0.0, blank, Evidence([shot.portrait()]))
        passer.near_miss.sighting.end_s = round(frame.time_s, 3)
        passer.near_miss.sighting.set_age(passer.ages.age)

    def _leave(self, track: _Track, passers: list[_Passer]) -> None:
        if self._near_misses:
            unmatched = [(p.probe(), p.near_miss) for p in passers if p.near_miss and not p.passing]
            self._near_misses.offer(self._matcher, unmatched, track.found)
