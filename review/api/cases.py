"""Cases and their photos."""

import base64
from typing import Annotated
from urllib.parse import quote

import msgspec
from fastapi import Form, Query, Response, UploadFile
from pydantic import BaseModel
from starlette.formparsers import MultiPartParser

from stillyou.arrays import Box, Pixels
from stillyou.faces import photos
from stillyou.gallery import cases, dossier, progression, sightings
from stillyou.gallery.cases import Case, Details, Photo
from stillyou.gallery.sightings import Sighting
from stillyou.review.access import Before, Here, Id, Limit, Visit, as_json, missing, needs, router
from stillyou.review.accounts import Role
from stillyou.review.problems import without_commands
from stillyou.text import printable

routes = router("cases")
MAX_PHOTO_BYTES = 100_000_000
PREVIEW_PX, PORTRAIT_PX = 1280, 448
MultiPartParser.spool_max_size = MAX_PHOTO_BYTES  # a photo may show others, who must not reach a disk
Text = Annotated[str, Form(max_length=1000)]


class CaseFacts(msgspec.Struct):
    id: int
    case: str
    name: str | None
    born: str | None
    gender: str | None
    state: str
    opened_at: str
    expires: str
    closed_at: str | None
    photos: int
    sightings: int


class Offer(msgspec.Struct):
    preview: str  # the upright photo, as a data URL
    faces: list[Box]  # from the left, in shares of its width and height. The first is face 1


class Enrolment(msgspec.Struct):
    case: CaseFacts
    opened: bool  # by this photo
    photo: int | None  # null if the case had it already
    notices: list[str]


class Amendment(BaseModel, extra="forbid"):
    name: str | None = None
    born: str | None = None
    gender: str | None = None
    expires: str | None = None


def case_of(visit: Visit, number: int) -> Case:
    if (case := cases.by_id(visit.gallery, number)) is None:
        raise missing("case")
    return case


def viewed(visit: Visit, number: int) -> Case:
    case = case_of(visit, number)
    visit.desk.note_view(visit.gallery, case.ref)
    return case


@routes.get("/api/cases", **needs(Role.VIEWER, list[CaseFacts]))
def list_cases(
    visit: Here,
    q: Annotated[str, Query(max_length=200, description="Part of a reference or a name.")] = "",
    closed: bool = False,
    after: Annotated[str, Query(description="The last reference of the page before.")] = "",
    limit: Limit = 50,
) -> Response:
    """By reference."""
    visit.desk.note_view(visit.gallery, None, "list", of="cases")
    return as_json(list(map(_facts, cases.page(visit.gallery, q, closed, after, limit))))


@routes.post("/api/faces", **needs(Role.REVIEWER, Offer, max_bytes=MAX_PHOTO_BYTES))
def find_faces(visit: Here, photo: UploadFile) -> Response:
    """The faces of a photo, to choose from. Nothing is stored."""
    picture, faces = visit.desk.studio.faces(photo.file.read(), _label(photo))
    zoom = min(1.0, PREVIEW_PX / max(picture.size))
    width, height = (max(1, round(side * zoom)) for side in picture.size)
    preview = base64.b64encode(photos.encode(picture.rgb((0, 0, *picture.size), (width, height)))).decode()
    shares = [(face.box / (picture.size * 2)).clip(0, 1).tolist() for face in faces]
    return as_json(Offer(f"data:image/jpeg;base64,{preview}", shares))


@routes.post("/api/cases", **needs(Role.REVIEWER, Enrolment, status=201, max_bytes=MAX_PHOTO_BYTES))
def enrol(
    visit: Here,
    photo: UploadFile,
    case: Text,
    face: Annotated[int | None, Form(ge=1, description="Which of several faces.")] = None,
    name: Text = "",
    born: Text = "",
    taken: Text = "",
    expires: Text = "",
    gender: Text = "",
) -> Response:
    """Open a case with a photo, or add one to it."""
    gallery, details = visit.gallery, Details.typed(case, name, born, taken, expires, gender)
    before = cases.find(gallery, details.ref)
    enrolled = visit.desk.studio.enrol(gallery, details, photo.file.read(), _label(photo), face)
    facts, notices = _facts(cases.get(gallery, details.ref)), list(map(without_commands, enrolled.notices))
    return as_json(
        Enrolment(facts, not before or before.id != facts.id, next(iter(enrolled.added), None), notices), 201
    )


@routes.get("/api/cases/{number}", **needs(Role.VIEWER, CaseFacts))
def show_case(visit: Here, number: Id) -> Response:
    """One case, by its id."""
    return as_json(_facts(viewed(visit, number)))


@routes.patch("/api/cases/{number}", **needs(Role.REVIEWER, CaseFacts))
def amend(visit: Here, number: Id, amendment: Amendment) -> Response:
    """Correct or extend a case. What is left out or empty stays."""
    case = case_of(visit, number)
    visit.desk.studio.amend(visit.gallery, case, Details.typed(case.ref, **amendment.model_dump()))
    return as_json(_facts(case_of(visit, number)))


@routes.post("/api/cases/{number}/close", **needs(Role.ADMIN, CaseFacts))
def close(visit: Here, number: Id) -> Response:
    """Erase the person's name, photos, templates, sightings, evidence and notes, for good."""
    if not (case := case_of(visit, number)).closed_at:
        cases.close(visit.gallery, case)
    _scrub(visit)
    return as_json(_facts(case_of(visit, number)))


@routes.get("/api/cases/{number}/sightings", **needs(Role.VIEWER, list[Sighting]))
def timeline(visit: Here, number: Id, before: Before = None, limit: Limit = 50) -> Response:
    """Across all cameras and recordings, the latest first."""
    return as_json(sightings.timeline(visit.gallery, viewed(visit, number).id, before, limit))


@routes.get("/api/cases/{number}/dossier", **needs(Role.REVIEWER, "application/zip"))
def export(visit: Here, number: Id) -> Response:
    """Everything but the templates, with a SHA256SUMS file."""
    case = case_of(visit, number)
    visit.gallery.audit("export", case.ref, photos=case.photos, sightings=case.sightings)
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(dossier.file_name(case))}"}
    return Response(dossier.pack_up(visit.gallery, case), 200, headers, "application/zip")


@routes.get("/api/cases/{number}/photos", **needs(Role.VIEWER, list[Photo]))
def list_photos(visit: Here, number: Id) -> Response:
    """In the order of enrolment."""
    return as_json(cases.photos(visit.gallery, viewed(visit, number)))


@routes.get("/api/photos/{number}", **needs(Role.VIEWER, "image/jpeg"))
def show_photo(visit: Here, number: Id) -> Response:
    """The enrolled face."""
    viewed(visit, _owner(visit, number))
    return Response(cases.portrait_of(visit.gallery, number, PORTRAIT_PX), media_type="image/jpeg")


@routes.get("/api/photos/{number}/aged", **needs(Role.VIEWER, "image/jpeg"))
def show_aged(visit: Here, number: Id, age: Annotated[float | None, Query(ge=0, le=120)] = None) -> Response:
    """Generated: the face at an age; by default today's, if the case's dates give that."""
    viewed(visit, _owner(visit, number))
    age = progression.age_today(visit.gallery, number) if age is None else age
    return _generated(None if age is None else visit.desk.studio.aged(visit.gallery, number, age))


@routes.get("/api/photos/{number}/sheet", **needs(Role.VIEWER, "image/jpeg"))
def show_sheet(visit: Here, number: Id) -> Response:
    """Generated: the face in ten age groups."""
    viewed(visit, _owner(visit, number))
    return _generated(visit.desk.studio.sheet(visit.gallery, number))


@routes.delete("/api/photos/{number}", **needs(Role.ADMIN))
def drop_photo(visit: Here, number: Id) -> Response:
    """Erase a photo, and the sightings that matched it."""
    cases.drop_photo(visit.gallery, case_of(visit, _owner(visit, number)), number)
    _scrub(visit)
    return Response(status_code=204)


def _facts(case: Case) -> CaseFacts:
    return msgspec.convert({"id": case.id} | case.summary(), CaseFacts)


def _label(photo: UploadFile) -> str:
    return printable(photo.filename or "the photo")[:200]


def _owner(visit: Visit, photo: int) -> int:
    if (case_id := visit.gallery.value("SELECT case_id FROM photos WHERE id = ?", photo)) is None:
        raise missing("photo")
    return case_id


def _generated(pixels: Pixels | None) -> Response:
    if pixels is None:
        raise missing("picture")
    return Response(photos.encode(pixels), media_type="image/jpeg")


def _scrub(visit: Visit) -> None:
    """If a long read, such as a backup, is in the way, housekeeping finishes it."""
    with visit.gallery.waiting_at_most(3):
        visit.gallery.scrub()
