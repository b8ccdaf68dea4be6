import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
from PIL import Image

from stillyou.engines.packs import open_pack
from stillyou.faces.models import FaceModels
from stillyou.gallery.binding import pack_calibration
from stillyou.gallery.cases import Details
from stillyou.gallery.database import Gallery
from stillyou.gallery.enrolment import Enroller
from stillyou.tools import cli
from stillyou.tools.benchmarks import footage
from stillyou.tools.benchmarks.cast import Cast
from stillyou.trainer.datasets import Dataset, clip_frames

SHARED = Path(os.environ.get("STILLYOU_SHARED") or Path(__file__).parents[2] / "shared").resolve()
CORES = sorted(os.sched_getaffinity(0))
ENROLLED_FROM = {"a": "person-a-again.mkv", "b": "person-b-milk.mkv", "d": "person-d-eat.mkv"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    """Each process of the run keeps to its own cores, since thread pools that wait for each other take twice as long.
    Cameras do not wait, so their tests get every core."""
    if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and len(CORES) >= (
        count := int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    ):
        os.sched_setaffinity(0, CORES if "mediamtx" in item.fixturenames else CORES[int(worker[2:]) :: count])


def need(present, what):
    """Skip on a user's machine; fail in CI, which has everything."""
    if not present:
        (pytest.fail if os.environ.get("STILLYOU_NO_SKIPS") else pytest.skip)(f"needs {what}")
    return present


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_users_files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STILLYOU_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("STILLYOU_HOME", str(tmp_path_factory.mktemp("no-home")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.delenv("STILLYOU_PACK", raising=False)
        yield


@pytest.fixture(scope="session")
def data():
    need((SHARED / "data").is_dir(), f"the test data in {SHARED / 'data'}")
    return SHARED / "data"


@pytest.fixture(scope="session")
def pack():
    need((SHARED / "models" / "opencv").is_dir(), f"the opencv models in {SHARED / 'models'}")
    return open_pack(str(SHARED / "models" / "opencv"))


@pytest.fixture(scope="session")
def teachers():
    need((SHARED / "models" / "teachers").is_dir(), f"the teachers in {SHARED / 'models'}")
    return SHARED / "models" / "teachers"


@pytest.fixture(scope="session")
def models(pack):
    with FaceModels(pack) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def calibration(pack):
    return pack_calibration(pack)


@pytest.fixture(scope="session")
def cast(data, models):
    return Cast(data, models)


@pytest.fixture(scope="session")
def portrait(data, tmp_path_factory):
    """The path of the nth portrait."""
    dataset, folder = Dataset(data, "portraits"), tmp_path_factory.mktemp("portraits")

    @cache
    def path(number):
        (folder / f"{number}.webp").write_bytes(dataset.content(dataset.files()[number]))
        return folder / f"{number}.webp"

    return path


@pytest.fixture(scope="session")
def photo(data, tmp_path_factory):
    """One frame of each person in the clips."""
    folder = tmp_path_factory.mktemp("photos")
    for case, clip in ENROLLED_FROM.items():
        Image.fromarray(clip_frames(data / "clips" / clip)[0]).save(folder / f"{case}.png")
    return {case: folder / f"{case}.png" for case in ENROLLED_FROM}


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def gallery(home):
    with Gallery(home) as opened:
        yield opened


@pytest.fixture
def enrol(gallery, models, photo):
    """Enrol people of the clips, by their letters."""

    def enrol(cases="abd", **details):
        enroller = Enroller(gallery, models)
        for case in cases:
            enroller.enrol(Details(case, **details), [enroller.check(photo[case])])

    return enrol


@pytest.fixture
def stillyou(home, pack, capfd, monkeypatch):
    """Run the command in this process, on the test's own gallery."""
    monkeypatch.setenv("STILLYOU_HOME", str(home))
    monkeypatch.setenv("STILLYOU_PACK", pack.location)

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            cli.main([str(argument) for argument in arguments])
        return Outcome(ended.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture
def own_mounts():
    need(subprocess.run(["unshare", "-rm", "true"]).returncode == 0, "the right to make a mount namespace")


@pytest.fixture
def start(stillyou):
    """Start the command in a process of its own."""
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "stillyou", *map(str, arguments)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def evaluate(start, data):
    """The figures of some protocols, by protocol and condition. They run side by side, each on one core: threads of
    several processes that wait for each other take twice as long."""

    def evaluate(protocols, *options):
        figures, processes = {}, [start("evaluate", "--json", "--data", data, name, *options) for name in protocols]
        for process, core in zip(processes, itertools.cycle(sorted(os.sched_getaffinity(0)))):
            os.sched_setaffinity(process.pid, {core})
        for process in processes:
            out, err = process.communicate()
            assert process.returncode == 0, err
            figures |= {(line["protocol"], line["condition"]): line["value"] for line in Outcome(0, out, err).lines}
        return figures

    return evaluate


@pytest.fixture(scope="session")
def mediamtx():
    return need(shutil.which("mediamtx"), "the RTSP server mediamtx on the PATH")


@pytest.fixture(scope="session")
def torch():
    need(importlib.util.find_spec("timm"), "the [train] extra")
    return importlib.import_module("torch")


@pytest.fixture(scope="session")
def folder(torch, data, teachers, tmp_path_factory):
    """A user's own sets: folders with a CSV each. Runs in it share their aligned faces."""
    folder = tmp_path_factory.mktemp("training")
    for name, source, count in (("faces", "utkface", 40), ("strangers", "utkface", 260), ("rooms", "scenes", 16)):
        dataset = Dataset(data, source)
        listed = dataset.table(split="train")
        ages = {row["file"]: row.get("age", "") for row in listed[:: len(listed) // count][:count]}
        (folder / name).mkdir()
        for file in ages:
            (folder / name / file).write_bytes(dataset.content(file))
        rows = [f"{file},{ages[file]},{'train' if number % 8 else 'val'}\n" for number, file in enumerate(ages)]
        (folder / name / "list.csv").write_text("file,age,split\n" + "".join(rows))
    return folder


@pytest.fixture(scope="session")
def archive(cast, tmp_path_factory):
    """A recording whose passes lie across cuts of 4 s, one of them across two."""
    truth = [("a", 2.5, 5.5), ("b", 7, 13), ("d", 17, 19), ("a", 22, 26)]
    path = tmp_path_factory.mktemp("archive") / "gate.mp4"
    footage.film(path, [footage.Walk(case, cast.poses(case), *span) for case, *span in truth], 28, 10, (640, 360))
    near = [(case, pytest.approx(start_s, abs=0.4), pytest.approx(end_s, abs=0.4)) for case, start_s, end_s in truth]
    return SimpleNamespace(path=path, passes=near)


@pytest.fixture
def browser():
    chromium = need(shutil.which("chromium"), "chromium on the PATH")
    need(importlib.util.find_spec("playwright"), "the playwright package")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched
