"""Finds the one face that a user's photo is meant to show."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from stillyou.arrays import Pixels
from stillyou.errors import InputError
from stillyou.faces import boxes
from stillyou.faces.detect import Face
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import RgbPicture


class SeveralFaces(InputError):
    def __init__(self, path: Path, picture: RgbPicture, faces: list[Face]) -> None:
        places = "; ".join(
            f"{number} at x={face.box[0]:.0f}, y={face.box[1]:.0f}, {face.width:.0f} px wide"
            for number, face in enumerate(faces, 1)
        )
        super().__init__(f"{path}: {len(faces)} faces, from the left: {places}. Choose one with --face N.")
        self.thumbnails = [picture.rgb(boxes.square_around(face.box, 1.2), (64, 64)) for face in faces]


class Chosen(NamedTuple):
    picture: RgbPicture  # upright
    face: Face
    others: list[Face]
    notices: list[str]


def choose_face(models: FaceModels, pixels: Pixels, path: Path, face_number: int | None) -> Chosen:
    picture, faces, notices = _upright(models, pixels)
    candidates = [face for face in faces if face.score >= models.detector.certain]
    if not candidates:
        raise InputError(f"{path}: no face found. Use a photo that shows the eyes, nose and mouth.")
    if face_number is None and len(candidates) > 1:
        raise SeveralFaces(path, picture, candidates)
    if face_number is not None and not 1 <= face_number <= len(candidates):
        raise InputError(f"{path}: there is no face {face_number}; the last is {len(candidates)}.")
    face = candidates[(face_number or 1) - 1]
    if face_number is None and any(models.detector.sure <= f.score < models.detector.certain for f in faces):
        notices.append("there may be a second, unclear face. The clear one was taken")
    return Chosen(picture, face, [other for other in faces if other is not face], notices)


def _upright(models: FaceModels, pixels: Pixels) -> tuple[RgbPicture, list[Face], list[str]]:
    """A scan may lie on its side or its head. Detectors half find such a face, with useless landmarks."""
    certain = models.detector.certain
    min_face_px = max(16, max(pixels.shape) // 80)  # keeps the network's input to about 1280 px

    def turned(turns: int) -> tuple[float, RgbPicture, list[Face]]:
        picture = RgbPicture(np.ascontiguousarray(np.rot90(pixels, turns)))
        found = models.find(picture, min_face_px)
        faces = sorted(found.sure + found.faint, key=lambda face: face.box[0])
        return max((face.score for face in faces), default=0.0), picture, faces

    score, picture, faces = turned(0)
    if score < certain + (1 - certain) * 0.55:
        other_score, other_picture, other_faces = max(map(turned, (1, 2, 3)), key=lambda trial: trial[0])
        if other_score > max(score + 0.015, certain + (1 - certain) / 3):
            return other_picture, other_faces, ["the picture was turned upright"]
    return picture, faces, []
