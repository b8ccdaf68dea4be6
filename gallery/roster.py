"""Reads a CSV file of people to enrol, as spreadsheets save it."""

from pathlib import Path

from stillyou.errors import InputError, UsageError
from stillyou.gallery import dates
from stillyou.gallery.cases import Details, tidy, typed_gender
from stillyou.spreadsheet import Row, read_table

COLUMNS = ("case", "photo", "name", "born", "taken", "expires", "gender", "face")
DATE_COLUMNS = ("born", "taken", "expires")
MAX_BYTES, MAX_ROWS = 50_000_000, 200_000


class Roster:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            if path.stat().st_size > MAX_BYTES:
                raise UsageError(f"{path}: over the limit of {MAX_BYTES // 10**6} MB. Split it.")
            header, self.rows = read_table(path.read_bytes(), str(path), COLUMNS, ("case", "photo"))
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}.") from None
        if len(self.rows) > MAX_ROWS:
            raise UsageError(f"{path}: {len(self.rows):,} rows are over the limit of {MAX_ROWS:,}. Split it.")
        self.unknown_columns = [column for column in header if column and column not in COLUMNS]
        self._orders = {
            column: dates.order_of(row.cells.get(column, "") for row in self.rows) for column in DATE_COLUMNS
        }

    def read(self, row: Row) -> tuple[Details, Path, int | None]:
        """The row's case, photo and face number."""
        cells = row.filled(COLUMNS)
        if any("\n" in cells[column] for column in COLUMNS):
            raise InputError("a cell runs over several lines, and may have swallowed the rows above. Check its quotes.")
        for column in ("case", "photo"):
            if not cells[column]:
                raise InputError(f'"{column}" is empty.')
        if cells["face"] and not cells["face"].isdecimal():
            raise InputError(f'face "{cells["face"]}" is not a whole number.')
        days = {column: self._date(column, cells[column]) for column in DATE_COLUMNS}
        details = Details(
            tidy(cells["case"]), tidy(cells["name"]) or None, gender=typed_gender(cells["gender"]), **days
        )
        photo = self.path.parent / cells["photo"].replace("\\", "/")
        return details, photo, int(cells["face"]) if cells["face"] else None

    def _date(self, column: str, text: str) -> str | None:
        try:
            return dates.parse(text, self._orders[column]) if text else None
        except InputError as error:
            raise InputError(f"{column}: {error}") from None
