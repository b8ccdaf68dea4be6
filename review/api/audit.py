"""The audit log."""

from typing import Annotated

import msgspec
from fastapi import Depends, Response

from stillyou.errors import InputError
from stillyou.gallery import audit
from stillyou.review.access import Before, Here, Limit, as_json, needs, router
from stillyou.review.accounts import Role

routes = router("audit")
Wanted = Annotated[audit.Filter, Depends()]


class Verification(msgspec.Struct):
    whole: bool
    message: str


@routes.get("/api/audit", **needs(Role.ADMIN, list[audit.Row]))
def list_rows(visit: Here, wanted: Wanted, before: Before = None, limit: Limit = 100) -> Response:
    """The newest first. `since` and `until` are days in UTC, both included."""
    return as_json(audit.page(visit.gallery, wanted, before, limit))


@routes.get("/api/audit.csv", **needs(Role.ADMIN, "text/csv"))
def export_rows(visit: Here, wanted: Wanted) -> Response:
    """All rows that fit the filter."""
    content = audit.as_csv(audit.everything(visit.gallery, wanted))
    visit.gallery.audit("export-audit")
    return Response(content, 200, {"Content-Disposition": 'attachment; filename="audit.csv"'}, "text/csv")


@routes.post("/api/audit/verify", **needs(Role.ADMIN, Verification))
def verify(visit: Here) -> Response:
    """Check the chain of hashes."""
    try:
        rows, last = audit.verify(visit.gallery)
    except InputError as error:
        return as_json(Verification(False, str(error)))
    return as_json(Verification(True, f"all {rows:,} rows are as they were written. The last hash is {last}."))
