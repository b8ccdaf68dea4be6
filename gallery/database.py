"""The gallery's SQLite file: opening it, transactions, settings, and appending to the audit log."""

import getpass
import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from importlib import resources
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from stillyou.errors import StillyouError

FILE, LOCK = "gallery.db", "gallery.lock"
# Script n takes a gallery from version n to n + 1. A released script never changes.
MIGRATIONS = ("schema.sql", "2-age-range.sql", "3-age-groups.sql", "4-desk.sql")
BUSY_TIMEOUT_S = 20
MAX_ID = 2**62
SMALL_ROWS = ("cases", "templates", "sightings", "decisions")  # with personal data, and without padding


def now(plus: timedelta = timedelta()) -> str:
    return (datetime.now(UTC) + plus).isoformat(timespec="seconds")


def link(before: str, *row: object) -> str:
    """The hash of an audit row: of the hash before it, and its id, at, actor, action, case_ref and detail."""
    return hashlib.sha256(json.dumps([before, *row], default=repr).encode()).hexdigest()


def trouble(error: sqlite3.Error) -> str:
    """What is wrong with the gallery, and what to do."""
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return "another program has locked the gallery. Close it"
        case sqlite3.SQLITE_FULL:
            return "the gallery's disk is full. Make room"
        case sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CANTOPEN:
            return f"the gallery's disk is full or failing ({error}). Check it"
    return f"the gallery cannot be used: {error}. Check --home and the disk"


class Gallery:
    """One connection, for one thread at a time. `actor` is who the audit log names; by default the system's user."""

    def __init__(self, home: Path, actor: str | None = None) -> None:
        self.home, self.path, self.actor = home, home / FILE, actor or _system_user()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            with FileLock(home / LOCK):  # two first commands at once must not both create it
                if not self.path.exists():
                    self.path.touch(mode=0o600)
        self._connection = sqlite3.connect(self.path, BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        for pragma in ("secure_delete = ON", "temp_store = MEMORY"):
            self.execute(f"PRAGMA {pragma}")
        if (self.value("PRAGMA user_version"), self.value("PRAGMA journal_mode")) != (len(MIGRATIONS), "wal"):
            with FileLock(home / LOCK):
                self.execute("PRAGMA journal_mode = WAL")
                self._migrate()
        self.execute("PRAGMA foreign_keys = ON")

    def execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(statement, *values).fetchone()
        return row and row[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Within another, it is part of that one."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE")
        with self._connection:  # commits, or rolls back
            yield

    @contextmanager
    def waiting_at_most(self, seconds: float) -> Iterator[None]:
        """For callers that have more to do than to wait for a lock."""
        self.execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")
        try:
            yield
        finally:
            self.execute(f"PRAGMA busy_timeout = {round(BUSY_TIMEOUT_S * 1000)}")

    def setting(self, key: str) -> str | None:
        return self.value("SELECT value FROM settings WHERE key = ?", key)

    def set(self, key: str, value: str) -> None:
        self.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value)

    def revise(self) -> None:
        """Tell running searches that the templates, or which of them count, have changed."""
        self.execute("UPDATE settings SET value = value + 1 WHERE key = 'revision'")

    def last_id(self, table: str) -> int:
        """The highest that was ever given out."""
        return self.value("SELECT seq FROM sqlite_sequence WHERE name = ?", table) or 0

    def audit(self, action: str, case_ref: str | None = None, **detail: Any) -> None:
        with self.transaction():
            row = self.last_id("audit") + 1, now(), self.actor, action, case_ref, json.dumps(detail)
            before = self.value("SELECT hash FROM audit ORDER BY id DESC") or ""
            self.execute("INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?)", *row, link(before, *row))

    def note_erasure(self) -> None:
        """Within the transaction that erases. The note stays until a `scrub` has succeeded."""
        self.execute("DELETE FROM pieces")
        self.set("scrub", "tables")
        self.revise()

    def scrub(self) -> bool:
        """Remove what erased rows leave in the files. False if a reader kept the write-ahead log from being emptied."""
        if self.setting("scrub") == "tables":
            self._rewrite_small_rows()
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            return False
        self.execute("DELETE FROM settings WHERE key = 'scrub' AND value = 'log'")
        return True

    def _rewrite_small_rows(self) -> None:
        """Pages keep stale copies of rows that have moved, until they are freed. VACUUM would copy all pictures."""
        self.execute("PRAGMA foreign_keys = OFF")
        try:
            with self.transaction():
                for table in SMALL_ROWS:
                    self.execute(f"CREATE TEMP TABLE kept AS SELECT * FROM {table}")
                    self.execute(f"DELETE FROM {table}")
                    self.execute(f"INSERT INTO {table} SELECT * FROM kept")
                    self.execute("DROP TABLE kept")
                self.set("scrub", "log")
        finally:
            self.execute("PRAGMA foreign_keys = ON")

    def _migrate(self) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise StillyouError(f"{self.path}: written by a newer stillyou (format {version}). Upgrade stillyou.")
        self._connection.create_function("link", -1, link)
        for number, name in enumerate(MIGRATIONS[version:], version + 1):
            script = (resources.files("stillyou.gallery") / name).read_text("utf-8")
            self._connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()


def _system_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
