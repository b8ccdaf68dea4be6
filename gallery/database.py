"""The gallery's SQLite file: opening it, transactions, settings and the audit log."""

import getpass
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from stillyou.errors import StillyouError

FILE = "gallery.db"
# Script n takes a gallery from version n to n + 1. A released script never changes.
MIGRATIONS = ("schema.sql", "2-age-range.sql", "3-age-groups.sql")
BUSY_TIMEOUT_S = 20


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Gallery:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.path = home / FILE
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(home / "gallery.lock"):  # two first commands at once must not both create it
            if not self.path.exists():
                self.path.touch(mode=0o600)
            self._connection = sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
            self._connection.row_factory = sqlite3.Row
            for pragma in ("journal_mode = WAL", "foreign_keys = ON", "secure_delete = ON"):
                self.execute(f"PRAGMA {pragma}")
            self._migrate()

    def execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(statement, *values).fetchone()
        return row and row[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        with self._connection:  # commits, or rolls back
            yield

    def setting(self, key: str) -> str | None:
        return self.value("SELECT value FROM settings WHERE key = ?", key)

    def set(self, key: str, value: str) -> None:
        self.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value)

    def revise(self) -> None:
        """Tell running searches that the templates, or which of them count, have changed."""
        self.execute("UPDATE settings SET value = value + 1 WHERE key = 'revision'")

    def audit(self, action: str, case_ref: str | None = None, **detail: Any) -> None:
        self.execute(
            "INSERT INTO audit (at, actor, action, case_ref, detail) VALUES (?, ?, ?, ?, ?)",
            *(now(), _actor(), action, case_ref, json.dumps(detail)),
        )

    def scrub(self) -> bool:
        """Empty the write-ahead log, which still holds erased rows. False if a reader kept it from that."""
        return self.value("PRAGMA wal_checkpoint(TRUNCATE)") == 0

    def _migrate(self) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(MIGRATIONS):
            raise StillyouError(f"{self.path}: written by a newer stillyou (format {version}). Upgrade stillyou.")
        for number, name in enumerate(MIGRATIONS[version:], version + 1):
            script = (resources.files("stillyou.gallery") / name).read_text("utf-8")
            self._connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()


def _actor() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"
