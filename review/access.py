"""Every route names the role that it needs and the most that it takes. Both are checked before its body is read."""

import hmac
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from starlette.types import Message

from stillyou.gallery.database import MAX_ID, Gallery
from stillyou.review import accounts
from stillyou.review.accounts import Account, Role
from stillyou.review.desk import Desk

COOKIE = "stillyou_session"
CSRF_HEADER = "X-CSRF-Token"
MAX_JSON_BYTES = 64_000
SCHEMAS: dict[str, Any] = {}  # of the answers, for the OpenAPI document


@dataclass(frozen=True)
class Visit:
    request: Request
    desk: Desk
    gallery: Gallery
    known: Account | None
    session: str | None

    @property
    def account(self) -> Account:
        assert self.known, "on a public route"
        return self.known

    @property
    def csrf_token(self) -> str:
        return csrf_token(self.session) if self.session else ""


def csrf_token(session: str) -> str:
    return accounts.digest(f"csrf {session}")


async def _visit(request: Request) -> Visit:
    return request.state.visit


Here = Annotated[Visit, Depends(_visit)]
Id = Annotated[int, Path(ge=1, le=MAX_ID)]
Before = Annotated[int | None, Query(ge=1, le=MAX_ID, description="The last id of the page before.")]
Limit = Annotated[int, Query(ge=1, le=500)]


def router(tag: str | None) -> APIRouter:
    """Without a tag, its routes are left out of the API's description."""
    return APIRouter(route_class=_Guarded, tags=[tag] if tag else None, include_in_schema=bool(tag))


def needs(
    role: Role | None, gives: object = None, *, status: int = 200, max_bytes: int | Literal["upload"] = MAX_JSON_BYTES
) -> dict[str, Any]:
    """A route's arguments. No role means public. It `gives` a type as JSON, a media type, or nothing."""
    content = {}
    if isinstance(gives, str):
        content[gives] = {"schema": {"type": "string", "format": "binary"}}
    elif gives:
        (schema,), parts = msgspec.json.schema_components([gives], ref_template="#/components/schemas/{name}")
        content["application/json"] = {"schema": schema}
        SCHEMAS.update(parts)
    status = status if gives else 204
    problem = {"application/json": {"schema": {"type": "object", "properties": {"detail": {"type": "string"}}}}}
    return {
        "status_code": status,
        "response_class": Response,
        "responses": {status: {"content": content}, "4XX": {"description": "`detail` says why.", "content": problem}},
        "openapi_extra": {"x-role": role or "public", "x-max-bytes": max_bytes} | ({} if role else {"security": []}),
    }


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def missing(what: str) -> HTTPException:
    return HTTPException(404, f"there is no such {what}. It may have been erased.")


class _Guarded(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, rules = super().get_route_handler(), self.openapi_extra or {}
        role, max_bytes = rules["x-role"], rules["x-max-bytes"]

        async def guarded(request: Request) -> Response:
            desk: Desk = request.app.state.desk
            with await run_in_threadpool(Gallery, desk.home, "nobody") as gallery:
                request.state.visit = visit = await run_in_threadpool(_identify, request, desk, gallery)
                _admit(visit, None if role == "public" else role)
                return await handle(_limited(request, desk.max_upload_bytes if max_bytes == "upload" else max_bytes))

        return guarded


def _identify(request: Request, desk: Desk, gallery: Gallery) -> Visit:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    session = None if scheme.lower() == "bearer" else request.cookies.get(COOKIE)
    account = accounts.with_key(gallery, session or token.strip(), session=bool(session))
    gallery.actor = account.name if account else gallery.actor
    return Visit(request, desk, gallery, account, session if account else None)


def _admit(visit: Visit, role: Role | None) -> None:
    request, changes = visit.request, visit.request.method not in ("GET", "HEAD")
    if changes and request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "the request came from another site.")
    if role is None:
        return
    if visit.known is None:
        raise HTTPException(401, "sign in, or give an API token.", {"WWW-Authenticate": "Bearer"})
    if not visit.known.role.covers(role):
        raise HTTPException(403, f"this needs the role {role}, and yours is {visit.known.role}.")
    shown = request.headers.get(CSRF_HEADER, "").encode()
    if changes and visit.session and not hmac.compare_digest(shown, visit.csrf_token.encode()):
        raise HTTPException(403, f"the {CSRF_HEADER} header is missing or wrong. Load the page again.")


def _limited(request: Request, max_bytes: int) -> Request:
    unit, factor = next(
        (unit, f) for unit, f in (("GB", 10**9), ("MB", 10**6), ("kB", 1000), ("bytes", 1)) if max_bytes >= f
    )
    refusal = HTTPException(
        413, f"the upload is over the limit of {max_bytes / factor:g} {unit}.", {"Connection": "close"}
    )
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise refusal
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        if (received := received + len(message.get("body", b""))) > max_bytes:  # it came without a length
            raise refusal
        return message

    return Request(request.scope, receive)
