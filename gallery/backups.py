"""Copies of a gallery that is in use, and a site's return from one."""

import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from stillyou.errors import InputError, UsageError
from stillyou.gallery import audit
from stillyou.gallery.database import FILE, Gallery

IDS_SKIPPED = 1_000_000


def create(gallery: Gallery, path: Path) -> None:
    """One moment of the gallery, without its free pages."""
    if path.exists():
        raise UsageError(f"{path}: it exists already. Choose another name.")
    if path.resolve().is_relative_to(gallery.home.resolve()):
        raise UsageError(
            f"{path}: a backup in the home folder would keep what closing a case erases. Put it elsewhere."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    gallery.audit("backup")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".stillyou-") as folder:
        (draft := Path(folder, FILE)).touch(mode=0o600)
        gallery.execute("VACUUM INTO ?", str(draft))
        draft.rename(path)


def restore(path: Path, home: Path) -> None:
    """Into a home that has no gallery. Nothing appears there unless the backup is whole."""
    if any(home.glob(f"{FILE}*")):
        raise UsageError(
            f"{home}: it holds a gallery. Stop the site and move the folder aside, or give another --home."
        )
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, prefix=".stillyou-") as folder:
        (draft := Path(folder, FILE)).touch(mode=0o600)
        shutil.copyfile(path, draft)
        if not _is_whole(draft):
            raise InputError(f"{path}: not a whole backup of a gallery. Nothing was restored.")
        with Gallery(Path(folder)) as gallery:
            audit.verify(gallery)
            with gallery.transaction():
                gallery.execute("DELETE FROM keys")  # some may have been revoked since
                # Receivers know ids that were given out after the backup. They would drop new events as repeats.
                for table, least in (("events", round(time.time() * 1000)), ("sightings", 0)):
                    resumed = max(gallery.last_id(table) + IDS_SKIPPED, least)
                    gallery.execute("DELETE FROM sqlite_sequence WHERE name = ?", table)
                    gallery.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", table, resumed)
                gallery.audit("restore")
        draft.rename(home / FILE)


def _is_whole(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path)) as copy:
            copy.execute("SELECT 1 FROM cases, templates, audit LIMIT 0")
            return copy.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    except sqlite3.DatabaseError:
        return False
