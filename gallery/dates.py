"""Dates as people type them. They are kept as YYYY-MM-DD, or as YYYY where only the year is known."""

import math
import re
from collections.abc import Iterable
from datetime import date, datetime
from typing import Literal

from stillyou.errors import InputError

Order = Literal["day first", "month first"]
YEAR_S = 365.2425 * 86400

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_TIME_OF_DAY = re.compile(r"[T ]+(\d{1,2})(:\d\d.*)$")
_YEAR_LAST = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4})")


def today() -> date:
    return datetime.now().astimezone().date()


def parse(text: str, order: Order | None = None) -> str:
    """`order` settles dates like 03/04/2009, which are otherwise refused."""
    text = text.strip()
    bare, _ = split_time(text)  # spreadsheets add a time of day
    if re.fullmatch(r"(19|20)\d\d", bare):
        return bare
    try:
        day = date(*_year_month_day(bare, order))
    except ValueError:
        day = date.min
    if day.year < 1900:
        raise InputError(f'"{text}" is not a date. Write it like 2009-03-14, 14 March 2009, or 2009.')
    return day.isoformat()


def moment(text: str) -> float:
    """A Unix time; a date will do. Without a zone, the time is this machine's."""
    day, time_of_day = split_time(text)
    try:
        return datetime.fromisoformat(f"{earliest(parse(day))}T{time_of_day or '00:00'}").timestamp()
    except (ValueError, OverflowError):
        raise InputError(f'"{time_of_day or day}" is not a time. Write it like "2026-03-14 17:30".') from None


def split_time(text: str) -> tuple[str, str]:
    """The date, and the time of day after it, if any."""
    text = text.strip()
    time = _TIME_OF_DAY.search(text)
    return (text[: time.start()], time[1].zfill(2) + time[2]) if time else (text, "")


def order_of(texts: Iterable[str]) -> Order | None:
    """The order that a column's dates show, if they all agree."""
    matches = (_YEAR_LAST.fullmatch(split_time(text)[0]) for text in texts)
    orders = {_shown_order(int(match[1]), int(match[3])) for match in matches if match} - {None}
    return orders.pop() if len(orders) == 1 else None


def earliest(stored: str) -> date:
    return date.fromisoformat(f"{stored}-01-01"[:10])


def latest(stored: str) -> date:
    return date.fromisoformat(f"{stored}-12-31"[:10])


def in_years(moment: str | float | None) -> float:
    """A stored date, or a Unix time, in years since 1970. A bare year stands for its middle, and None is NaN."""
    if isinstance(moment, str):
        middle = (earliest(moment).toordinal() + latest(moment).toordinal() + 1) / 2
        moment = (middle - date(1970, 1, 1).toordinal()) * 86400
    return math.nan if moment is None else moment / YEAR_S


def _year_month_day(text: str, order: Order | None) -> tuple[int, int, int]:
    if match := re.fullmatch(r"(\d{4})([./-])(\d{1,2})\2(\d{1,2})", text):
        return int(match[1]), int(match[3]), int(match[4])
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        order = _shown_order(first, second) or order or ("day first" if match[2] == "." or first == second else None)
        if order is None:
            raise InputError(
                f'"{text}" is ambiguous. Write {year}-{second:02}-{first:02} or {year}-{first:02}-{second:02}.'
            )
        return (year, second, first) if order == "day first" else (year, first, second)
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.lower()))
    (name,) = (word for word in words if word.isalpha())
    (month,) = (number for number, full in enumerate(_MONTHS, 1) if len(name) >= 3 and full.startswith(name))
    day, year = sorted(int(word) for word in words if word.isdigit())
    return year, month, day


def _shown_order(first: int, second: int) -> Order | None:
    return "day first" if first > 12 else "month first" if second > 12 else None
