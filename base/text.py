"""Numbers and users' text, put into words."""

import unicodedata
from datetime import datetime


def printable(text: str) -> str:
    """The text with control characters, and the undecodable bytes of file names, made visible."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def clock_time(seconds: float) -> str:
    """As a player shows it: 1:05.2, or 2:01:05.2."""
    minutes, tenths = divmod(max(round(seconds * 10), 0), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else str(minutes)) + f":{tenths / 10:04.1f}"


def plain_time(iso: str) -> str:
    return datetime.fromisoformat(iso).isoformat(" ", "seconds")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def age_range(years: float, low: float, high: float) -> str:
    return f"{years:.0f} ({low:.0f} to {high:.0f})"


def strangers_as_high(chance: float) -> str:
    return one_in(chance).replace("1 in", "1 stranger in") + " scores this high"


def one_in(chance: float) -> str:
    """Calibration sees no further than a few millions, so nothing more is claimed."""
    return "under 1 in 10 million" if chance < 1e-7 else f"about 1 in {float(f'{1 / chance:.1g}'):,.0f}"
