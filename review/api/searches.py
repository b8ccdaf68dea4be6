"""Searches of uploaded recordings."""

import hashlib
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from stillyou.errors import InputError, UsageError
from stillyou.gallery import cases, dates
from stillyou.review.access import Here, Id, as_json, missing, needs, router
from stillyou.review.accounts import Role
from stillyou.review.uploads import Search
from stillyou.text import printable

routes = router("searches")
_UPLOAD = needs(Role.REVIEWER, Search, status=202, max_bytes="upload")
_UPLOAD["openapi_extra"]["requestBody"] = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


@routes.post("/api/searches", **_UPLOAD)
async def search(
    visit: Here,
    request: Request,
    name: Annotated[str, Query(min_length=1, max_length=255, description="The file's name.")],
    recorded: Annotated[str, Query(max_length=100, description="When it began; a date will do.")] = "",
) -> Response:
    """The body is the video or picture itself. It is deleted when its search ends."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InputError("send the file itself as the body, not as a form.")
    if not await run_in_threadpool(cases.photos_searched_for, visit.gallery):
        raise UsageError("there is no open case to search for. Enrol one first.")
    uploads, began = visit.desk.uploads, dates.moment(recorded) if recorded.strip() else None
    upload = uploads.begin(printable(name), visit.account.name, began, int(request.headers.get("content-length", 0)))
    digest = hashlib.sha256()

    def keep(chunk: bytes) -> None:
        uploads.check_room(len(chunk))
        digest.update(chunk)
        upload.file.write(chunk)

    try:
        async for chunk in request.stream():
            await run_in_threadpool(keep, chunk)
        upload.file.flush()
    except BaseException:
        upload.file.close()
        raise
    upload.sha256 = digest.hexdigest()
    uploads.submit(upload)
    return as_json(upload.search, 202)


@routes.get("/api/searches", **needs(Role.VIEWER, list[Search]))
def list_searches(visit: Here) -> Response:
    """The latest since the desk started."""
    return as_json(visit.desk.uploads.listed(visit.gallery))


@routes.get("/api/searches/{number}", **needs(Role.VIEWER, Search))
def show_search(visit: Here, number: Id) -> Response:
    """Its progress, and what it has found so far."""
    if (
        found := next((search for search in visit.desk.uploads.listed(visit.gallery) if search.id == number), None)
    ) is None:
        raise missing("search")
    return as_json(found)


@routes.delete("/api/searches/{number}", **needs(Role.REVIEWER, Search))
def cancel(visit: Here, number: Id) -> Response:
    """Stop it. What it has found stays."""
    if (found := visit.desk.uploads.cancel(number)) is None:
        raise missing("search")
    visit.gallery.audit("cancel-search")
    return as_json(found)
