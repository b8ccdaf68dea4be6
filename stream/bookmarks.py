"""Remembers what each finished piece held, until its search is finished too."""

import hashlib
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version

import msgspec

from stillyou.gallery.database import Gallery, now
from stillyou.stream import watchlists
from stillyou.stream.ledger import LOCK_WAIT_S
from stillyou.stream.messages import Message, Settings, Sighted, Source, Stopped


class Bookmarks:
    """If the gallery cannot be written, pieces are only searched again."""

    def __init__(self, gallery: Gallery, settings: Settings) -> None:
        self._gallery = gallery
        self._how = (
            version("stillyou"),
            settings.false_alert_rate,
            settings.min_face_px,
            settings.every_frame,
            settings.recorded,
        )

    def recall(self, number: int, piece: Source, fingerprint: str) -> list[Message]:
        """The piece's messages, if it has been searched in this way, for these very people."""
        content = self._gallery.value("SELECT content FROM pieces WHERE key = ?", f"{self._key(piece)}/{fingerprint}")
        messages = msgspec.msgpack.decode(content, type=list[Sighted | Stopped]) if content else []
        return [msgspec.structs.replace(message, source=number) for message in messages]

    def remember(self, piece: Source, found: Sequence[Sighted], stopped: Stopped) -> None:
        if stopped.error or not stopped.fingerprint:
            return
        gallery, key = self._gallery, f"{self._key(piece)}/{stopped.fingerprint}"
        with suppress(sqlite3.OperationalError), gallery.waiting_at_most(LOCK_WAIT_S), gallery.transaction():
            if all(watchlists.case_of(gallery, each.sighting.photo) for each in found):
                gallery.execute(
                    "REPLACE INTO pieces VALUES (?, ?, ?)", key, now(), msgspec.msgpack.encode([*found, stopped])
                )

    def forget(self, pieces: Iterable[Source]) -> None:
        with (
            suppress(sqlite3.OperationalError),
            self._gallery.waiting_at_most(LOCK_WAIT_S),
            self._gallery.transaction(),
        ):
            for key in map(self._key, pieces):
                self._gallery.execute("DELETE FROM pieces WHERE key BETWEEN ? AND ?", f"{key}/", f"{key}0")

    def _key(self, piece: Source) -> str:
        return hashlib.sha256(repr((piece.footage, piece.start_s, piece.end_s, self._how)).encode()).hexdigest()[:32]
