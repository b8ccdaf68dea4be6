"""Finds the one face that a user's photo is meant to show."""

from pathlib import Path
from typing import NamedTuple

from stillyou.arrays import Pixels
from stillyou.errors import InputError
from stillyou.faces import boxes
from stillyou.faces.detect import Face
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import RgbPicture
from stillyou.faces.upright import find_upright, smallest_face_px

MAX_FACES = 500


class SeveralFaces(InputError):
    def __init__(self, label: Path | str, picture: RgbPicture, faces: list[Face]) -> None:
        places = "; ".join(
            f"{number} at x={face.box[0]:.0f}, y={face.box[1]:.0f}, {face.width:.0f} px wide"
            for number, face in enumerate(faces, 1)
        )
        super().__init__(f"{label}: {len(faces)} faces, from the left: {places}. Choose one with --face N.")
        self.thumbnails = [picture.rgb(boxes.square_around(face.box, 1.2), (64, 64)) for face in faces]


class Chosen(NamedTuple):
    picture: RgbPicture  # upright
    face: Face
    others: list[Face]
    notices: list[str]


def offer_faces(models: FaceModels, pixels: Pixels, label: Path | str) -> tuple[RgbPicture, list[Face]]:
    """The upright picture, and its faces as `choose_face` numbers them."""
    picture, faces, _ = _upright(models, pixels)
    return picture, _candidates(models, faces, label)


def choose_face(models: FaceModels, pixels: Pixels, label: Path | str, face_number: int | None) -> Chosen:
    picture, faces, notices = _upright(models, pixels)
    candidates = _candidates(models, faces, label)
    if face_number is None and len(candidates) > 1:
        raise SeveralFaces(label, picture, candidates)
    if face_number is not None and not 1 <= face_number <= len(candidates):
        raise InputError(f"{label}: there is no face {face_number}; the last is {len(candidates)}.")
    face = candidates[(face_number or 1) - 1]
    if face_number is None and any(models.detector.sure <= f.score < models.detector.certain for f in faces):
        notices.append("there may be a second, unclear face. The clear one was taken")
    return Chosen(picture, face, [other for other in faces if other is not face], notices)


def _candidates(models: FaceModels, faces: list[Face], label: Path | str) -> list[Face]:
    candidates = [face for face in faces if face.score >= models.detector.certain]
    if not candidates:
        raise InputError(f"{label}: no face found. Use a photo that shows the eyes, nose and mouth.")
    if len(candidates) > MAX_FACES:
        raise InputError(f"{label}: {len(candidates)} faces are over the limit of {MAX_FACES}. Crop it to the person.")
    return candidates


def _upright(models: FaceModels, pixels: Pixels) -> tuple[RgbPicture, list[Face], list[str]]:
    given = RgbPicture(pixels)
    picture, found = find_upright(models, given, smallest_face_px(given))
    faces = sorted(found.sure + found.faint, key=lambda face: face.box[0])
    return picture, faces, [] if picture is given else ["the picture was turned upright"]
