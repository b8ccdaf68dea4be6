"""The outbox. An event is written in the transaction of what it tells, so neither exists without the other."""

import json
from datetime import timedelta
from typing import Any, Literal

import msgspec

from stillyou.gallery import sightings
from stillyou.gallery.database import Gallery, now

Type = Literal["sighting", "decision", "camera_down", "camera_up", "case_expiring", "case_expired"]
HEAD_START = timedelta(days=1)  # of a new receiver: a corrected address loses nothing, and no old alert sounds again


class Event(msgspec.Struct):
    id: int
    type: Type
    at: str
    case: str | None
    detail: dict[str, Any]
    sighting: sightings.Sighting | None  # as it is now; null once it is erased


def emit(gallery: Gallery, type: Type, case: str | None = None, **detail: Any) -> None:
    gallery.execute(
        "INSERT INTO events (at, type, case_ref, sighting_id, detail) VALUES (?, ?, ?, ?, ?)",
        *(now(), type, case, detail.get("sighting"), json.dumps(detail)),
    )


def after(gallery: Gallery, number: int, limit: int = 100) -> list[Event]:
    rows = gallery.execute("SELECT * FROM events WHERE id > ? ORDER BY id LIMIT ?", number, limit).fetchall()
    return [
        Event(number, type, at, case, json.loads(detail), sightings.find(gallery, sighting))
        for number, at, type, case, sighting, detail in rows
    ]


def delivered(gallery: Gallery, receiver: str) -> int:
    """The last event that a receiver took."""
    number = gallery.value("SELECT delivered FROM receivers WHERE name = ?", receiver)
    if number is None:
        number = gallery.value("SELECT id FROM events WHERE at < ? ORDER BY id DESC", now(-HEAD_START)) or 0
        acknowledge(gallery, receiver, number)
    return number


def acknowledge(gallery: Gallery, receiver: str, number: int) -> None:
    gallery.execute("REPLACE INTO receivers VALUES (?, ?)", receiver, number)


def backlog(gallery: Gallery, receiver: str) -> int:
    return gallery.value("SELECT count(*) FROM events WHERE id > ?", delivered(gallery, receiver))
