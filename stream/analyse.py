"""The analyse stage: detects, tracks, picks views, and restores, ages and embeds them, in batches across sources."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stillyou.arrays import Box, Floats
from stillyou.faces import boxes
from stillyou.faces.age import Age
from stillyou.faces.detect import Face, Window, merged, working_scale
from stillyou.faces.examine import Examined
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import Picture, Rect
from stillyou.faces.quality import quality, thumbnail
from stillyou.faces.upright import turns_to_upright
from stillyou.stream.messages import Analysed, Frame, Restored, Source, View
from stillyou.stream.tracker import Tracker
from stillyou.stream.views import Estimate, ViewPicker

MARGIN_PX = 32  # around what moved: it may be only the edge of a face
RECHECK_S = 0.75  # a face that does not move is looked for this often
MIN_MATCHED_PX = 20  # narrower faces are followed but not matched; calibration does not cover them


@dataclass
class _Scene:
    tracker: Tracker
    pickers: dict[int, ViewPicker]


@dataclass
class _Wanted:
    result: Analysed
    picture: Picture
    track: int
    picker: ViewPicker
    face: Face
    quality: float
    look: Floats


class Analyser:
    def __init__(
        self, models: FaceModels, sources: Mapping[int, Source], min_face_px: int, every_face: bool = False
    ) -> None:
        self._every_face = every_face
        self._models, self._sources, self._min_face_px = models, sources, min_face_px
        self._scenes: dict[int, _Scene] = defaultdict(
            lambda: _Scene(Tracker(models.detector.sure), defaultdict(ViewPicker))
        )

    def step(self, batch: Sequence[tuple[Frame, Picture]]) -> list[Analysed]:
        """A batch holds at most one frame of each source."""
        batch = [(frame, self._models.resident(picture)) for frame, picture in batch]
        regions = [self._regions(frame) for frame, _ in batch]
        windows = [self._windows(*item, rects) for item, rects in zip(batch, regions, strict=True)]
        detections = iter(self._models.detector.detect([window for group in windows for window in group]))
        results, wanted = [], []
        for (frame, picture), rects, group in zip(batch, regions, windows, strict=True):
            faces = merged([face for _ in group for face in next(detections)], self._models.detector.certain)
            if self._sources[frame.source].kind == "still" and (
                turns := turns_to_upright(self._models, picture, faces)
            ):
                picture = self._models.resident(picture.turned(turns))
                frame.turns, frame.size = turns, picture.size
                faces = self._models.detector.find(picture, self._min_face_px)
            result, views = self._track(frame, picture, faces, rects)
            results.append(result)
            wanted += views
        self._embed(wanted)
        return results

    def forget(self, source: int) -> None:
        self._scenes.pop(source, None)

    def look_again(self) -> None:
        """Take a new view of every face: someone who stands still may just have been enrolled."""
        for scene in self._scenes.values():
            for picker in scene.pickers.values():
                picker.last_look = None

    def _regions(self, frame: Frame) -> list[Rect]:
        whole = (0, 0, *frame.size)
        if frame.regions is None or self._models.on_gpu:  # there, frames of one shape share a batch and a graph
            return [whole]
        moved = [(x1 - MARGIN_PX, y1 - MARGIN_PX, x2 + MARGIN_PX, y2 + MARGIN_PX) for x1, y1, x2, y2 in frame.regions]
        tracks = self._scenes[frame.source].tracker.tracks.values()
        around = [(boxes.grown(track.expected(frame.time_s), 0.5), frame.time_s - track.seen_s) for track in tracks]
        touched = [rect for rect, unseen_s in around if unseen_s >= RECHECK_S or boxes.intersections(rect, moved).any()]
        regions = [boxes.clipped(rect, frame.size) for rect in joined(moved + touched)]
        # Each window costs at least the smallest input, so many small ones are dearer than the whole.
        least = (128 / working_scale(frame.size, self._min_face_px)) ** 2
        return [whole] if np.maximum(boxes.areas(regions), least).sum() > 0.7 * boxes.areas(whole)[0] else regions

    def _windows(self, frame: Frame, picture: Picture, regions: list[Rect]) -> list[Window]:
        detector = self._models.detector
        if frame.regions is None:
            return detector.survey(picture, self._min_face_px)
        scale = working_scale(frame.size, self._min_face_px)
        return [window for region in regions for window in detector.cover(picture, region, scale)]

    def _track(
        self, frame: Frame, picture: Picture, faces: list[Face], searched: list[Rect]
    ) -> tuple[Analysed, list[_Wanted]]:
        scene = self._scenes[frame.source]
        zones = np.reshape(self._sources[frame.source].ignore, (-1, 4)) * (frame.size * 2)
        watched = [f for f in faces if boxes.intersections(f.box, zones).sum() <= boxes.areas(f.box)[0] / 2]
        found, ended = scene.tracker.update(watched, frame.time_s, searched)
        for track in ended:
            scene.pickers.pop(track, None)

        tracked = {id(face) for face in found.values()}
        everyone: list[tuple[int | None, Box]] = [(None, _box(face.box)) for face in faces if id(face) not in tracked]
        everyone += [(track.id, _box(track.expected(frame.time_s))) for track in scene.tracker.tracks.values()]
        result = Analysed(frame, [], list(found), ended, everyone)

        clear = {n: f for n, f in found.items() if f.score >= self._models.detector.sure and f.width >= MIN_MATCHED_PX}
        chips = self._models.chips([(picture, face) for face in clear.values()])
        wanted = []
        for (track, face), chip in zip(clear.items(), chips, strict=True):
            worth, look = quality(face, chip), thumbnail(chip)
            if self._every_face or scene.pickers[track].wants(frame.time_s, worth, look):
                wanted.append(_Wanted(result, picture, track, scene.pickers[track], face, worth, look))
            elif scene.pickers[track].steady:
                result.steady.append(track)
        return result, wanted

    def _embed(self, wanted: list[_Wanted]) -> None:
        if not wanted:
            return
        faces = self._models.detector.refine([(view.picture, view.face) for view in wanted])
        chips, embeddings = self._models.recognise([(v.picture, face) for v, face in zip(wanted, faces, strict=True)])
        examined = self._models.examiner.examine(chips)
        worths = [
            quality(face, chip, seen.cover.share) for face, chip, seen in zip(faces, chips, examined, strict=True)
        ]
        ages, restored = self._ages(wanted, examined, worths, embeddings), self._models.embed_mended(examined)
        for view, face, worth, embedding, seen, age, other in zip(
            wanted, faces, worths, embeddings, examined, ages, restored, strict=True
        ):
            view.picker.took(view.result.frame.time_s, view.quality, view.look, embedding)
            filled = None if other is None else Restored(seen.whole.tobytes(), other.tobytes())
            covered = round(seen.cover.share, 3)
            view.result.views.append(View(view.track, _box(face.box), worth, embedding.tobytes(), covered, age, filled))

    def _ages(
        self, wanted: list[_Wanted], examined: list[Examined], worths: list[float], embeddings: Floats
    ) -> list[Age | None]:
        """A view that is much like the one last estimated takes that one's age."""
        facts = [(view.result.frame.time_s, worths[n], embeddings[n]) for n, view in enumerate(wanted)]
        ages: dict[int, Age | None] = {
            n: last.age
            for n, view in enumerate(wanted)
            if (last := view.picker.estimate) and last.stands_for(*facts[n]) and not examined[n].cover.hides_age
        }
        due = [n for n in range(len(wanted)) if n not in ages]
        for n, age in zip(due, self._models.examiner.ages([examined[n] for n in due]), strict=True):
            ages[n], wanted[n].picker.estimate = age, Estimate(*facts[n], age) if age else None
        return [ages[n] for n in range(len(wanted))]


def joined(rects: list[Rect]) -> list[Rect]:
    """Rectangles that cover the given ones and do not touch each other."""
    apart: list[Rect] = []
    for rect in rects:
        while touching := [o for o in apart if o[0] < rect[2] and rect[0] < o[2] and o[1] < rect[3] and rect[1] < o[3]]:
            apart = [other for other in apart if other not in touching]
            lefts, tops, rights, bottoms = zip(rect, *touching, strict=True)
            rect = min(lefts), min(tops), max(rights), max(bottoms)
        apart.append(rect)
    return apart


def _box(corners: Floats) -> Box:
    x1, y1, x2, y2 = corners.tolist()
    return x1, y1, x2, y2
