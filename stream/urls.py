"""Camera URLs: the form that connects, and the form that may be shown."""

import re
from urllib.parse import quote, unquote

from stillyou.errors import UsageError

# A password typed as it is may hold @ : / # ? and %, so the host follows the last @, unless an earlier one is plain.
_URLS = [
    re.compile(
        rf"(?P<scheme>rtsps?)://(?:(?P<user>[^:/]*)(?::(?P<password>{password}))?@){login}(?P<rest>{rest})", re.I | re.S
    )
    for password, login, rest in [
        (".*?", "??", r"\d+\.\d+\.\d+\.\d+(?::\d+)?/.*"),
        (".*", "?", r"(?:[\w.-]+|\[[\w:.%]+\])(?::\d+)?(?:[/?].*)?"),
    ]
]
# Some cameras take the password in the path or the query.
_IN_PATH = re.compile(r"((?:pas|pw|token|secret|auth|key|sig)[a-z]*=).*?(?=&\w+=|_channel=|$)", re.I | re.S)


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
    if parts := next(filter(None, (form.fullmatch(url.strip()) for form in _URLS)), None):
        return parts
    # There is no telling where its password is, so nothing from the first colon on is shown.
    raise UsageError(
        f"{without_secrets(url.partition(':')[0])}…: not a camera's URL. Write rtsp://user:password@host/path; "
        "for files, use `search`."
    )
