"""Reads and verifies the audit log, in which each row's hash covers all rows before it."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from stillyou.errors import InputError
from stillyou.gallery import cases, dates
from stillyou.gallery.database import MAX_ID, Gallery, link
from stillyou.spreadsheet import as_text


class Row(msgspec.Struct):
    id: int
    at: str
    actor: str
    action: str
    case: str | None
    detail: str  # JSON, as it was hashed
    hash: str


@dataclass(frozen=True)
class Filter:
    """What is empty is not filtered by. Days are in UTC, as the log is."""

    actor: str = ""
    action: str = ""
    case: str = ""
    since: str = ""
    until: str = ""

    def conditions(self) -> dict[str, str]:
        since = self.since and dates.earliest(dates.parse(self.since)).isoformat()
        until = self.until and f"{dates.latest(dates.parse(self.until))}T24"
        texts = {"actor = ?": self.actor, "action = ?": self.action, "case_ref = ?": self.case}
        given = {condition: cases.tidy(text) for condition, text in texts.items()} | {"at >= ?": since, "at < ?": until}
        return {condition: value for condition, value in given.items() if value}


def page(gallery: Gallery, wanted: Filter, before: int | None, limit: int) -> list[Row]:
    """The newest first."""
    conditions = wanted.conditions() | {"id < ?": before or MAX_ID}
    rows = gallery.execute(
        f"SELECT * FROM audit WHERE {' AND '.join(conditions)} ORDER BY id DESC LIMIT ?", *conditions.values(), limit
    )
    return [Row(*row) for row in rows]


def everything(gallery: Gallery, wanted: Filter) -> Iterator[Row]:
    """In pages, since a long read would keep erased rows in the write-ahead log."""
    rows = page(gallery, wanted, None, 1000)
    while rows:
        yield from rows
        rows = page(gallery, wanted, rows[-1].id, 1000)


def as_csv(rows: Iterator[Row]) -> bytes:
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(Row.__struct_fields__)
    writer.writerows(map(as_text, msgspec.structs.astuple(row)) for row in rows)
    return file.getvalue().encode("utf-8-sig")


def actions(gallery: Gallery) -> list[str]:
    found = [""]
    while action := gallery.value("SELECT min(action) FROM audit WHERE action > ?", found[-1]):
        found.append(action)
    return found[1:]


def verify(gallery: Gallery, known: str | None = None) -> tuple[int, str]:
    """The number of rows and the last hash. Only a `known` hash, kept elsewhere, shows a log that was hashed anew."""
    last, before, seen, expected = 0, "", not known, gallery.last_id("audit")
    for *row, stored in gallery.execute("SELECT * FROM audit ORDER BY id"):
        if row[0] != last + 1:
            raise InputError(f"the audit log has been changed: row {last + 1} was removed.")
        if stored != link(before, *row):
            raise InputError(f"the audit log has been changed: row {row[0]} was edited.")
        last, before, seen = row[0], stored, seen or stored == known
    if last < expected:
        raise InputError(f"the audit log has been changed: row {last + 1} and those after it were removed.")
    if not seen:
        raise InputError("the audit log has been changed: no row has the given hash.")
    return last, before
