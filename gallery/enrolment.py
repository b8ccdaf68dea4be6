"""Checks photos, and stores them with their templates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from stillyou.arrays import Floats, Pixels
from stillyou.errors import InputError
from stillyou.faces import boxes, photos, redact
from stillyou.faces.align import align
from stillyou.faces.models import FaceModels
from stillyou.faces.quality import sharpness
from stillyou.files import sha256
from stillyou.gallery import cases, decisions, progression
from stillyou.gallery.binding import add_template, calibration_if_any, chip_of, claim
from stillyou.gallery.cases import Details
from stillyou.gallery.choosing import choose_face
from stillyou.gallery.database import Gallery, now
from stillyou.gallery.matching import Entry, Matcher, Probe, entries

MIN_WIDTH_PX = 36
MIN_SHARPNESS = 0.25  # below it, a blurred photo no longer matches its own sharp original reliably
STORED_PX = 640
STORED_SURROUNDINGS = 2.0  # the stored picture's side, in face heights
UNLIKE = 0.01  # a photo that 1 stranger in 100 matches better seems to be of someone else


@dataclass(frozen=True)
class CheckedPhoto:
    label: str
    origin: str  # the SHA-256 of the file, and the number of the face
    pixels: Pixels  # as stored
    chip: Pixels
    embedding: Floats
    estimated_age: float
    notices: list[str]
    from_sighting: int | None = None


@dataclass
class Enrolled:
    case: str
    added: list[int] = field(default_factory=list)  # photo ids
    already_there: int = 0
    notices: list[str] = field(default_factory=list)


class Enroller:
    def __init__(self, gallery: Gallery, models: FaceModels) -> None:
        self._gallery, self._models = gallery, models
        self._calibration = calibration_if_any(gallery, models.pack)
        self._ageing = self._calibration.ageing if self._calibration else None
        self._known: Matcher | None = None

    def check(self, file: Path | bytes, face_number: int | None = None, label: str | None = None) -> CheckedPhoto:
        """Refuses, with the reason, a photo that would not be safe to search with. Content needs a `label`."""
        label = label or str(file)
        picture, face, others, notices = choose_face(self._models, photos.read_photo(file, label), label, face_number)
        if face.width < MIN_WIDTH_PX:
            raise InputError(
                f"{label}: the face is too small ({face.width:.0f} px wide, {MIN_WIDTH_PX} needed) and would match "
                "strangers. Use the original, or scan it at a higher resolution."
            )
        if sharpness(align(picture, face.landmarks)) < MIN_SHARPNESS:
            raise InputError(f"{label}: the face is too blurred and would match strangers. Use a sharper photo.")

        around = boxes.square_around(face.box, STORED_SURROUNDINGS)
        pixels = redact.cut_out(picture, around, STORED_PX, face.box, [other.box for other in others])
        if (chip := chip_of(self._models, pixels)) is None:
            raise InputError(f"{label}: the face is too hidden by the others. Use another photo.")
        origin = f"{sha256(file)}/{face_number or 1}"
        years = self._models.examiner.estimate([chip])[0].years
        return CheckedPhoto(label, origin, pixels, chip, self._models.embed([chip])[0], years, notices)

    def enrol(self, details: Details, checked: Sequence[CheckedPhoto], *, reopen: bool = True) -> Enrolled:
        """All of the photos or none."""
        details.check()
        gallery, result = self._gallery, Enrolled(details.ref)
        added = []
        if self._calibration and not self._known:  # photos are compared with each other by their own templates alone
            plain = replace(self._calibration, ageing=None)
            self._known = Matcher(plain, entries(gallery, plain))
        with gallery.transaction():
            claim(gallery, self._models.pack)
            for photo in checked:
                if photo.from_sighting:
                    decisions.require_confirmed(gallery, photo.from_sighting)
            if (known := cases.find(gallery, details.ref)) and known.closed_at:
                closed = f"case {known.ref} was closed on {known.closed_at[:10]}"
                if not reopen:
                    raise InputError(f"{closed}. To open it again, enrol a photo with --case.")
                result.notices.append(f"{closed}, and is now open again.")
            case_id = cases.save(gallery, details, correct=False)
            for photo in checked:
                if gallery.value("SELECT 1 FROM photos WHERE case_id = ? AND origin = ?", case_id, photo.origin):
                    if (
                        details.taken
                        and gallery.execute(
                            "UPDATE photos SET taken = ? WHERE case_id = ? AND origin = ? AND taken IS NOT ?",
                            *(details.taken, case_id, photo.origin, details.taken),
                        ).rowcount
                    ):
                        cases.forget_age_groups(gallery, case_id)
                    result.already_there += 1
                    continue
                png = photos.encode(photo.pixels, lossless=True)
                photo_id = gallery.execute(
                    "INSERT INTO photos (case_id, origin, taken, added_at, png, estimated_age, from_sighting) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?)",
                    *(case_id, photo.origin, details.taken, now(), png, photo.estimated_age, photo.from_sighting),
                ).lastrowid
                assert photo_id is not None
                add_template(gallery, photo_id, self._models.pack.weights, photo.embedding)
                result.added.append(photo_id)
                added.append(photo)
            gallery.audit("enrol", details.ref, photos=result.added)
        progression.catch_up(gallery, self._models, self._ageing, case_id)
        for photo_id, photo in zip(result.added, added, strict=True):
            remarks = photo.notices + self._compare_with_known(details.ref, photo_id, photo.embedding)
            result.notices += [f"{photo.label}: {remark}." for remark in remarks]
        if cases.get(gallery, details.ref).state == "expired":
            result.notices.append(f"case {details.ref} has expired and is not searched for. Extend it with --expires.")
        return result

    def _compare_with_known(self, ref: str, photo_id: int, embedding: Floats) -> list[str]:
        """Photos years apart can seem unlike, and siblings alike, so a person has to judge: these only remark."""
        if self._known is None:
            return []
        remarks, compared = [], self._known.compare(Probe(embedding))
        own = compared.best(ref)
        if own and own.chance > UNLIKE:
            remarks.append(
                f"this seems to show someone else than the other photos of case {ref}. If it does, remove it with "
                f"`stillyou cases drop-photo REF {photo_id}`"
            )
        if others := [match.case for match in compared.alerts() if match.case != ref]:
            remarks.append(
                f"this seems to show someone already enrolled, as case {others[0]}; only the closer will be sighted"
            )
        self._known.add(Entry(ref, photo_id, embedding))
        return remarks
