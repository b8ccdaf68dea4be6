"""The parts of `stillyou bench`. The commands run as users run them, start-up included."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from stillyou.arrays import unit
from stillyou.engines.backends import Backend
from stillyou.engines.packs import Pack
from stillyou.errors import StillyouError
from stillyou.faces.models import MIN_FACE_PX, load_models
from stillyou.gallery import cases
from stillyou.gallery.binding import add_template, set_calibration
from stillyou.gallery.calibration import Calibration
from stillyou.gallery.database import Gallery, now
from stillyou.machine import cores
from stillyou.text import counted
from stillyou.tools import output
from stillyou.tools.benchmarks import baselines, desk, footage, growth, live, rtsp, soak
from stillyou.tools.benchmarks.baselines import Run
from stillyou.tools.benchmarks.cast import ROUND_S, Cast
from stillyou.tools.benchmarks.footage import Walk

FPS, LIVE_FPS = 25, 15
LARGE_GALLERY = 10_000


@dataclass(frozen=True)
class Result:
    measure: str
    value: float
    unit: str

    def text(self) -> str:
        return f"{self.value:,.{0 if self.value % 1 == 0 or self.value >= 100 else 2}f} {self.unit}"


class Bench:
    def __init__(
        self,
        pack: Pack,
        calibration: Calibration,
        backend: Backend,
        data: Path,
        scratch: Path,
        work: Path,
        seconds: int,
    ) -> None:
        self._pack, self._backend, self._scratch, self._work, self._seconds = pack, backend, scratch, work, seconds
        with load_models(pack, backend) as models:
            output.say(f"Measuring the {models.describe()}, with {counted(cores(), 'core')}.")
            self._cast = Cast(data, models)
        self._calibration = calibration
        self._notes: list[str] = []
        self._scenes = {
            name: shown
            for name, walks in self._cast.script().items()
            if (shown := [w for w in walks if w.end_s <= seconds])
        }
        self._walks = [walk for walks in self._scenes.values() for walk in walks]
        with Gallery(scratch / "home") as gallery:
            set_calibration(gallery, pack, calibration)
        self._run("enroll", "--csv", str(self._cast.write_roster(scratch)))

    def search(self) -> Iterator[Result]:
        limit, ours = baselines.decode_alone(self._video), self._searched
        yield Result("decoding alone", limit.fps, "frames/s")
        yield Result("search", ours.fps, "frames/s")
        yield Result("search against decoding alone", ours.fps / limit.fps, "times")
        if self._backend == Backend.TENSORRT and "decoding on the CPU" not in str(self._notes):
            limit = baselines.nvdec_alone(self._video)
            yield Result("NVDEC alone", limit.fps, "frames/s")
            yield Result("search against NVDEC alone", ours.fps / limit.fps, "times")
        for name, walks in self._scenes.items():
            if enrolled := [walk for walk in walks if walk.case]:
                yield Result(f"found {name}", len(_found(ours, enrolled)), f"of {len(enrolled)}")
        yield Result("wrong or repeated sightings", len(ours.found) - len(_found(ours, self._walks)), "")

    def usual_script(self) -> Iterator[Result]:
        if self._pack.name != "opencv":
            output.notice("the usual script is left out: it runs only the opencv pack.")
            return
        theirs = self._baseline(baselines.usual_script(self._pack, self._scratch))
        yield Result("the usual script", theirs.fps, "frames/s")
        yield Result("search against the usual script", self._searched.fps / theirs.fps, "times")
        yield self._also_found("search finds of what the usual script does", self._searched, theirs)

    def every_frame(self) -> Iterator[Result]:
        ours, theirs = self._search("--every-frame"), self._baseline(baselines.insightface_way(self._pack, MIN_FACE_PX))
        yield Result("search --every-frame", ours.fps, "frames/s")
        yield Result("insightface's way", theirs.fps, "frames/s")
        yield Result("--every-frame against insightface's way", ours.fps / theirs.fps, "times")
        yield self._also_found("search finds of what --every-frame does", self._searched, ours)

    def large_gallery(self) -> Iterator[Result]:
        """The cases that are added are drawn from the calibration's cohorts, and have no picture."""
        few, home = self._search(), self._scratch / "large"
        shutil.copytree(self._scratch / "home", home)
        calibration, ageing, random = self._calibration, self._calibration.ageing, np.random.default_rng(0)
        with Gallery(home) as gallery, gallery.transaction():
            cohorts = random.integers(len(calibration.means), size=LARGE_GALLERY - len(self._cast.photos))
            noise = random.normal(0, calibration.means.shape[1] ** -0.5, calibration.means[cohorts].shape)
            for number, embedding in enumerate(unit(calibration.means[cohorts] + noise)):
                case_id = cases.save(gallery, cases.Details(f"drawn-{number}"), correct=False)
                photo_id = gallery.value(
                    "INSERT INTO photos (case_id, origin, added_at, png, estimated_age) "
                    "VALUES (?, '', ?, zeroblob(4096), 30) RETURNING id",
                    *(case_id, now()),
                )
                add_template(gallery, photo_id, self._pack.weights, embedding)
                if ageing:
                    for group, template in enumerate(ageing.templates(embedding, 30)):
                        add_template(gallery, photo_id, ageing.key, template, group)
        many = self._search("--home", str(home))
        yield Result(
            f"time added by {LARGE_GALLERY:,} cases over {len(self._cast.photos)}", 100 * (few.fps / many.fps - 1), "%"
        )

    def live(self, cameras: int, seconds: int) -> Iterator[Result]:
        if not shutil.which(rtsp.PROGRAM):
            output.notice(f"the live cameras are left out: they need the RTSP server {rtsp.PROGRAM} on the PATH.")
            return
        walks = self._cast.rounds()
        video = self._film("live", walks, ROUND_S, LIVE_FPS)
        watched = live.watch(self._command("watch"), video, walks, cameras, seconds)
        yield Result(f"found on {counted(cameras, 'camera')}", len(watched.delays_s), f"of {watched.passes}")
        if watched.delays_s:
            yield Result("delay of an alert, median", float(np.median(watched.delays_s)), "s")
            yield Result("delay of an alert, longest", max(watched.delays_s), "s")
        yield Result("cores used", watched.cores_used, f"of {cores()}")
        yield Result("memory of all processes, first quarter", max(watched.memory_mb[: seconds // 4]), "MB")
        yield Result("memory of all processes, peak", max(watched.memory_mb), "MB")

    def growth(self) -> Iterator[Result]:
        """Each job at a usual size, and at ten times that."""
        photo, video = self._scratch / "a.png", self._film("growth", self._cast.rounds(), ROUND_S, LIVE_FPS, (640, 360))
        for times in (1, 10):
            (folder := self._scratch / f"growth-{times}").mkdir()
            for name, arguments in growth.jobs(folder, photo, video, times).items():
                seconds, memory_mb = growth.measure([*self._command(arguments[0]), *arguments[1:]])
                yield Result(f"{name}, time", seconds, "s")
                yield Result(f"{name}, memory", memory_mb, "MB")

    def desk(self) -> Iterator[Result]:
        for count, sighted in desk.SIZES:
            times = desk.time_pages(self._command("serve"), self._scratch / f"desk-{count}", count, sighted)
            for page, ms in times.items():
                yield Result(f"{page}, with {count:,} cases and {sighted:,} sightings", ms, "ms")

    def soak(self, minutes: int) -> Iterator[Result]:
        if not shutil.which(rtsp.PROGRAM):
            raise StillyouError(f"the soak needs the RTSP server {rtsp.PROGRAM} on the PATH.")
        walks = self._cast.rounds()
        video = self._film("soak", walks, ROUND_S, LIVE_FPS, soak.SIZE)
        soaked = soak.soak(self._command("watch"), self._scratch / "home", video, walks, 60 * minutes)
        yield Result("faults", soaked.faults, f"with {soaked.lost_workers} workers killed or hung")
        for name, counts in (("outside outages", soaked.clear), ("that met an outage", soaked.disturbed)):
            yield Result(f"found of the passes {name}", sum(map(bool, counts)), f"of {len(counts)}")
            yield Result(f"stored twice of the passes {name}", sum(count > 1 for count in counts), f"of {len(counts)}")
        yield Result("sightings of nobody who passed", soaked.wrong, "")
        for third, samples in zip(("first", "second", "last"), np.array_split(soaked.samples, 3), strict=True):
            if len(samples):
                memory_mb, handles = np.median(samples, axis=0).tolist()
                yield Result(f"memory, {third} third after the last lost worker", memory_mb, "MB")
                yield Result(f"file handles, {third} third", handles, "")

    @cached_property
    def _video(self) -> Path:
        return self._film("walks", self._walks, self._seconds, FPS)

    @cached_property
    def _searched(self) -> Run:
        return self._search()

    def _search(self, *options: str) -> Run:
        video = str(self._video)
        began = time.perf_counter()
        sightings = [json.loads(line) for line in self._run("search", "--json", *options, video).splitlines()]
        fps = self._seconds * FPS / (time.perf_counter() - began)
        return Run(fps, [(sighting["case"], sighting["start_s"], sighting["end_s"]) for sighting in sightings])

    def _baseline(self, script: baselines.Script) -> Run:
        return baselines.run(script, self._video, self._cast.photos, self._calibration)

    def _also_found(self, measure: str, ours: Run, theirs: Run) -> Result:
        expected = _found(theirs, self._walks)
        return Result(measure, len(_found(ours, expected)), f"of {len(expected)}")

    def _film(
        self, name: str, walks: Sequence[Walk], seconds: int, fps: int, size: tuple[int, int] = (1920, 1080)
    ) -> Path:
        path = self._work / f"{name}-{seconds}s.mp4"
        if not path.exists():
            output.say(f"Composing {seconds} s of footage.")
            self._work.mkdir(parents=True, exist_ok=True)
            footage.film(path.with_suffix(".part.mp4"), walks, seconds, fps, size)
            path.with_suffix(".part.mp4").replace(path)
        return path

    def _command(self, name: str) -> list[str]:
        options = ["--home", str(self._scratch / "home"), "--pack", self._pack.location, "--backend", self._backend]
        return [sys.executable, "-P", "-m", "stillyou", name, *options]

    def _run(self, name: str, *arguments: str) -> str:
        done = subprocess.run([*self._command(name), *arguments], capture_output=True, text=True, check=False)
        if done.returncode:
            raise StillyouError(f"`{name}` failed in the benchmark: {done.stderr.strip()}")
        for line in done.stderr.splitlines():
            if name == "search" and line.startswith("note:") and line not in self._notes:
                self._notes.append(line)
                output.say(line, "yellow")
        return done.stdout


def _found(run: Run, walks: Sequence[Walk]) -> list[Walk]:
    return [
        walk
        for walk in walks
        if any(case == walk.case and start <= walk.end_s and end >= walk.start_s for case, start, end in run.found)
    ]
