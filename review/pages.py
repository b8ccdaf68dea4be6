"""The pages. They only read: every change goes through the API."""

import json
from collections.abc import Sequence
from datetime import date, datetime
from importlib import resources
from importlib.metadata import version
from typing import Annotated, Any, TypeVar
from urllib.parse import urlencode

import jinja2
from fastapi import Query, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from stillyou.faces.occlusion import COVERED
from stillyou.gallery import audit, cameras, cases, dates, decisions, sightings
from stillyou.gallery.database import MAX_ID
from stillyou.gallery.sightings import Shelf
from stillyou.review import accounts
from stillyou.review.access import Before, Here, Id, Visit, needs, router
from stillyou.review.accounts import Role
from stillyou.review.api import cases as api_cases
from stillyou.review.api.audit import Wanted
from stillyou.review.api.sightings import candidate
from stillyou.text import clock_time, counted, one_in

T = TypeVar("T")
routes = router(None)
ROWS, COUNTED_TO = 30, 999
PUBLIC, VIEWER, REVIEWER, ADMIN = (needs(role, "text/html") for role in (None, *Role))
STATIC = {entry.name: entry for entry in (resources.files("stillyou.review") / "static").iterdir()}
MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("stillyou.review"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(version=version("stillyou"), covered_above=COVERED, counted_to=COUNTED_TO)
_templates.filters.update(
    clock_time=clock_time,
    counted=counted,
    one_in=one_in,
    local=lambda iso: datetime.fromisoformat(iso).astimezone(),
    in_words=lambda detail: ", ".join(
        f"{key} {value}" for key, value in json.loads(detail).items() if value is not None
    ),
    sentence=lambda text: text[:1].upper() + text[1:],
)


def render(visit: Visit | None, name: str, status: int = 200, **facts: Any) -> HTMLResponse:
    """A page that tells of an error does not touch the gallery, which may be the cause."""
    user = visit and visit.known

    def link(**changes: object) -> str:
        """To this page, with some of its query changed."""
        query = dict(visit.request.query_params if visit else {}) | changes
        return "?" + urlencode({key: value for key, value in query.items() if value})

    frame = {
        "page": name,
        "user": user,
        "csrf": visit.csrf_token if visit else "",
        "waiting": sightings.count(visit.gallery, "waiting", COUNTED_TO + 1) if visit and user and status == 200 else 0,
        "link": link,
    }
    return HTMLResponse(_templates.get_template(f"{name}.html").render(frame | facts), status)


def _paged(rows: Sequence[T]) -> dict[str, Any]:
    """From one row more than a page holds."""
    return {"rows": rows[:ROWS], "more": len(rows) > ROWS}


@routes.get("/static/{name}", **PUBLIC)
def static(name: str) -> Response:
    if name not in STATIC:
        return Response(status_code=404)
    versioned = (
        {"Cache-Control": "max-age=86400"} if not name.endswith(".js") else {}
    )  # scripts import each other by name
    return Response(STATIC[name].read_bytes(), 200, versioned, MEDIA_TYPES[name.rpartition(".")[2]])


@routes.get("/login", **PUBLIC)
def login(visit: Here) -> Response:
    if visit.known:
        return RedirectResponse("/", 303)
    return render(visit, "login", first=not accounts.everyone(visit.gallery), shortest=accounts.PASSWORD_LENGTH[0])


@routes.get("/", **VIEWER)
def queue(
    visit: Here,
    shelf: Shelf = "waiting",
    before: Before = None,
    sighting: Annotated[int | None, Query(ge=1, le=MAX_ID)] = None,
) -> Response:
    gallery = visit.gallery
    rows = sightings.on_shelf(gallery, shelf, before, ROWS + 1)
    number = sighting or (rows[0].id if rows else None)
    shown = candidate(visit, number) if number and sightings.find(gallery, number) else None
    visit.desk.note_view(gallery, None, "list", of="sightings")
    return render(
        visit,
        "queue",
        **_paged(rows),
        shelf=shelf,
        names=cases.names(gallery, [row.case for row in rows]),
        shown=shown,
        erased=bool(sighting and not shown),
        photos=cases.photos_searched_for(gallery),
        confirmations=visit.desk.confirmations,
        max_note=decisions.MAX_NOTE,
    )


@routes.get("/cases", **VIEWER)
def case_list(
    visit: Here, q: Annotated[str, Query(max_length=200)] = "", closed: bool = False, after: str = ""
) -> Response:
    visit.desk.note_view(visit.gallery, None, "list", of="cases")
    return render(visit, "cases", **_paged(cases.page(visit.gallery, q, closed, after, ROWS + 1)), q=q, closed=closed)


@routes.get("/cases/new", **REVIEWER)
def enrolment(visit: Here, case: Annotated[int | None, Query(ge=1, le=MAX_ID)] = None) -> Response:
    return render(visit, "enrol", case=case and api_cases.viewed(visit, case), max_bytes=api_cases.MAX_PHOTO_BYTES)


@routes.get("/cases/{number}", **VIEWER)
def case_page(visit: Here, number: Id, before: Before = None, photo: int = 0) -> Response:
    case = api_cases.viewed(visit, number)
    photos = cases.photos(visit.gallery, case)
    return render(
        visit,
        "case",
        **_paged(sightings.timeline(visit.gallery, case.id, before, ROWS + 1)),
        case=case,
        erasing=bool(visit.gallery.setting("scrub")),
        photos=photos,
        sheet=next((each for each in photos if each.id == photo), photos[0] if photos else None),
        extended=min(max(dates.today(), dates.latest(case.expires)), date.max - cases.LIFETIME) + cases.LIFETIME,
    )


@routes.get("/search", **VIEWER)
def search(visit: Here) -> Response:
    return render(
        visit, "search", searches=visit.desk.uploads.listed(visit.gallery), max_bytes=visit.desk.max_upload_bytes
    )


@routes.get("/cameras", **VIEWER)
def camera_wall(visit: Here) -> Response:
    cameras.ask_for_previews(visit.gallery)
    return render(
        visit, "cameras", cameras=cameras.statuses(visit.gallery), previews=cameras.preview_marks(visit.gallery)
    )


@routes.get("/audit", **ADMIN)
def audit_log(visit: Here, wanted: Wanted, before: Before = None) -> Response:
    rows = audit.page(visit.gallery, wanted, before, ROWS + 1)
    return render(visit, "audit", **_paged(rows), wanted=wanted, actions=audit.actions(visit.gallery))


@routes.get("/accounts", **ADMIN)
def account_list(visit: Here) -> Response:
    everyone = accounts.everyone(visit.gallery)
    return render(visit, "accounts", accounts=everyone, roles=list(Role), shortest=accounts.PASSWORD_LENGTH[0])


@routes.get("/account", **VIEWER)
def own_account(visit: Here) -> Response:
    tokens = accounts.tokens(visit.gallery, visit.account)
    return render(visit, "account", tokens=tokens, shortest=accounts.PASSWORD_LENGTH[0])


@routes.get("/docs", **VIEWER)
def api_reference(visit: Here) -> Response:
    return render(visit, "docs", spec=visit.request.app.openapi())
