"""Sightings, their evidence, and decisions on them."""

import re
from typing import Annotated, Literal

import msgspec
from fastapi import Path, Response
from pydantic import BaseModel, Field

from stillyou.faces import photos
from stillyou.faces.picture import resize
from stillyou.gallery import cases, clips, decisions, progression, sightings
from stillyou.gallery.decisions import MAX_NOTE, Decision, Verdict
from stillyou.gallery.enrolment import Enrolled
from stillyou.gallery.sightings import Shelf, Sighting
from stillyou.review.access import Before, Here, Id, Limit, Visit, as_json, missing, needs, router
from stillyou.review.accounts import Role
from stillyou.review.problems import without_commands
from stillyou.text import strangers_as_high

routes = router("sightings")
GROUPED_SHOWN = 24
THUMBNAIL_PX = 112


class Candidate(msgspec.Struct):
    sighting: Sighting
    case_id: int
    name: str | None
    strength: str  # in words
    age_today: float | None  # by the case's dates
    evidence: dict[str, list[int]]  # the sizes in bytes of its faces, scene, restored face and clip
    decisions: list[Decision]
    grouped: list[Sighting]  # later passes of this look-alike, the latest first


class NewDecision(BaseModel, extra="forbid"):
    verdict: Verdict
    note: str = Field("", max_length=MAX_NOTE)


class ChosenView(BaseModel, extra="forbid"):
    view: int = Field(1, ge=1)


def viewed(visit: Visit, number: int) -> Sighting:
    if (sighting := sightings.find(visit.gallery, number)) is None:
        raise missing("sighting")
    visit.desk.note_view(visit.gallery, sighting.case, sighting=number)
    return sighting


def candidate(visit: Visit, number: int) -> Candidate:
    gallery, sighting = visit.gallery, viewed(visit, number)
    case = cases.get(gallery, sighting.case)
    return Candidate(
        sighting,
        case.id,
        case.name,
        strangers_as_high(sighting.chance),
        progression.age_today(gallery, sighting.photo),
        sightings.sizes_of_evidence(gallery, number),
        decisions.of_sighting(gallery, number),
        sightings.grouped_under(gallery, number, GROUPED_SHOWN),
    )


@routes.get("/api/sightings", **needs(Role.VIEWER, list[Sighting]))
def list_sightings(visit: Here, state: Shelf = "waiting", before: Before = None, limit: Limit = 50) -> Response:
    """The newest first. `waiting` is the queue: new, awaiting, unsure and disputed."""
    visit.desk.note_view(visit.gallery, None, "list", of="sightings")
    return as_json(sightings.on_shelf(visit.gallery, state, before, limit))


@routes.get("/api/sightings/{number}", **needs(Role.VIEWER, Candidate))
def show_sighting(visit: Here, number: Id) -> Response:
    """All that the queue shows of it."""
    return as_json(candidate(visit, number))


@routes.post("/api/sightings/{number}/decisions", **needs(Role.REVIEWER, Sighting))
def decide(visit: Here, number: Id, decision: NewDecision) -> Response:
    """Your latest verdict counts, once."""
    viewed(visit, number)
    note, needed = decision.note.strip(), visit.desk.confirmations
    return as_json(decisions.decide(visit.gallery, number, decision.verdict, note, needed))


@routes.post("/api/sightings/{number}/template", **needs(Role.REVIEWER, Enrolled, status=201))
def enrol_view(visit: Here, number: Id, chosen: ChosenView) -> Response:
    """Search with a view of a confirmed sighting from now on, as with a photo."""
    sighting = viewed(visit, number)
    decisions.require_confirmed(visit.gallery, number)
    enrolled = visit.desk.studio.enrol_view(visit.gallery, sighting, chosen.view)
    enrolled.notices = list(map(without_commands, enrolled.notices))
    return as_json(enrolled, 201)


@routes.get("/api/sightings/{number}/thumbnail", **needs(Role.VIEWER, "image/jpeg"))
def show_thumbnail(visit: Here, number: Id) -> Response:
    """For lists. The audit log has it as part of the list, not as a view of the sighting."""
    sighting = sightings.find(visit.gallery, number)
    if not (faces := sightings.evidence_of(visit.gallery, sighting).faces if sighting else None):
        raise missing("sighting")
    visit.desk.note_view(visit.gallery, None, "list", of="sightings")
    face = resize(photos.decode(faces[0]), (THUMBNAIL_PX, THUMBNAIL_PX))
    return Response(photos.encode(face), media_type="image/jpeg")


@routes.get("/api/sightings/{number}/faces/{view}", **needs(Role.VIEWER, "image/jpeg"))
def show_view(visit: Here, number: Id, view: Annotated[int, Path(ge=1)]) -> Response:
    """The camera's views, the best first."""
    faces = sightings.evidence_of(visit.gallery, viewed(visit, number)).faces
    if view > len(faces):
        raise missing("view")
    return Response(faces[view - 1], media_type="image/jpeg")


@routes.get("/api/sightings/{number}/pictures/{kind}", **needs(Role.VIEWER, "image/jpeg"))
def show_picture(visit: Here, number: Id, kind: Literal["scene", "restored"]) -> Response:
    """The scene with all else blurred, or the restored face, which is generated."""
    if (jpeg := getattr(sightings.evidence_of(visit.gallery, viewed(visit, number)), kind)) is None:
        raise missing("picture")
    return Response(jpeg, media_type="image/jpeg")


@routes.get("/api/sightings/{number}/clip", **needs(Role.VIEWER, "video/mp4"))
def show_clip(visit: Here, number: Id) -> Response:
    """A few seconds, with everything but the person's head blurred."""
    if not (moments := sightings.evidence_of(visit.gallery, viewed(visit, number)).clip):
        raise missing("clip")
    video, headers = clips.as_mp4(moments), {"Accept-Ranges": "bytes"}
    if wanted := re.fullmatch(r"bytes=(\d{1,12})-(\d{0,12})", visit.request.headers.get("range", "")):  # as Safari must
        first, last = int(wanted[1]), min(int(wanted[2] or len(video)), len(video) - 1)
        if first <= last:
            headers["Content-Range"] = f"bytes {first}-{last}/{len(video)}"
            return Response(video[first : last + 1], 206, headers, "video/mp4")
    return Response(video, 200, headers, "video/mp4")
