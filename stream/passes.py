"""One pass of an enrolled person before a camera, from the alert to their leaving."""

from dataclasses import dataclass, field

from stillyou.arrays import Box, Floats
from stillyou.faces import photos, redact
from stillyou.faces.picture import Picture
from stillyou.gallery.matching import Match
from stillyou.gallery.sightings import Evidence, Sighting

GAP_S = 3.0  # out of sight for longer, a person's return is another pass
FACES_KEPT = 3


@dataclass(frozen=True)
class Shot:
    """A view with its frame. The picture is only valid during the step that made it."""

    picture: Picture
    box: Box
    others: list[Box]
    quality: float

    def portrait(self) -> bytes:
        return photos.encode(redact.portrait(self.picture, self.box, self.others))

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
    best_quality: float = 0.0
    scene: bytes | None = None
    faces: list[tuple[float, bytes]] = field(default_factory=list)

    @property
    def evidence(self) -> Evidence:
        return Evidence([jpeg for _, jpeg in self.faces], self.scene)

    def confirm(self, time_s: float, match: Match, embedding: Floats) -> None:
        self.present_s = self.followed_s = time_s
        self.sighting.end_s = round(time_s, 3)
        if match.strength > self.strength:
            self.strength, self.embedding = match.strength, embedding
            self.sighting.score, self.sighting.chance, self.sighting.photo = match.score, match.chance, match.photo

    def show(self, shot: Shot) -> bool:
        """Keep pictures of the shot if it is among the best. Whether the scene changed."""
        if len(self.faces) < FACES_KEPT or shot.quality > self.faces[-1][0] * 1.1:
            self.faces = sorted([*self.faces, (shot.quality, shot.portrait())], reverse=True)[:FACES_KEPT]
        if shot.quality <= self.best_quality * 1.1:
            return False
        self.best_quality = shot.quality
        self.sighting.box = shot.whole_box()
        self.scene = photos.encode(redact.scene(shot.picture, shot.box, shot.others))
        return True
