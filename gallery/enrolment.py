"""Checks photos, and stores them with their templates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from stillyou.arrays import Floats, Pixels
from stillyou.errors import InputError
from stillyou.faces import boxes, photos, redact
from stillyou.faces.align import align
from stillyou.faces.detect import Face
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import RgbPicture
from stillyou.faces.quality import sharpness
from stillyou.files import sha256
from stillyou.gallery import cases
from stillyou.gallery.binding import add_template, calibration_if_any, claim, template_of
from stillyou.gallery.cases import Details
from stillyou.gallery.database import Gallery, now
from stillyou.gallery.matching import Matcher

MIN_WIDTH_PX = 36
MIN_SHARPNESS = 0.25  # below it, a blurred photo no longer matches its own sharp original reliably
STORED_PX = 640
STORED_SURROUNDINGS = 2.0  # the stored picture's side, in face heights
UNLIKE = 0.01  # a photo that 1 stranger in 100 matches better seems to be of someone else


class SeveralFaces(InputError):
    def __init__(self, path: Path, picture: RgbPicture, faces: list[Face]) -> None:
        places = "; ".join(
            f"{number} at x={face.box[0]:.0f}, y={face.box[1]:.0f}, {face.width:.0f} px wide"
            for number, face in enumerate(faces, 1)
        )
        super().__init__(f"{path}: {len(faces)} faces, from the left: {places}. Choose one with --face N.")
        self.thumbnails = [picture.rgb(boxes.square_around(face.box, 1.2), (64, 64)) for face in faces]


@dataclass(frozen=True)
class CheckedPhoto:
    path: Path
    origin: str  # the SHA-256 of the file, and the number of the face
    pixels: Pixels  # as stored
    embedding: Floats
    notices: list[str]


@dataclass
class Enrolled:
    case: str
    added: list[int] = field(default_factory=list)  # photo ids
    already_there: int = 0
    notices: list[str] = field(default_factory=list)


class Enroller:
    def __init__(self, gallery: Gallery, models: FaceModels) -> None:
        self._gallery, self._models = gallery, models
        calibration = calibration_if_any(gallery, models.pack)
        self._known = Matcher.of_gallery(gallery, models.pack.weights, calibration) if calibration else None

    def check(self, path: Path, face_number: int | None = None) -> CheckedPhoto:
        """Refuses, with the reason, a photo that would not be safe to search with."""
        picture, faces, notices = self._upright(photos.read_photo(path))
        candidates = [face for face in faces if face.score >= self._models.detector.certain]
        if not candidates:
            raise InputError(f"{path}: no face found. Use a photo that shows the eyes, nose and mouth.")
        if face_number is None and len(candidates) > 1:
            raise SeveralFaces(path, picture, candidates)
        if face_number is not None and not 1 <= face_number <= len(candidates):
            raise InputError(f"{path}: there is no face {face_number}; the last is {len(candidates)}.")
        face = candidates[(face_number or 1) - 1]
        if face.width < MIN_WIDTH_PX:
            raise InputError(
                f"{path}: the face is too small ({face.width:.0f} px wide, {MIN_WIDTH_PX} needed) and would match "
                "strangers. Use the original, or scan it at a higher resolution."
            )
        if sharpness(align(picture, face.landmarks)) < MIN_SHARPNESS:
            raise InputError(f"{path}: the face is too blurred and would match strangers. Use a sharper photo.")
        if face_number is None and any(
            self._models.detector.sure <= f.score < self._models.detector.certain for f in faces
        ):
            notices.append("there may be a second, unclear face. The clear one was taken")

        around = boxes.square_around(face.box, STORED_SURROUNDINGS)
        pixels = redact.cut_out(picture, around, STORED_PX, face.box, [f.box for f in faces if f is not face])
        embedding = template_of(self._models, pixels)
        if embedding is None:
            raise InputError(f"{path}: the face is too hidden by the others. Use another photo.")
        origin = f"{sha256(path)}/{face_number or 1}"
        return CheckedPhoto(path, origin, pixels, embedding, notices)

    def enrol(self, details: Details, checked: Sequence[CheckedPhoto], *, reopen: bool = True) -> Enrolled:
        """All of the photos or none."""
        details.check()
        gallery, result = self._gallery, Enrolled(details.ref)
        added = []
        with gallery.transaction():
            claim(gallery, self._models.pack)
            if (known := cases.find(gallery, details.ref)) and known.closed_at:
                closed = f"case {known.ref} was closed on {known.closed_at[:10]}"
                if not reopen:
                    raise InputError(f"{closed}. To open it again, enrol a photo with --case.")
                result.notices.append(f"{closed}, and is now open again.")
            case_id = cases.save(gallery, details, correct=False)
            for photo in checked:
                if gallery.value("SELECT 1 FROM photos WHERE case_id = ? AND origin = ?", case_id, photo.origin):
                    gallery.execute(
                        "UPDATE photos SET taken = coalesce(?, taken) WHERE case_id = ? AND origin = ?",
                        *(details.taken, case_id, photo.origin),
                    )
                    result.already_there += 1
                    continue
                photo_id = gallery.execute(
                    "INSERT INTO photos (case_id, origin, taken, added_at, png) VALUES (?, ?, ?, ?, ?)",
                    *(case_id, photo.origin, details.taken, now(), photos.encode(photo.pixels, lossless=True)),
                ).lastrowid
                assert photo_id is not None
                add_template(gallery, photo_id, self._models.pack, photo.embedding)
                result.added.append(photo_id)
                added.append(photo)
            gallery.audit("enrol", details.ref, photos=result.added)
        for photo_id, photo in zip(result.added, added, strict=True):
            remarks = photo.notices + self._compare_with_known(details.ref, photo_id, photo.embedding)
            result.notices += [f"{photo.path}: {remark}." for remark in remarks]
        if cases.get(gallery, details.ref).state == "expired":
            result.notices.append(f"case {details.ref} has expired and is not searched for. Extend it with --expires.")
        return result

    def _compare_with_known(self, ref: str, photo_id: int, embedding: Floats) -> list[str]:
        """Photos years apart can seem unlike, and siblings alike, so a person has to judge: these only remark."""
        if self._known is None:
            return []
        remarks = []
        own = self._known.best(embedding, ref)
        if own and own.chance > UNLIKE:
            remarks.append(
                f"this seems to show someone else than the other photos of case {ref}. If it does, remove it with "
                f"`stillyou cases drop-photo REF {photo_id}`"
            )
        if others := [match.case for match in self._known.alerts(embedding) if match.case != ref]:
            remarks.append(
                f"this seems to show someone already enrolled, as case {others[0]}; only the closer will be sighted"
            )
        self._known.add([(ref, photo_id)], embedding[None])
        return remarks

    def _upright(self, pixels: Pixels) -> tuple[RgbPicture, list[Face], list[str]]:
        """A scan may lie on its side or its head. Detectors half find such a face, with useless landmarks."""
        certain = self._models.detector.certain
        min_face_px = max(16, max(pixels.shape) // 80)  # keeps the network's input to about 1280 px

        def turned(turns: int) -> tuple[float, RgbPicture, list[Face]]:
            picture = RgbPicture(np.ascontiguousarray(np.rot90(pixels, turns)))
            found = self._models.find(picture, min_face_px)
            faces = sorted(found.sure + found.faint, key=lambda face: face.box[0])
            return max((face.score for face in faces), default=0.0), picture, faces

        score, picture, faces = turned(0)
        if score < certain + (1 - certain) * 0.55:
            other_score, other_picture, other_faces = max(map(turned, (1, 2, 3)), key=lambda trial: trial[0])
            if other_score > max(score + 0.015, certain + (1 - certain) / 3):
                return other_picture, other_faces, ["the picture was turned upright"]
        return picture, faces, []
