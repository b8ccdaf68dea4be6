"""Stored sightings and their evidence."""

import json

import msgspec

from stillyou.faces.age import Age
from stillyou.gallery.database import Gallery
from stillyou.text import age_range

_COLUMNS = (
    *("source", "camera", "place", "seen_at", "start_s", "end_s", "score", "chance", "box"),
    *("age", "age_low", "age_high", "occluded"),
)
# A second search of a file may know less than the first: it may lack --recorded, or be stopped early.
_KEPT = {"seen_at": "coalesce(?, seen_at)", "end_s": "max(?, end_s)"}
_UPDATES = ", ".join(f"{column} = {_KEPT.get(column, '?')}" for column in _COLUMNS)


class Sighting(msgspec.Struct, kw_only=True):
    """One pass of a person before a camera. Its fields are the keys of `--json`."""

    id: int | None = None
    case: str
    source: str
    camera: str | None = None
    place: str | None = None
    seen_at: str | None
    start_s: float
    end_s: float
    score: float  # cosine of the fused views and the photo
    chance: float  # that one stranger matches this photo as strongly
    box: tuple[int, int, int, int]
    photo: int
    age: float | None = None  # estimated; None if every view was too covered
    age_low: float | None = None
    age_high: float | None = None
    occluded: float | None = None  # in the best view

    @property
    def age_text(self) -> str | None:
        if self.age is None or self.age_low is None or self.age_high is None:
            return None
        return age_range(self.age, self.age_low, self.age_high)

    def set_age(self, age: Age | None) -> None:
        if age:
            self.age, self.age_low, self.age_high = age.years, age.low, age.high


class Evidence(msgspec.Struct):
    """JPEG pictures in which other faces are blurred."""

    faces: list[bytes]
    scene: bytes | None = None
    restored: bytes | None = None  # the best view's face, if it was covered; marked as generated


def save(gallery: Gallery, sighting: Sighting, evidence: Evidence | None, footage: str | None) -> bool:
    """Store a sighting and give it its id, or update it. False if its photo was erased in the meantime."""
    values = [json.dumps(sighting.box) if column == "box" else getattr(sighting, column) for column in _COLUMNS]
    with gallery.transaction():
        case_id = gallery.value("SELECT case_id FROM photos WHERE id = ?", sighting.photo)
        if case_id is None:
            return False
        if sighting.id is None:
            sighting.id = gallery.execute(
                f"INSERT INTO sightings (case_id, photo_id, footage, {', '.join(_COLUMNS)}) "
                f"VALUES (?, ?, ?{', ?' * len(_COLUMNS)})",
                *(case_id, sighting.photo, footage, *values),
            ).lastrowid
            gallery.audit("sighting", sighting.case, sighting=sighting.id)
        elif not gallery.execute(
            f"UPDATE sightings SET photo_id = ?, {_UPDATES} WHERE id = ?",
            *(sighting.photo, *values, sighting.id),
        ).rowcount:
            return False
        if evidence:
            gallery.execute("DELETE FROM evidence WHERE sighting_id = ?", sighting.id)
            pictures = [("scene", evidence.scene), ("restored", evidence.restored)]
            pictures += [("face", face) for face in evidence.faces]
            for kind, content in (picture for picture in pictures if picture[1]):
                gallery.execute(
                    "INSERT INTO evidence (sighting_id, kind, content) VALUES (?, ?, ?)", sighting.id, kind, content
                )
    return True


def found_before(gallery: Gallery, sighting: Sighting, footage: str | None) -> list[int]:
    """The stored sightings of this case at this time in this file."""
    rows = gallery.execute(
        "SELECT sightings.id FROM sightings JOIN cases ON cases.id = case_id "
        "WHERE ref = ? AND footage = ? AND start_s <= ? AND end_s >= ? ORDER BY sightings.id",
        *(sighting.case, footage, sighting.end_s, sighting.start_s),
    )
    return [row[0] for row in rows]


def of_case(gallery: Gallery, ref: str) -> list[Sighting]:
    rows = gallery.execute(
        f'SELECT sightings.id, ref AS "case", photo_id AS photo, {", ".join(_COLUMNS)} '
        "FROM sightings JOIN cases ON cases.id = case_id WHERE ref = ? ORDER BY sightings.id",
        ref,
    )
    return [msgspec.convert({**row, "box": json.loads(row["box"])}, Sighting) for row in rows]


def evidence_of(gallery: Gallery, sighting: Sighting) -> Evidence:
    rows = gallery.execute("SELECT kind, content FROM evidence WHERE sighting_id = ? ORDER BY id", sighting.id)
    pictures = rows.fetchall()
    return Evidence(
        faces=[content for kind, content in pictures if kind == "face"],
        scene=next((content for kind, content in pictures if kind == "scene"), None),
        restored=next((content for kind, content in pictures if kind == "restored"), None),
    )
