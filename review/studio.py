"""The desk's work with models. They serve one request at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from stillyou.arrays import Pixels
from stillyou.errors import InputError, UsageError
from stillyou.faces import photos
from stillyou.faces.detect import Face
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import RgbPicture
from stillyou.gallery import binding, cases, matching, progression, sightings
from stillyou.gallery.cases import Case, Details
from stillyou.gallery.choosing import offer_faces
from stillyou.gallery.database import Gallery
from stillyou.gallery.enrolment import Enrolled, Enroller
from stillyou.gallery.sightings import Sighting


class Studio:
    def __init__(self, models: FaceModels) -> None:
        self._models, self._lock = models, threading.Lock()

    def faces(self, content: bytes, label: str) -> tuple[RgbPicture, list[Face]]:
        with self._lock:
            return offer_faces(self._models, photos.read_photo(content, label), label)

    def enrol(self, gallery: Gallery, details: Details, content: bytes, label: str, face: int | None) -> Enrolled:
        with self._writing(gallery):
            enroller = Enroller(gallery, self._models)
            return enroller.enrol(details, [enroller.check(content, face, label)])

    def enrol_view(self, gallery: Gallery, sighting: Sighting, view: int) -> Enrolled:
        """Views count from 1."""
        faces = sightings.evidence_of(gallery, sighting).faces
        if view > len(faces):
            raise InputError(f"sighting {sighting.id} has no view {view}.")
        with self._writing(gallery):
            enroller = Enroller(gallery, self._models)
            checked = replace(enroller.check(faces[view - 1], label=f"view {view}"), from_sighting=sighting.id)
            return enroller.enrol(Details(sighting.case, taken=sighting.seen_at and sighting.seen_at[:10]), [checked])

    def amend(self, gallery: Gallery, case: Case, details: Details) -> None:
        with self._writing(gallery):
            cases.amend(gallery, details)
            progression.catch_up(gallery, self._models, binding.pack_ageing(self._models.pack), case.id)

    def aged(self, gallery: Gallery, photo: int, years: float) -> Pixels | None:
        with self._lock:
            return progression.aged(gallery, self._models, photo, years)

    def sheet(self, gallery: Gallery, photo: int) -> Pixels | None:
        with self._lock:
            return progression.sheet(gallery, self._models, photo)

    @contextmanager
    def _writing(self, gallery: Gallery) -> Iterator[None]:
        if matching.stale(gallery, self._models.pack.weights):
            raise UsageError("the gallery's pack has changed. Start the desk again.")
        with self._lock:
            yield
