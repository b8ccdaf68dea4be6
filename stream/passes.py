"""One pass of an enrolled person before a camera, from the alert to their leaving."""

from dataclasses import dataclass, field

import numpy as np

from stillyou.arrays import Box, Floats
from stillyou.faces import boxes, marks, photos, redact
from stillyou.faces.age import Steadier
from stillyou.faces.align import CHIP_PX
from stillyou.faces.picture import Picture
from stillyou.gallery.matching import Match
from stillyou.gallery.sightings import Evidence, Sighting
from stillyou.stream.messages import View

GAP_S = 3.0  # out of sight for longer, a person's return is another pass
FACES_KEPT = 3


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

    @property
    def evidence(self) -> Evidence:
        return Evidence([jpeg for _, jpeg in self.faces], self.scene, self.restored)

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
