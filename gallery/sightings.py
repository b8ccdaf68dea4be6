"""Stored sightings and their evidence."""

import json
import sqlite3
from typing import Literal

import msgspec

from stillyou.faces.age import Age
from stillyou.gallery.clips import Moment
from stillyou.gallery.database import MAX_ID, Gallery, now
from stillyou.text import age_range

State = Literal["new", "awaiting", "unsure", "disputed", "confirmed", "rejected", "grouped"]
WAITING: tuple[State, ...] = ("new", "awaiting", "unsure", "disputed")  # for a reviewer
Shelf = State | Literal["waiting"]

_COLUMNS = (
    *("source", "camera", "place", "seen_at", "start_s", "end_s", "score", "chance", "box"),
    *("age", "age_low", "age_high", "occluded"),
)
# A second search of a file may know less than the first: it may lack --recorded, or be stopped early.
_KEPT = {"seen_at": "coalesce(?, seen_at)", "end_s": "max(?, end_s)"}
_UPDATES = ", ".join(f"{column} = {_KEPT.get(column, '?')}" for column in _COLUMNS)
_SELECT = f"""SELECT sightings.id, ref AS "case", photo_id AS photo, state, grouped_under, {", ".join(_COLUMNS)}
    FROM sightings JOIN cases ON cases.id = case_id"""
_MOMENT = "julianday(coalesce(seen_at, stored_at))"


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
    state: State = "new"
    grouped_under: int | None = None  # the rejected sighting of this look-alike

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
    clip: list[Moment] = []


def insert(gallery: Gallery, sighting: Sighting, footage: str | None) -> int:
    number = gallery.execute(
        f"INSERT INTO sightings (case_id, photo_id, footage, stored_at, state, grouped_under, {', '.join(_COLUMNS)}) "
        f"SELECT case_id, id, ?, ?, ?, ?{', ?' * len(_COLUMNS)} FROM photos WHERE id = ?",
        *(footage, now(), sighting.state, sighting.grouped_under, *_values(sighting), sighting.photo),
    ).lastrowid
    assert number is not None
    gallery.audit("sighting", sighting.case, sighting=number)
    return number


def update(gallery: Gallery, sighting: Sighting) -> None:
    """What was seen. What reviewers have made of it stays."""
    gallery.execute(
        f"UPDATE sightings SET photo_id = ?, {_UPDATES} WHERE id = ?", sighting.photo, *_values(sighting), sighting.id
    )


def set_evidence(gallery: Gallery, number: int, evidence: Evidence, embedding: bytes, weights: str) -> None:
    gallery.execute("DELETE FROM evidence WHERE sighting_id = ?", number)
    parts = [("scene", evidence.scene), ("restored", evidence.restored), *(("face", face) for face in evidence.faces)]
    parts += [("clip", msgspec.msgpack.encode(evidence.clip) if evidence.clip else None), ("embedding", embedding)]
    for kind, content in (part for part in parts if part[1]):
        gallery.execute(
            "INSERT INTO evidence (sighting_id, kind, weights, content) VALUES (?, ?, ?, ?)",
            *(number, kind, weights if kind == "embedding" else None, content),
        )


def found_before(gallery: Gallery, sighting: Sighting, footage: str | None) -> list[int]:
    """The stored sightings of this case at this time in this file."""
    rows = gallery.execute(
        "SELECT sightings.id FROM sightings JOIN cases ON cases.id = case_id "
        "WHERE ref = ? AND footage = ? AND start_s <= ? AND end_s >= ? ORDER BY sightings.id",
        *(sighting.case, footage, sighting.end_s, sighting.start_s),
    )
    return [row[0] for row in rows]


def find(gallery: Gallery, number: int | None) -> Sighting | None:
    row = gallery.execute(f"{_SELECT} WHERE sightings.id = ?", number).fetchone()
    return row and _read(row)


def of_case(gallery: Gallery, ref: str) -> list[Sighting]:
    return list(map(_read, gallery.execute(f"{_SELECT} WHERE ref = ? ORDER BY sightings.id", ref)))


def on_shelf(gallery: Gallery, shelf: Shelf, before: int | None, limit: int) -> list[Sighting]:
    """The newest first."""
    rows = gallery.execute(
        f"{_SELECT} WHERE sightings.id IN (SELECT id FROM {_shelved(shelf)} AND id < ? ORDER BY id DESC LIMIT ?) "
        "ORDER BY sightings.id DESC",
        *(before or MAX_ID, limit),
    )
    return list(map(_read, rows))


def count(gallery: Gallery, shelf: Shelf, at_most: int = MAX_ID) -> int:
    return gallery.value(f"SELECT count(*) FROM (SELECT 1 FROM {_shelved(shelf)} LIMIT ?)", at_most)


def timeline(gallery: Gallery, case_id: int, before: int | None, limit: int) -> list[Sighting]:
    """The latest first, from the sighting `before` on. One of unknown time stands where it was found."""
    moment = gallery.value(f"SELECT {_MOMENT} FROM sightings WHERE id = ?", before) or MAX_ID
    rows = gallery.execute(
        f"{_SELECT} WHERE case_id = ? AND {_MOMENT} <= ? AND ({_MOMENT}, sightings.id) < (?, ?) "
        f"ORDER BY {_MOMENT} DESC, sightings.id DESC LIMIT ?",
        *(case_id, moment, moment, before or MAX_ID, limit),
    )
    return list(map(_read, rows))


def grouped_under(gallery: Gallery, number: int, limit: int) -> list[Sighting]:
    rows = gallery.execute(f"{_SELECT} WHERE grouped_under = ? ORDER BY sightings.id DESC LIMIT ?", number, limit)
    return list(map(_read, rows))


def sizes_of_evidence(gallery: Gallery, number: int) -> dict[str, list[int]]:
    sizes: dict[str, list[int]] = {kind: [] for kind in ("face", "scene", "restored", "clip")}
    for kind, size in gallery.execute("SELECT kind, length(content) FROM evidence WHERE sighting_id = ?", number):
        sizes.get(kind, []).append(size)
    return sizes


def evidence_of(gallery: Gallery, sighting: Sighting) -> Evidence:
    rows = gallery.execute("SELECT kind, content FROM evidence WHERE sighting_id = ? ORDER BY id", sighting.id)
    parts = [(kind, content) for kind, content in rows]
    single = dict(parts)
    clip = msgspec.msgpack.decode(single["clip"], type=list[Moment]) if "clip" in single else []
    faces = [content for kind, content in parts if kind == "face"]
    return Evidence(faces, single.get("scene"), single.get("restored"), clip)


def _shelved(shelf: Shelf) -> str:
    """A partial index is used only for its own words, so the states stand in the text."""
    if shelf == "waiting":
        return f"sightings INDEXED BY sightings_waiting WHERE state IN {WAITING}"
    return f"sightings INDEXED BY sightings_by_state WHERE state = '{msgspec.convert(shelf, State)}'"


def _values(sighting: Sighting) -> list[object]:
    return [json.dumps(sighting.box) if column == "box" else getattr(sighting, column) for column in _COLUMNS]


def _read(row: sqlite3.Row) -> Sighting:
    return msgspec.convert({**row, "box": json.loads(row["box"])}, Sighting)
