"""One pass of an enrolled person before a camera, from the alert to their leaving."""

import uuid
from dataclasses import dataclass, field

import msgspec
import numpy as np

from stillyou.arrays import Box, Floats
from stillyou.faces import boxes, marks, photos, redact
from stillyou.faces.age import Steadier
from stillyou.faces.align import CHIP_PX
from stillyou.faces.picture import Picture
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.matching import Match
from stillyou.gallery.sightings import Evidence, Sighting
from stillyou.stream.messages import Sighted, View
from stillyou.stream.reels import Reel

GAP_S = 3.0  # out of sight for longer, a person's return is another pass
FACES_KEPT = 3
# Strengths count standard deviations above the strangers who look most like the face.
RESEMBLES = 2.5  # a single view and the case that the fused views match; or two parts of one pass


@dataclass(frozen=True)
class Shot:
    """A view with its frame. The picture is only valid during the step that made it."""

    picture: Picture
    view: View
    others: list[Box]

    @property
    def box(self) -> Box:
        return self.view.box

    @property
    def quality(self) -> float:
        return self.view.quality

    def portrait(self) -> bytes:
        return photos.encode(redact.portrait(self.picture, self.box, self.others))

    def restored(self) -> bytes | None:
        """None too where a neighbour's face may be in the chip, which cannot be blurred there."""
        if not self.view.restored or boxes.intersections(boxes.square_around(self.box, 1.4), self.others).any():
            return None
        chip = np.frombuffer(self.view.restored.chip, np.uint8).reshape(CHIP_PX, CHIP_PX, 3)
        return photos.encode(marks.as_generated(chip))

    def whole_box(self) -> tuple[int, int, int, int]:
        x1, y1, x2, y2 = (
            min(max(round(v), 0), limit) for v, limit in zip(self.box, self.picture.size * 2, strict=True)
        )
        return x1, y1, x2, y2


@dataclass(eq=False)
class Pass:
    sighting: Sighting
    embedding: Floats  # of the person, to tell them from a look-alike beside them
    strength: float
    present_s: float  # the last time that they may have been in view
    followed_s: float  # the last time that their track was, unless a later view says it had slid
    ages: Steadier = field(default_factory=Steadier)
    best_quality: float = 0.0
    scene: bytes | None = None
    restored: bytes | None = None
    faces: list[tuple[float, bytes]] = field(default_factory=list)
    reel: Reel = field(default_factory=Reel)
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    told_s: float | None = None  # when it was last sent on; None if that is due at once

    def sighted(self, source: int, *, over: bool, cut_off: bool = False) -> Sighted:
        evidence = Evidence([jpeg for _, jpeg in self.faces], self.scene, self.restored, self.reel.clip(over))
        facts = self.embedding.astype("<f4").tobytes(), self.strength, self.best_quality
        return Sighted(source, self.key, msgspec.structs.replace(self.sighting), evidence, *facts, over, cut_off)

    def confirm(self, time_s: float, match: Match, embedding: Floats) -> None:
        self.present_s = self.followed_s = time_s
        self.sighting.end_s = round(time_s, 3)
        if match.strength > self.strength:
            self.strength, self.embedding = match.strength, embedding
            self.sighting.score, self.sighting.chance, self.sighting.photo = match.score, match.chance, match.photo

    def show(self, shot: Shot) -> bool:
        """Keep the shot's age and pictures if it is among the best. Whether the scene changed."""
        self.ages.add(shot.quality, shot.view.age)
        self.sighting.set_age(self.ages.age)
        if len(self.faces) < FACES_KEPT or shot.quality > self.faces[-1][0] * 1.1:
            self.faces = sorted([*self.faces, (shot.quality, shot.portrait())], reverse=True)[:FACES_KEPT]
        if shot.quality <= self.best_quality * 1.1:
            return False
        self.best_quality = shot.quality
        self.sighting.box, self.sighting.occluded, self.restored = shot.whole_box(), shot.view.occluded, shot.restored()
        self.scene = photos.encode(redact.scene(shot.picture, shot.box, shot.others))
        return True


def same_person(calibration: Calibration, first: Sighted, second: Sighted) -> bool:
    embeddings = (np.frombuffer(part.embedding, "<f4") for part in (first, second))
    return first.sighting.case == second.sighting.case and calibration.strength(*embeddings) >= RESEMBLES


def joined(earlier: Sighted, later: Sighted) -> Sighted:
    """Two parts of one pass, from both sides of a cut or of a restart."""
    stronger = max(earlier, later, key=lambda part: part.strength)
    clearer = max(earlier, later, key=lambda part: part.quality)
    sighting = msgspec.structs.replace(
        clearer.sighting,
        seen_at=earlier.sighting.seen_at,
        start_s=earlier.sighting.start_s,
        end_s=max(earlier.sighting.end_s, later.sighting.end_s),
        **{key: getattr(stronger.sighting, key) for key in ("score", "chance", "photo")},
    )
    evidence = msgspec.structs.replace(clearer.evidence, clip=max(earlier.evidence.clip, later.evidence.clip, key=len))
    facts = stronger.embedding, stronger.strength, clearer.quality
    return Sighted(later.source, later.key, sighting, evidence, *facts, later.over, later.cut_off)
