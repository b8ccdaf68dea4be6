"""What time does to a gallery: notices of expiry, and the erasure of what has been kept long enough."""

import fcntl
from contextlib import suppress
from datetime import timedelta
from typing import Annotated

import msgspec

from stillyou.gallery import cases, dates, events
from stillyou.gallery.database import Gallery, now
from stillyou.gallery.sightings import WAITING

Days = Annotated[float, msgspec.Meta(ge=0, le=36_500)]
UPLOAD_PREFIX = "upload-"
BATCH = 200  # sightings to a transaction, so that alerts get their turn
PIECES_KEPT = timedelta(days=30)


class Retention(msgspec.Struct):
    """None keeps a thing until its case is closed."""

    rejected_days: Days = 30
    undecided_days: Days | None = None
    confirmed_days: Days | None = None
    expired_case_days: Days | None = None


def tidy(gallery: Gallery, retention: Retention | None) -> None:
    """Without a `retention`, nothing is erased."""
    sweep_uploads(gallery)
    _announce_expiry(gallery)
    gallery.execute("DELETE FROM pieces WHERE at < ?", now(-PIECES_KEPT))
    if retention:
        periods: dict[str, float | None] = dict.fromkeys(WAITING, retention.undecided_days)
        periods |= dict.fromkeys(("grouped", "rejected"), retention.rejected_days)
        for state, days in (periods | {"confirmed": retention.confirmed_days}).items():
            while days is not None and _erase(gallery, state, timedelta(days)):
                pass
        if retention.expired_case_days is not None:
            _close_expired(gallery, timedelta(retention.expired_case_days))
    if gallery.setting("scrub"):
        with gallery.waiting_at_most(1):  # it holds off writers while it waits for readers
            gallery.scrub()


def sweep_uploads(gallery: Gallery) -> None:
    """Those of a desk that was killed. A live one locks its own before it writes to them."""
    for path in gallery.home.glob(f"{UPLOAD_PREFIX}*"):
        with suppress(OSError), path.open("rb") as file:
            if path.stat().st_size:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()


def _announce_expiry(gallery: Gallery) -> None:
    """Once for each expiry date, so an extended case gives notice again."""
    today = dates.today()
    due = """SELECT ref, expires, iif(expires < ?, 'case_expired', 'case_expiring') AS news FROM cases
        WHERE closed_at IS NULL AND expires <= ? AND NOT EXISTS (SELECT 1 FROM events
            WHERE case_ref = ref AND type = news AND detail LIKE '%"' || expires || '"%')"""
    with gallery.transaction():
        for ref, expires, news in gallery.execute(due, str(today), str(today + cases.NOTICE)).fetchall():
            events.emit(gallery, news, ref, expires=expires)
            if news == "case_expired":
                gallery.audit("expire", ref)


def _erase(gallery: Gallery, state: str, age: timedelta) -> int:
    """A rejection stays as long as passes are grouped under it."""
    with gallery.transaction():
        rows = gallery.execute(
            "SELECT sightings.id, ref FROM sightings JOIN cases ON cases.id = case_id "
            "WHERE state = ? AND coalesce(decided_at, stored_at) < ? "
            "AND NOT EXISTS (SELECT 1 FROM sightings AS later WHERE later.grouped_under = sightings.id) LIMIT ?",
            *(state, now(-age), BATCH),
        ).fetchall()
        for number, ref in rows:
            gallery.execute("DELETE FROM sightings WHERE id = ?", number)
            gallery.audit("retention", ref, sighting=number, state=state)
        if rows:
            gallery.execute("INSERT OR IGNORE INTO settings VALUES ('scrub', 'log')")
    return len(rows)


def _close_expired(gallery: Gallery, age: timedelta) -> None:
    due = "SELECT ref FROM cases WHERE closed_at IS NULL AND expires < ?"
    while True:
        with gallery.transaction():
            if (ref := gallery.value(due, str(dates.today() - age))) is None:
                return
            cases.close(gallery, cases.get(gallery, ref))
