"""Reads a CSV file of people to enrol, as spreadsheets save it."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from stillyou.errors import InputError, UsageError
from stillyou.gallery import dates
from stillyou.gallery.cases import Details, tidy

COLUMNS = ("case", "photo", "name", "born", "taken", "expires", "face")
DATE_COLUMNS = ("born", "taken", "expires")
MAX_BYTES = 50_000_000


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    overflows: bool


class Roster:
    def __init__(self, path: Path) -> None:
        self.path = path
        header, records = _table(path)
        if repeated := [column for column in COLUMNS if header.count(column) > 1]:
            raise UsageError(f'{path}: there are two "{repeated[0]}" columns. Remove one.')
        self.unknown_columns = [column for column in header if column and column not in COLUMNS]
        self.rows = [
            Row(line, dict(zip(header, map(str.strip, cells), strict=False)), any(map(str.strip, cells[len(header) :])))
            for line, cells in records
            if any(map(str.strip, cells)) and _as_header(cells) != header
        ]
        self._orders = {
            column: dates.order_of(row.cells.get(column, "") for row in self.rows) for column in DATE_COLUMNS
        }

    def read(self, row: Row) -> tuple[Details, Path, int | None]:
        """The row's case, photo and face number."""
        cells = dict.fromkeys(COLUMNS, "") | row.cells
        if row.overflows:
            raise InputError("more cells than the header has. Put quotes around a name that holds a comma.")
        if any("\n" in cells[column] for column in COLUMNS):
            raise InputError("a cell runs over several lines, and may have swallowed the rows above. Check its quotes.")
        for column in ("case", "photo"):
            if not cells[column]:
                raise InputError(f'"{column}" is empty.')
        if cells["face"] and not cells["face"].isdecimal():
            raise InputError(f'face "{cells["face"]}" is not a whole number.')
        days = {column: self._date(column, cells[column]) for column in DATE_COLUMNS}
        details = Details(tidy(cells["case"]), tidy(cells["name"]) or None, **days)
        photo = self.path.parent / cells["photo"].replace("\\", "/")
        return details, photo, int(cells["face"]) if cells["face"] else None

    def _date(self, column: str, text: str) -> str | None:
        try:
            return dates.parse(text, self._orders[column]) if text else None
        except InputError as error:
            raise InputError(f"{column}: {error}") from None


def _table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, and the numbered records below it. The delimiter is the one under which a header appears."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path}: over the limit of {MAX_BYTES // 10**6} MB. Split it.")
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f'{path}: not UTF-8 text. Save it as "CSV UTF-8".') from None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from None
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if {"case", "photo"} <= set(header := _as_header(cells)):
                    records = [(reader.line_num, record) for record in reader]
                    if records and text.count('"') % 2 and "\n" in "".join(records[-1][1]).strip():
                        raise csv.Error("a quote above is never closed")
                    return header, records
        except csv.Error as error:
            raise UsageError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    raise UsageError(f'{path}: no header with "case" and "photo". The columns are {", ".join(COLUMNS)}.')


def _as_header(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]
