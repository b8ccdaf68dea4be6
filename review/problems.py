"""Errors as the desk answers them."""

import re
import sqlite3

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from stillyou.errors import InputError, StillyouError
from stillyou.gallery.database import trouble
from stillyou.text import printable

KNOWN = (
    HTTPException,
    RequestValidationError,
    StillyouError,
    sqlite3.OperationalError,
    OSError,
    ClientDisconnect,
    UnicodeError,
)


def without_commands(text: str) -> str:
    """The gallery's messages end in advice for the command line."""
    return re.sub(r"(:| with) (`stillyou [^`]*`(, without a photo)?|--face N|--expires)(?=\.$)", "", text)


def explained(error: Exception) -> tuple[int, str]:
    """The status and the words. What was sent is not repeated: it may be a password."""
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            faults = (f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors()[:3])
            return 422, printable("; ".join(faults)) + "."
        case StillyouError():
            return 422 if isinstance(error, InputError) else 409, printable(without_commands(str(error)))
        case sqlite3.Error():
            return 503, f"{trouble(error)}."
        case OSError():
            return 503, f"the desk's disk failed it: {error.strerror}."
    return 400, "the request is cut short, or its text is not Unicode."
