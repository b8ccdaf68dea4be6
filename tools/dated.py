"""Reads the people that an ageing is fitted on."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from stillyou.errors import InputError
from stillyou.faces.models import FaceModels
from stillyou.gallery import progression
from stillyou.gallery.ageing_fit import Dated
from stillyou.tools import output
from stillyou.trainer.layouts import Photo, PhotoSet

MAX_GENERATED = 300  # people; their twenty faces each take half a second


def dated_faces(models: FaceModels, paths: Sequence[Path]) -> list[Dated]:
    """Every photo with a person and an age, of any split. One of each person has its generated faces too."""
    people: dict[str, list[tuple[PhotoSet, Photo]]] = defaultdict(list)
    for photos in map(PhotoSet, paths):
        for photo in sorted(photos.photos, key=lambda photo: photo.age or 0):
            if photo.person and photo.age is not None:
                people[f"{photos.path}: {photo.person}"].append((photos, photo))
    faces = []
    for number, person in enumerate(output.tracked(list(people), "Reading the people")):
        for index, (photos, photo) in enumerate(people[person]):
            try:
                found = models.central_chip(photos.picture(photo))
            except InputError as error:
                output.notice(str(error))
                continue
            if found:
                years = photo.age or 0
                wanted = number < MAX_GENERATED and index == len(people[person]) // 4  # young, but seldom a baby
                made = progression.generated(models, found[1], years, photo.gender) if wanted else None
                faces.append(Dated(person, years, models.embed([found[1]])[0], made))
    return faces
