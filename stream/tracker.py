"""Follows faces from frame to frame by their boxes. Who they are is not its business."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stillyou.arrays import Floats
from stillyou.faces import boxes
from stillyou.faces.detect import Face
from stillyou.faces.picture import Rect

LOST_AFTER_S = 1.0
MAX_PREDICTION_S = 0.5
MAX_JUMP = 1.5  # from where a track was expected, in face sizes


@dataclass
class Track:
    id: int
    box: Floats
    seen_s: float
    velocity: Floats = field(default_factory=lambda: np.zeros(2))  # px/s

    def expected(self, time_s: float) -> Floats:
        return self.box + np.tile(self.velocity, 2) * min(time_s - self.seen_s, MAX_PREDICTION_S)

    def move_to(self, box: Floats, time_s: float) -> None:
        if time_s > self.seen_s:
            measured = (box - self.box).reshape(2, 2).mean(0) / (time_s - self.seen_s)
            self.velocity = 0.3 * self.velocity + 0.7 * measured
        self.box, self.seen_s = box, time_s


class Tracker:
    def __init__(self, sure: float) -> None:
        """A face scoring under `sure` continues a track but starts none, as in ByteTrack."""
        self.tracks: dict[int, Track] = {}
        self._sure = sure
        self._ids = itertools.count()

    def update(
        self, faces: Sequence[Face], time_s: float, searched: Sequence[Rect]
    ) -> tuple[dict[int, Face], list[int]]:
        """The face of each track that was found, and the tracks that ended.

        A track outside the `searched` regions is not missing: nothing has moved there.
        """
        found: dict[int, Face] = {}
        taken = set()
        tracks = list(self.tracks.values())
        if tracks and faces:
            costs = _costs(np.array([track.expected(time_s) for track in tracks]), np.array([f.box for f in faces]))
            ranks = costs + [MAX_JUMP * (face.score < self._sure) for face in faces]
            for row, column in sorted(np.argwhere(costs <= MAX_JUMP).tolist(), key=lambda pair: ranks[tuple(pair)]):
                if tracks[row].id not in found and column not in taken:
                    tracks[row].move_to(faces[column].box, time_s)
                    found[tracks[row].id] = faces[column]
                    taken.add(column)
        ended = [
            track.id
            for track in tracks
            if time_s - track.seen_s > LOST_AFTER_S and boxes.intersections(track.box, searched).any()
        ]
        for number in ended:
            del self.tracks[number]
        for column, face in enumerate(faces):
            if column not in taken and face.score >= self._sure:
                track = Track(next(self._ids), face.box, time_s)
                self.tracks[track.id], found[track.id] = track, face
        return found, ended


def _costs(expected: Floats, actual: Floats) -> Floats:
    """Distance in face sizes plus change of size. Overlap would not do: between two looks, a walker's face moves
    further than its own width."""
    centres = [(corners[:, :2] + corners[:, 2:]) / 2 for corners in (expected, actual)]
    sizes = [np.sqrt(boxes.areas(corners)) for corners in (expected, actual)]
    distances = np.linalg.norm(centres[0][:, None] - centres[1], axis=-1) / sizes[0][:, None]
    return distances + 2 * abs(np.log(sizes[0][:, None] / sizes[1]))
