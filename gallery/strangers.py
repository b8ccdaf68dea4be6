"""Stages a photo of a stranger as both things that calibration compares: an enrolled photo and a passer-by."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stillyou.arrays import Floats, Pixels
from stillyou.faces.age import Age
from stillyou.faces.align import align
from stillyou.faces.degrade import SURROUNDINGS, Camera
from stillyou.faces.detect import Face
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import Picture, RgbPicture
from stillyou.faces.quality import quality
from stillyou.gallery.fusion import Fusion

VIEWS = 3


@dataclass(frozen=True)
class Stranger:
    photo: Floats  # (dimensions,)
    looks: Floats  # (looks, dimensions): what is matched after each view of their track
    age: Age | None = None  # estimated


class Covered(NamedTuple):
    """A stranger's embeddings: of their photo, and of one view behind a mask or sunglasses."""

    photo: Floats
    seen: Floats
    realigned: Floats
    restored: Floats


def looks_of(views: list[tuple[Floats, float]]) -> Floats:
    """From a track's embeddings and their qualities."""
    fusion = Fusion(*views[0])
    looks = [fusion.embedding]
    for view in views[1:]:
        fusion.add(*view)
        if fusion.embedding is not looks[-1]:
            looks.append(fusion.embedding)
    return np.array(looks)


def stage(models: FaceModels, picture: Picture, random: np.random.Generator) -> Stranger | None:
    """Walk the picture's central face past a random camera. None if it has no face."""
    if (found := models.central_chip(picture)) is None:
        return None
    face, chip = found
    seen = _views(models, Camera.random(random), picture, face, random, VIEWS)
    photo, *embeddings = models.embed([chip, *(view for _, view in seen)])
    views = [(embedding, quality(*view)) for embedding, view in zip(embeddings, seen, strict=True)]
    return Stranger(photo, looks_of(views or [(photo, 1.0)]), *models.examiner.estimate([chip]))


def stage_covered(models: FaceModels, picture: Picture, random: np.random.Generator) -> Covered | None:
    """None if the face, or its cover, is not found."""
    if (found := models.central_chip(picture)) is None:
        return None
    camera = replace(Camera.random(random), cover="mouth" if random.random() < 0.7 else "eyes")
    chips = [chip for _, chip in _views(models, camera, picture, found[0], random, 1)]
    for mended in models.embed_mended(models.examiner.examine(chips)):
        if mended is not None:
            return Covered(*models.embed([found[1], *chips]), *mended)
    return None


def _views(
    models: FaceModels, camera: Camera, picture: Picture, face: Face, random: np.random.Generator, count: int
) -> list[tuple[Face, Pixels]]:
    frames = [RgbPicture(camera.view(picture, face, random)) for _ in range(count)]
    guesses = [(frame, _middle(frame, face)) for frame in frames]
    return [
        (again, align(frame, again.landmarks))
        for frame, again in zip(frames, models.detector.refine(guesses), strict=True)
        if again.score >= models.detector.sure
    ]


def _middle(frame: Picture, face: Face) -> Face:
    """Where the face is in a camera's view. Its score of 0 stays if the detector does not find it there."""
    half = face.size / face.size.max() * frame.size[0] / SURROUNDINGS / 2
    return Face(np.r_[-half, half] + frame.size[0] / 2, face.landmarks, 0.0)
