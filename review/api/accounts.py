"""Signing in, accounts and API tokens."""

import hmac

import msgspec
from fastapi import HTTPException, Response
from pydantic import BaseModel, Field

from stillyou.review import accounts
from stillyou.review.access import COOKIE, Here, Id, Visit, as_json, csrf_token, missing, needs, router
from stillyou.review.accounts import Account, Role, Token

routes = router("accounts")


class Login(BaseModel, extra="forbid"):
    name: str = Field(max_length=200)
    password: str = Field(max_length=1000)


class Setup(Login):
    key: str = Field(description="From the link that the desk prints while it has no account.")


class NewAccount(Login):
    role: Role


class AccountChange(BaseModel, extra="forbid"):
    name: str
    role: Role | None = None
    password: str | None = None
    disabled: bool | None = None


class PasswordChange(BaseModel, extra="forbid"):
    current: str
    password: str


class NewToken(BaseModel, extra="forbid"):
    label: str


class Session(msgspec.Struct):
    account: Account
    csrf_token: str  # for the header X-CSRF-Token, which a session needs for every change


class TokenSecret(msgspec.Struct):
    id: int
    token: str  # shown this once


@routes.post("/api/setup", **needs(None, Session))
def set_up(visit: Here, setup: Setup) -> Response:
    """Make the first admin, and sign in."""
    if accounts.everyone(visit.gallery):
        raise HTTPException(403, "the desk is set up already. Sign in.")
    if not hmac.compare_digest(accounts.digest(setup.key), accounts.digest(visit.desk.setup_key)):
        raise HTTPException(403, "open the whole link that the desk printed when it started.")
    visit.gallery.actor = "stillyou"
    return _signed_in(visit, accounts.add(visit.gallery, setup.name, Role.ADMIN, setup.password, only_first=True))


@routes.post("/api/session", **needs(None, Session))
def sign_in(visit: Here, login: Login) -> Response:
    """Sets the session's cookie."""
    if (account := _proven(visit, login.name, login.password)) is None:
        raise HTTPException(401, "the name or the password is wrong.")
    return _signed_in(visit, account)


@routes.get("/api/session", **needs(Role.VIEWER, Session))
def show_session(visit: Here) -> Response:
    """Who you are."""
    return as_json(Session(visit.account, visit.csrf_token))


@routes.delete("/api/session", **needs(Role.VIEWER))
def sign_out(visit: Here) -> Response:
    """End this session."""
    accounts.close_session(visit.gallery, visit.session or "")
    response = Response(status_code=204)
    response.delete_cookie(COOKIE)
    return response


@routes.put("/api/password", **needs(Role.VIEWER, Session))
def change_password(visit: Here, change: PasswordChange) -> Response:
    """Ends your other sessions, and revokes your tokens."""
    if not _proven(visit, visit.account.name, change.current):
        raise HTTPException(422, "the current password is wrong.")
    return _signed_in(visit, accounts.change(visit.gallery, visit.account.name, password=change.password))


@routes.get("/api/tokens", **needs(Role.VIEWER, list[Token]))
def list_tokens(visit: Here) -> Response:
    """Your own."""
    return as_json(accounts.tokens(visit.gallery, visit.account))


@routes.post("/api/tokens", **needs(Role.VIEWER, TokenSecret, status=201))
def add_token(visit: Here, new: NewToken) -> Response:
    """A token acts as you, with your role."""
    return as_json(TokenSecret(*accounts.add_token(visit.gallery, visit.account, new.label)), 201)


@routes.delete("/api/tokens/{number}", **needs(Role.VIEWER))
def revoke_token(visit: Here, number: Id) -> Response:
    """One of your own."""
    if not accounts.revoke_token(visit.gallery, visit.account, number):
        raise missing("token")
    return Response(status_code=204)


@routes.get("/api/accounts", **needs(Role.ADMIN, list[Account]))
def list_accounts(visit: Here) -> Response:
    """Disabled ones too."""
    return as_json(accounts.everyone(visit.gallery))


@routes.post("/api/accounts", **needs(Role.ADMIN, Account, status=201))
def add_account(visit: Here, new: NewAccount) -> Response:
    """One for each person, since confirming counts accounts."""
    return as_json(accounts.add(visit.gallery, new.name, new.role, new.password), 201)


@routes.patch("/api/accounts", **needs(Role.ADMIN, Account))
def change_account(visit: Here, change: AccountChange) -> Response:
    """A new password, or disabling, ends the account's sessions and revokes its tokens."""
    return as_json(accounts.change(visit.gallery, **change.model_dump()))


def _proven(visit: Visit, name: str, password: str) -> Account | None:
    who = accounts.folded(name), visit.request.client.host if visit.request.client else ""
    if wait_s := visit.desk.throttle.attempt(*who):
        raise HTTPException(429, f"too many wrong passwords. Try again in {wait_s} s.", {"Retry-After": str(wait_s)})
    if account := accounts.with_password(visit.gallery, name, password):
        visit.desk.throttle.succeeded(*who)
    else:
        known = accounts.find(visit.gallery, name)  # any other name may be a password in the wrong box
        visit.gallery.audit("login-failed", account=known and known.name)
    return account


def _signed_in(visit: Visit, account: Account) -> Response:
    visit.gallery.actor = account.name
    key = accounts.open_session(visit.gallery, account)
    response = as_json(Session(account, csrf_token(key)))
    response.set_cookie(COOKIE, key, httponly=True, samesite="lax", secure=visit.request.scope["scheme"] == "https")
    return response
