"""Who may use the desk, and the keys by which they are known: sessions and API tokens."""

import hashlib
import secrets
import threading
import unicodedata
from contextlib import suppress
from datetime import timedelta
from enum import StrEnum
from functools import cache

import msgspec
from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from stillyou.errors import InputError
from stillyou.gallery.cases import tidy
from stillyou.gallery.database import Gallery, now

MAX_NAME = 60
PASSWORD_LENGTH = (10, 200)
SESSION = timedelta(hours=12)
_hasher = PasswordHasher()
_hashing = threading.Semaphore(2)  # each takes 64 MB, and the cameras need the cores


class Role(StrEnum):
    VIEWER = "viewer"
    REVIEWER = "reviewer"
    ADMIN = "admin"

    def covers(self, other: str) -> bool:
        return list(Role).index(self) >= list(Role).index(Role(other))


class Account(msgspec.Struct):
    name: str
    role: Role
    disabled: bool


class Token(msgspec.Struct):
    id: int
    label: str
    made_at: str


def everyone(gallery: Gallery) -> list[Account]:
    return [_account(row) for row in gallery.execute("SELECT name, role, disabled FROM accounts ORDER BY folded")]


def find(gallery: Gallery, name: str) -> Account | None:
    row = gallery.execute("SELECT name, role, disabled FROM accounts WHERE folded = ?", folded(name)).fetchone()
    return row and _account(row)


def get(gallery: Gallery, name: str) -> Account:
    if account := find(gallery, name):
        return account
    raise InputError(f"{name}: no such account.")


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", tidy(name)).casefold().encode(errors="replace").decode()


def add(gallery: Gallery, name: str, role: Role, password: str, *, only_first: bool = False) -> Account:
    name = tidy(name)
    if not 0 < len(name) <= MAX_NAME or not name.isprintable() or folded(name) == "stillyou":
        raise InputError(f'a user name is plain text of 1 to {MAX_NAME} characters, and not "stillyou".')
    hashed = _hashed(password)
    with gallery.transaction():
        if find(gallery, name) or (only_first and everyone(gallery)):
            raise InputError(f"{name}: there is such an account already.")
        gallery.execute("INSERT INTO accounts VALUES (?, ?, ?, ?, 0)", name, folded(name), role, hashed)
        gallery.audit("add-account", account=name, role=role)
    return Account(name, role, disabled=False)


def change(
    gallery: Gallery, name: str, role: Role | None = None, password: str | None = None, disabled: bool | None = None
) -> Account:
    """Accounts are disabled and never removed, so that a name in a decision always means one person."""
    hashed = None if password is None else _hashed(password)
    with gallery.transaction():
        before = get(gallery, name)
        gallery.execute(
            "UPDATE accounts SET role = coalesce(?, role), password = coalesce(?, password), "
            "disabled = coalesce(?, disabled) WHERE name = ?",
            *(role, hashed, disabled, before.name),
        )
        admins = gallery.value("SELECT count(*) FROM accounts WHERE role = 'admin' AND NOT disabled")
        if before.role == Role.ADMIN and not before.disabled and not admins:
            raise InputError(f"{before.name} is the last admin. Make another first.")
        if hashed or disabled:  # whoever knew the old password may have made a token
            gallery.execute("DELETE FROM keys WHERE account = ?", before.name)
        gallery.audit("change-account", account=before.name, role=role, password=bool(hashed), disabled=disabled)
    return get(gallery, name)


def with_password(gallery: Gallery, name: str, password: str) -> Account | None:
    """It takes as long for a name that does not exist."""
    hashed = gallery.value("SELECT password FROM accounts WHERE folded = ? AND NOT disabled", folded(name))
    with _hashing, suppress(VerificationError):
        if _hasher.verify(hashed or _nobodys(), _encoded(password)):
            return find(gallery, name)
    return None


def with_key(gallery: Gallery, key: str, *, session: bool) -> Account | None:
    row = gallery.execute(
        "SELECT name, role, disabled FROM keys JOIN accounts ON name = account "
        "WHERE hash = ? AND NOT disabled AND (label IS NULL) = ? AND coalesce(expires_at > ?, 1)",
        *(digest(key), session, now()),
    ).fetchone()
    return row and _account(row)


def open_session(gallery: Gallery, account: Account) -> str:
    with gallery.transaction():
        gallery.execute("DELETE FROM keys WHERE expires_at < ?", now())
        gallery.audit("login")
        return _new_key(gallery, account, None, now(SESSION))[1]


def close_session(gallery: Gallery, key: str) -> None:
    with gallery.transaction():
        gallery.execute("DELETE FROM keys WHERE hash = ? AND label IS NULL", digest(key))
        gallery.audit("logout")


def add_token(gallery: Gallery, account: Account, label: str) -> tuple[int, str]:
    """Its id and its secret, of which only a hash is kept."""
    if not 0 < len(label := tidy(label)) <= MAX_NAME or not label.isprintable():
        raise InputError(f"a token's label is plain text of 1 to {MAX_NAME} characters.")
    with gallery.transaction():
        number, secret = _new_key(gallery, account, label, None)
        gallery.audit("add-token", account=account.name, token=number)
    return number, secret


def tokens(gallery: Gallery, account: Account) -> list[Token]:
    rows = gallery.execute("SELECT id, label, made_at FROM keys WHERE account = ? AND label IS NOT NULL", account.name)
    return [Token(*row) for row in rows]


def revoke_token(gallery: Gallery, account: Account, number: int) -> bool:
    with gallery.transaction():
        if found := gallery.execute("DELETE FROM keys WHERE id = ? AND account = ?", number, account.name).rowcount:
            gallery.audit("revoke-token", account=account.name, token=number)
    return bool(found)


def digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def _new_key(gallery: Gallery, account: Account, label: str | None, expires_at: str | None) -> tuple[int, str]:
    key = secrets.token_urlsafe(32)
    row = gallery.execute(
        "INSERT INTO keys (hash, account, label, made_at, expires_at) VALUES (?, ?, ?, ?, ?)",
        *(digest(key), account.name, label, now(), expires_at),
    )
    return row.lastrowid or 0, key


def _account(row: tuple[str, str, int]) -> Account:
    return Account(row[0], Role(row[1]), bool(row[2]))


def _hashed(password: str) -> str:
    if not PASSWORD_LENGTH[0] <= len(password) <= PASSWORD_LENGTH[1]:
        raise InputError("a password has {} to {} characters.".format(*PASSWORD_LENGTH))
    with _hashing:
        return _hasher.hash(_encoded(password))


def _encoded(password: str) -> bytes:
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")


@cache
def _nobodys() -> str:
    return _hasher.hash(secrets.token_bytes(32))
