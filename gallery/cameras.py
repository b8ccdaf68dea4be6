"""How the cameras are doing: written by `watch`, and read by the desk, which may be another process."""

import time
import zlib
from typing import Literal

import msgspec

from stillyou.gallery.database import Gallery

STALE_S = 15  # nobody watches a camera that has not been heard of for this long
PREVIEW_KEPT_S = 20  # since it was last asked for. A preview that nobody asks for is never stored


class Status(msgspec.Struct, kw_only=True):
    name: str
    place: str | None
    source: str  # without its password
    state: Literal["connecting", "up", "down", "stopped"] = "connecting"
    since: str
    size: tuple[int, int] | None = None
    fps: float = 0.0  # received
    looks_per_s: float = 0.0  # analysed; a still scene needs one
    frames: int = 0
    dropped: int = 0  # for want of time
    damaged: int = 0  # by lost packets
    last_error: str | None = None
    last_error_at: str | None = None
    face_px: int | None = None  # the width that a quarter of the recent faces reach
    hint: str | None = None


def report(gallery: Gallery, status: Status, preview: bytes | None) -> None:
    gallery.execute(
        "INSERT INTO cameras (name, status, updated) VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
        "SET status = excluded.status, updated = excluded.updated, preview = iif(preview_asked > ?, ?, NULL)",
        *(status.name, msgspec.json.encode(status).decode(), time.time(), time.time() - PREVIEW_KEPT_S, preview),
    )


def forget_unwatched(gallery: Gallery) -> None:
    gallery.execute("DELETE FROM cameras WHERE updated < ?", time.time() - STALE_S)


def statuses(gallery: Gallery) -> list[Status]:
    found = []
    for text, updated in gallery.execute("SELECT status, updated FROM cameras ORDER BY name").fetchall():
        found.append(status := msgspec.json.decode(text, type=Status))
        if updated < time.time() - STALE_S:
            status.state = "stopped"
        if status.state != "up":
            status.fps = status.looks_per_s = 0.0
    return found


def ask_for_previews(gallery: Gallery) -> None:
    """They come with the next reports."""
    if gallery.value("SELECT 1 FROM cameras WHERE preview_asked < ?", time.time() - PREVIEW_KEPT_S / 2):
        gallery.execute("UPDATE cameras SET preview_asked = ?", time.time())


def preview(gallery: Gallery, name: str) -> bytes | None:
    return gallery.value("SELECT preview FROM cameras WHERE name = ? AND updated > ?", name, time.time() - STALE_S)


def preview_marks(gallery: Gallery) -> dict[str, int]:
    """For each camera that has a preview, a number that changes with it."""
    rows = gallery.execute("SELECT name, preview FROM cameras WHERE updated > ?", time.time() - STALE_S)
    return {name: zlib.crc32(jpeg) for name, jpeg in rows if jpeg}
