"""Enrolling and searching from Python. Nothing else in the package is promised to stay as it is."""

import os
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Self

from stillyou.engines.backends import Backend
from stillyou.errors import InputError, StillyouError, UsageError
from stillyou.faces.models import FaceModels
from stillyou.gallery import dates
from stillyou.gallery.cases import Details
from stillyou.gallery.database import Gallery
from stillyou.gallery.enrolment import Enrolled, Enroller
from stillyou.gallery.sightings import Sighting
from stillyou.stream import recordings
from stillyou.stream.messages import Completed, Stopped
from stillyou.stream.search import Search
from stillyou.stream.site import MAX_FALSE_ALERT_RATE
from stillyou.tools import startup

__all__ = ["Enrolled", "Found", "Home", "InputError", "Sighting", "StillyouError", "UsageError"]
File = str | os.PathLike[str]
Day = str | date | None


@dataclass(frozen=True)
class Found:
    sightings: list[Sighting]
    problems: list[str]  # what was not searched, and why. Only if it is empty does no sighting mean not found


class Home:
    """A gallery, as `--home` names it. Use it in a `with` block."""

    def __init__(self, folder: File, pack: File | None = None, backend: str = "auto") -> None:
        if backend not in list(Backend):
            raise UsageError(f"the backend is one of {', '.join(Backend)}.")
        self._pack, self._backend, self._opened = os.fspath(pack) if pack else None, Backend(backend), ExitStack()
        self._gallery = self._opened.enter_context(Gallery(Path(folder)))

    def enroll(
        self,
        case: str,
        *photos: File | bytes,
        name: str | None = None,
        born: Day = None,
        taken: Day = None,
        expires: Day = None,
        gender: str | None = None,
        face: int | None = None,
    ) -> Enrolled:
        """Open a case, or add to it: all of the photos or none. A photo is a path, or a file's content."""
        if not photos or (face and len(photos) > 1):
            raise UsageError("give at least one photo, and with `face` only one.")
        born, taken, expires = (None if day is None else str(day) for day in (born, taken, expires))
        details, enroller = (
            Details.typed(case, name, born, taken, expires, gender),
            Enroller(self._gallery, self._models),
        )
        checked = [
            enroller.check(photo, face, f"photo {number}")
            if isinstance(photo, bytes)
            else enroller.check(Path(photo), face)
            for number, photo in enumerate(photos, 1)
        ]
        return enroller.enrol(details, checked)

    def search(self, *paths: File, recorded: Day = None, false_alert_rate: float | None = None) -> Found:
        """Videos, pictures and folders of either. The sightings are stored too."""
        if false_alert_rate is not None and not 0 < false_alert_rate <= MAX_FALSE_ALERT_RATE:
            raise UsageError(f"false_alert_rate lies above 0 and up to {MAX_FALSE_ALERT_RATE}.")
        began = None if recorded is None else dates.moment(str(recorded))
        startup.announce_cases(self._gallery, needed=True)
        settings = startup.search_settings(
            self._gallery, self._pack, self._backend, recorded=began, false_alert_rate=false_alert_rate
        )
        media, found = recordings.collect([os.fspath(path) for path in paths]), []
        with closing(Search(self._gallery, settings, media.sources, media.locations).events()) as events:
            for event in events:
                if isinstance(event, Completed):
                    found.append(event)
                elif isinstance(event, Stopped) and event.error:
                    media.errors.append(event.error)
        found.sort(key=lambda event: (event.source, event.sighting.start_s))
        return Found([event.sighting for event in found], media.errors)

    @cached_property
    def _models(self) -> FaceModels:
        pack = startup.ready_pack(self._gallery, self._pack, self._backend)
        return self._opened.enter_context(startup.ready_models(pack, self._backend))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()
