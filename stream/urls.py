"""Camera URLs: the form that connects, and the form that may be shown."""

import re
from urllib.parse import quote, unquote

from stillyou.errors import UsageError

# The host follows the last @, since a password typed as it is may hold @ : / # ? and %.
_URL = re.compile(r"(?P<scheme>rtsps?)://(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?(?P<rest>[^@/]+[^@]*)", re.I | re.S)
# Some cameras take the password in the path or the query.
_IN_PATH = re.compile(r"((?:password|passwd|pass|pwd|token|secret|auth|key)=).*?(?=&|_channel=|$)", re.I | re.S)


def public(url: str) -> str:
    """The URL without its password."""
    parts = _parse(url)
    user = f"{parts['user']}@" if parts["user"] else ""
    return f"{parts['scheme'].lower()}://{user}" + _IN_PATH.sub(r"\1", parts["rest"])


def spellings(url: str) -> list[str]:
    """The URL as FFmpeg needs it. `%41` may be an escape or three characters, so there may be two to try."""
    parts = _parse(url)
    scheme = parts["scheme"].lower()
    if parts["user"] is None:
        return [f"{scheme}://{parts['rest']}"]
    typed = parts["user"], parts["password"] or ""
    readings = [[unquote(text, errors="surrogateescape") for text in typed], typed]
    logins = (":".join(quote(text, safe="", errors="surrogateescape") for text in reading) for reading in readings)
    return [f"{scheme}://{login}@{parts['rest']}" for login in dict.fromkeys(logins)]


def without_secrets(text: str) -> str:
    """For text that may quote a mistyped URL, in which nothing can be parsed."""
    return _IN_PATH.sub(r"\1", re.sub(r"\S*:.*@", "***@", text, flags=re.S))


def _parse(url: str) -> re.Match[str]:
    if parts := _URL.fullmatch(url.strip()):
        return parts
    # Without an @ there is no telling a password from a port, so nothing after a colon is shown.
    shown = without_secrets(url) if "@" in url else url.partition(":")[0]
    raise UsageError(f"{shown}: not a camera's URL. Write rtsp://user:password@host/path; for files, use `search`.")
