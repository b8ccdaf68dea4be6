"""Puts the desk together."""

from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stillyou.review import pages, problems
from stillyou.review.access import COOKIE, SCHEMAS, Here, as_json, needs, router
from stillyou.review.api import accounts, audit, cases, searches, sightings, site
from stillyou.review.desk import Desk

ABOUT = (
    "Give a token as `Authorization: Bearer TOKEN`. Each operation names the least role that may use it in `x-role`, "
    "and the largest body in `x-max-bytes`."
)
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",  # a browser's cache would keep faces after their case is closed
}
_description = router(None)


@_description.get("/openapi.json", **needs(None, "application/json"))
def describe(visit: Here) -> Response:
    return as_json(visit.request.app.openapi())


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["schemas"] |= SCHEMAS
        document["components"]["securitySchemes"] = {
            "token": {"type": "http", "scheme": "bearer"},
            "session": {"type": "apiKey", "in": "cookie", "name": COOKIE},
        }
        return document | {"security": [{"token": []}, {"session": []}]}


def make_app(desk: Desk) -> FastAPI:
    app = _App(
        title="stillyou",
        version=version("stillyou"),
        description=ABOUT,
        openapi_url=None,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.desk = desk
    for module in (sightings, cases, searches, site, audit, accounts, pages):
        app.include_router(module.routes)
    app.include_router(_description)
    for kind in problems.KNOWN:
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(_with_headers)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    (status, text), path = problems.explained(error), request.scope["path"]
    if path.startswith(("/api/", "/metrics", "/healthz")):
        response = as_json({"detail": text}, status)
    elif status == 401:
        wanted = f"{path}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
        return RedirectResponse("/login" + f"?next={quote(wanted, safe='')}" * (wanted != "/"), 303)
    else:
        response = pages.render(getattr(request.state, "visit", None), "problem", status, code=status, text=text)
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped
