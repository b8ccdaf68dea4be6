"""Stages a photo of a stranger as both things that calibration compares: an enrolled photo and a passer-by."""

from dataclasses import dataclass

import numpy as np

from stillyou.arrays import Floats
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
    camera = Camera.random(random)
    frames = [RgbPicture(camera.view(picture, face, random)) for _ in range(VIEWS)]
    guesses = [(frame, _middle(frame, face)) for frame in frames]
    seen = [
        (again, align(frame, again.landmarks))
        for frame, again in zip(frames, models.detector.refine(guesses), strict=True)
        if again.score >= models.detector.sure
    ]
    photo, *embeddings = models.embed([chip, *(view for _, view in seen)])
    views = [(embedding, quality(*view)) for embedding, view in zip(embeddings, seen, strict=True)]
    return Stranger(photo, looks_of(views or [(photo, 1.0)]))


def _middle(frame: Picture, face: Face) -> Face:
    """Where the face is in a camera's view. Its score of 0 stays if the detector does not find it there."""
    half = face.size / face.size.max() * frame.size[0] / SURROUNDINGS / 2
    return Face(np.r_[-half, half] + frame.size[0] / 2, face.landmarks, 0.0)
