"""Counts the strangers who raise an alert, and the enrolled people who do, through the real stages."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stillyou.errors import InputError
from stillyou.faces.degrade import Camera
from stillyou.faces.models import MIN_FACE_PX, FaceModels
from stillyou.faces.picture import RgbPicture
from stillyou.gallery import progression
from stillyou.gallery.binding import set_calibration
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.cases import Details
from stillyou.gallery.database import Gallery
from stillyou.gallery.enrolment import CheckedPhoto, Enroller
from stillyou.gallery.matching import entries
from stillyou.stream.analyse import Analyser
from stillyou.stream.messages import Analysed, Frame, Settings, Sighted, Source
from stillyou.stream.motion import LOOK_EVERY_S
from stillyou.stream.record import Recorder
from stillyou.trainer.datasets import Dataset
from stillyou.trainer.evaluation import Figure, Tracked

GALLERY_SIZES = (1, 20, 100, 800)
TRACK_VIEWS = 30
Walk = Callable[[RgbPicture, int], list[Analysed]]  # how a picture passes the camera, given a seed
_SOURCES = {0: Source("staged", "video")}
_NO_EVIDENCE = RgbPicture(np.zeros((256, 256, 3), np.uint8))


@dataclass
class Stage:
    """Walks people past a camera once, and shows what was analysed to any number of galleries."""

    models: FaceModels
    calibration: Calibration
    rate: float
    tracked: Tracked

    def still(self, picture: RgbPicture) -> list[Analysed]:
        return self._analyse([picture])

    def track(self, picture: RgbPicture, seed: int, *, masked: bool = False) -> list[Analysed]:
        """Small, shaken, compressed views from a camera of its own. Some people wear a mask anyway."""
        if (found := self.models.central_chip(picture)) is None:
            return []
        random = np.random.default_rng([TRACK_VIEWS, seed])
        camera = replace(Camera.random(random), cover="mouth") if masked else Camera.random(random)
        return self._analyse(RgbPicture(camera.view(picture, found[0], random)) for _ in range(TRACK_VIEWS))

    def photos(self, dataset: Dataset, files: Sequence[str], count: int | None = None) -> dict[str, CheckedPhoto]:
        """Those that enrolment accepts, up to `count`."""
        checked: dict[str, CheckedPhoto] = {}
        with self._gallery() as gallery:
            enroller = Enroller(gallery, self.models)
            for file in self.tracked(files, f"Enrolling {dataset.name}"):
                with suppress(InputError):
                    checked[file] = enroller.check(dataset.content(file), label=file)
                if len(checked) == count:
                    break
        return checked

    def alerts(
        self, photos: dict[str, CheckedPhoto], people: Iterable[list[Analysed]], details: Sequence[Details] = ()
    ) -> list[set[str]]:
        """The cases that each person is taken for. `details` are for those cases that have any."""
        with self._gallery() as gallery:
            enroller = Enroller(gallery, self.models)
            known = {each.ref: each for each in details}
            for case, photo in photos.items():
                enroller.enrol(known.get(case, Details(case)), [photo])
            progression.catch_up(gallery, self.models, self.calibration.ageing)  # which need not be the pack's
            settings = Settings(pack="", false_alert_rate=self.rate)
            recorder = Recorder(self.calibration, entries(gallery, self.calibration), _SOURCES, settings)
            taken_for = []
            for frames in people:
                events = [event for frame in frames for event in recorder.step(frame, _NO_EVIDENCE)] + recorder.stop(0)
                taken_for.append({event.sighting.case for event in events if isinstance(event, Sighted)})
            return taken_for

    def _analyse(self, pictures: Iterable[RgbPicture]) -> list[Analysed]:
        analyser = Analyser(self.models, _SOURCES, MIN_FACE_PX)
        results = []
        for index, picture in enumerate(pictures):
            regions = [(0, 0, *picture.size)] if index else None
            frame = Frame(0, index * LOOK_EVERY_S, None, 0, regions, picture.size, False, True)
            results += analyser.step([(frame, picture)])
        return results

    @contextmanager
    def _gallery(self) -> Iterator[Gallery]:
        with tempfile.TemporaryDirectory(prefix="stillyou-") as home, Gallery(Path(home)) as gallery:
            gallery.execute("PRAGMA synchronous = OFF")
            set_calibration(gallery, self.models.pack, self.calibration)
            yield gallery


def strangers(
    stage: Stage, data: Path, limit: int | None, walk: Walk, protocol: str, kind: str = ""
) -> Iterator[Figure]:
    """LFW's strangers against galleries of portraits. Those who are not seen at all do not count."""
    lfw, portraits = Dataset(data, "lfw"), Dataset(data, "portraits")
    files = stage.tracked([row["file"] for row in lfw.table("strangers")][:limit], "Strangers")
    passes = (walk(lfw.picture(file), seed) for seed, file in enumerate(files))
    seen = [frames for frames in passes if any(frame.views for frame in frames)]
    photos = list(
        stage.photos(portraits, portraits.files(), min(GALLERY_SIZES[-1], limit or GALLERY_SIZES[-1])).items()
    )
    for size in sorted({min(size, len(photos)) for size in GALLERY_SIZES}):
        rate = 1000 * float(np.mean([bool(cases) for cases in stage.alerts(dict(photos[:size]), seen)]))
        yield Figure(protocol, f"{kind}alerts, {size} enrolled", rate, "in 1,000", len(seen))


def second_photos(lfw: Dataset) -> dict[str, str]:
    """For one photo of each person who has two, the other."""
    by_person = {pair["a"].rpartition("_")[0]: pair for pair in lfw.table("pairs") if pair["same"] == "1"}
    return {pair["a"]: pair["b"] for pair in by_person.values()}


def found(stage: Stage, data: Path, people: int = 100) -> Iterator[Figure]:
    """People of LFW, enrolled from one photo and searched for in another."""
    lfw = Dataset(data, "lfw")
    others = second_photos(lfw)
    photos = stage.photos(lfw, list(others), people)
    pictures = [lfw.picture(others[case]) for case in photos]
    for how, passes in (
        ("in a photo", map(stage.still, pictures)),
        ("on a poor camera", map(stage.track, pictures, range(people))),
    ):
        hits = [case in cases for case, cases in zip(photos, stage.alerts(photos, passes), strict=True)]
        yield Figure("found", f"{len(photos)} enrolled, {how}", 100 * float(np.mean(hits)), "%", len(hits))
