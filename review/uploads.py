"""Uploaded recordings, searched one after the other. Their names may hold a person's, and stay in memory."""

import fcntl
import itertools
import re
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

import msgspec

from stillyou.errors import StillyouError, UsageError
from stillyou.gallery.database import Gallery, now, trouble
from stillyou.gallery.housekeeping import UPLOAD_PREFIX

MAX_WAITING = 8
LISTED = 50
SPARE_BYTES = 500_000_000  # the gallery must not be starved of room by an upload


class Search(msgspec.Struct):
    id: int
    name: str
    by: str
    at: str
    state: Literal["waiting", "searching", "done", "incomplete", "cancelled"] = "waiting"
    share: float = 0.0  # that has been searched, from 0 to 1
    sightings: list[int] = []
    problems: list[str] = []  # what was not searched, and why


@dataclass
class Upload:
    search: Search
    file: IO[bytes]  # deleted when it is closed
    recorded: float | None
    sha256: str = ""
    cancelled: threading.Event = field(default_factory=threading.Event)


Searcher = Callable[[Gallery, Upload], None]  # fills in the upload's `search` as it goes


class Uploads:
    def __init__(self, home: Path, searcher: Searcher) -> None:
        self._home, self._searcher = home, searcher
        self._uploads: dict[int, Upload] = {}
        self._numbers, self._worker = itertools.count(1), ThreadPoolExecutor(1)

    def searches(self) -> list[Search]:
        return [upload.search for upload in reversed(list(self._uploads.values()))]

    def listed(self, gallery: Gallery) -> list[Search]:
        """A search whose sightings have all been erased is forgotten with them."""
        for search in self.searches():
            stored = (gallery.value("SELECT 1 FROM sightings WHERE id = ?", number) for number in search.sightings)
            if search.sightings and search.state != "searching" and not any(stored):
                self._uploads.pop(search.id, None)
        return self.searches()

    def begin(self, name: str, by: str, recorded: float | None, size: int) -> Upload:
        """Write to its file, then `submit` it or close that."""
        if sum(search.state == "waiting" for search in self.searches()) >= MAX_WAITING:
            raise UsageError(f"{MAX_WAITING} recordings are waiting already. Try again when one is done.")
        self.check_room(size)
        suffix = re.search(r"(\.[a-z0-9]{1,5})?$", name.lower())
        assert suffix
        file = tempfile.NamedTemporaryFile(dir=self._home, prefix=UPLOAD_PREFIX, suffix=suffix[0])  # noqa: SIM115
        fcntl.flock(file, fcntl.LOCK_EX)  # or housekeeping takes it for left behind
        return Upload(Search(next(self._numbers), name, by, now()), file, recorded)

    def check_room(self, size: int) -> None:
        if (free := shutil.disk_usage(self._home).free - SPARE_BYTES) < size:
            raise UsageError(f"there is room for only {max(free, 0) / 1e9:.1f} GB. Cut the recording, or make room.")

    def submit(self, upload: Upload) -> None:
        self._uploads[upload.search.id] = upload
        for search in self.searches()[LISTED:]:
            if search.state not in ("waiting", "searching"):
                self._uploads.pop(search.id, None)
        self._worker.submit(self._search, upload)

    def cancel(self, number: int) -> Search | None:
        if (upload := self._uploads.get(number)) is None:
            return None
        upload.cancelled.set()
        if upload.search.state == "waiting":
            upload.file.close()
            upload.search.state = "cancelled"
        return upload.search

    def close(self) -> None:
        for search in self.searches():
            self.cancel(search.id)
        self._worker.shutdown()

    def _search(self, upload: Upload) -> None:
        search = upload.search
        try:
            if not upload.cancelled.is_set():
                search.state = "searching"
                with Gallery(self._home, search.by) as gallery:
                    self._searcher(gallery, upload)
        except Exception as error:  # noqa: BLE001 - a search that broke must not read as one that found nobody
            cause = f"{trouble(error)}." if isinstance(error, sqlite3.Error) else str(error)
            search.problems.append(
                cause if isinstance(error, StillyouError | sqlite3.Error) else f"it failed: {error!r}."
            )
        upload.file.close()
        cancelled = upload.cancelled.is_set() and search.share < 1
        search.state = "cancelled" if cancelled else "incomplete" if search.problems else "done"
