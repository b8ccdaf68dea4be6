"""Reads a CSV file as spreadsheets save it, and makes cells that they do not run."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stillyou.errors import InputError, UsageError


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]  # by column, in lower case
    overflows: bool

    def filled(self, columns: Iterable[str]) -> dict[str, str]:
        """Its cells, with empty ones for the columns that it lacks."""
        if self.overflows:
            raise InputError("more cells than the header has. Put quotes around a name that holds a comma.")
        return dict.fromkeys(columns, "") | self.cells


def read_table(
    content: bytes, label: str, columns: Sequence[str], needed: Sequence[str]
) -> tuple[list[str], list[Row]]:
    """The header, and the rows below it. The delimiter is the one under which the `needed` columns appear."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f'{label}: not UTF-8 text. Save it as "CSV UTF-8".') from None
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        try:
            header = next((names for cells in reader if set(needed) <= set(names := _as_header(cells))), None)
            records = [(reader.line_num, record) for record in reader]
            if records and text.count('"') % 2 and "\n" in "".join(records[-1][1]).strip():
                raise csv.Error("a quote above is never closed")
        except csv.Error as error:
            raise UsageError(f"{label}, line {reader.line_num}: {error}. Check its quotes.") from None
        if header is None:
            continue
        if repeated := [column for column in columns if header.count(column) > 1]:
            raise UsageError(f'{label}: there are two "{repeated[0]}" columns. Remove one.')
        return header, [
            Row(line, dict(zip(header, map(str.strip, cells), strict=False)), any(map(str.strip, cells[len(header) :])))
            for line, cells in records
            if any(map(str.strip, cells)) and _as_header(cells) != header
        ]
    wanted = " and ".join(f'"{column}"' for column in needed)
    raise UsageError(f"{label}: no header with {wanted}. The columns are {', '.join(columns)}.")


def _as_header(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def as_text(value: object) -> str:
    """A cell that no spreadsheet takes for a formula."""
    text = "" if value is None else str(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
