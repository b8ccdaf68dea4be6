"""Watches cameras for a long time under random faults, and counts planted passes against stored sightings."""

import random
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from stillyou.errors import StillyouError
from stillyou.gallery import sightings
from stillyou.gallery.database import Gallery
from stillyou.tools.benchmarks import rtsp
from stillyou.tools.benchmarks.cast import ROUND_S
from stillyou.tools.benchmarks.faults import Link
from stillyou.tools.benchmarks.footage import KEYFRAME_EVERY_S, Walk

CAMERAS, SIZE = 8, (960, 544)
CAMERA_FAULTS = ("silent", "off", "loss", "clock")
FAULT_S = (3, 15)
START_S = 20
RECOVERY_S = {"silent": 10, "off": 10, "loss": 2 * KEYFRAME_EVERY_S, "kill": 5 + KEYFRAME_EVERY_S, "hang": 16}
KILLS_DURING = 0.25  # of the run, from its start. A new worker would hide the leak of the one before


class Outage(NamedTuple):
    camera: int | None  # None for all
    start: float  # by the monotonic clock, from the fault to the latest return that is promised
    end: float


class Sample(NamedTuple):
    memory_mb: float
    handles: int


@dataclass
class Soaked:
    faults: int = 0
    lost_workers: int = 0
    outages: list[Outage] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)  # since the last lost worker
    clear: list[int] = field(default_factory=list)  # for each pass outside any outage, its sightings
    disturbed: list[int] = field(default_factory=list)
    wrong: int = 0
    clocks: list[tuple[float, float]] = field(default_factory=list)  # Unix and monotonic


def soak(command: Sequence[str], home: Path, video: Path, walks: Sequence[Walk], seconds: float) -> Soaked:
    with ExitStack() as stack:
        address = stack.enter_context(rtsp.server(video.parent))
        links = [stack.enter_context(Link(address)) for _ in range(CAMERAS)]
        starts = []  # of each camera's first round
        for number in range(CAMERAS):
            publisher = rtsp.Publisher(video, f"rtsp://{address}/{number}", 2 * number * KEYFRAME_EVERY_S % ROUND_S)
            starts.append(stack.enter_context(publisher).began)
        urls = [f"rtsp://{link.address}/{number}" for number, link in enumerate(links)]
        process = stack.enter_context(subprocess.Popen([*command, *urls], stdout=subprocess.DEVNULL))
        stack.callback(process.send_signal, signal.SIGINT)
        result, ended = Soaked(outages=[Outage(None, 0, time.monotonic() + START_S)]), threading.Event()
        threading.Thread(target=_read_clocks, args=[result, ended]).start()
        stack.callback(ended.set)
        time.sleep(START_S)
        _disturb(result, process, links, home, seconds)
        result.outages.append(Outage(None, time.monotonic(), time.monotonic() + ROUND_S))
    _count(result, home, urls, starts, walks)
    return result


def _read_clocks(result: Soaked, ended: threading.Event) -> None:
    """Sightings carry the wall clock's time, and that clock may be set within an hour."""
    while not ended.wait(0.2):
        result.clocks.append((time.time(), time.monotonic()))


def _disturb(result: Soaked, process: subprocess.Popen[bytes], links: list[Link], home: Path, seconds: float) -> None:
    chance, began = random.Random(0), time.monotonic()
    while (elapsed_s := time.monotonic() - began) < seconds:
        if process.poll() is not None:
            raise StillyouError(f"`watch` ended after {elapsed_s:.0f} s of the soak.")
        supervisor, start, camera = psutil.Process(process.pid), time.monotonic(), None
        kind = chance.choice(
            [*CAMERA_FAULTS * 2, "lock", *["kill", "kill", "hang"] * (elapsed_s < KILLS_DURING * seconds)]
        )
        if kind in ("kill", "hang"):
            chance.choice(supervisor.children()).send_signal(signal.SIGKILL if kind == "kill" else signal.SIGSTOP)
            result.lost_workers, result.samples = result.lost_workers + 1, []
        elif kind == "lock":
            with Gallery(home) as gallery, gallery.transaction():
                time.sleep(chance.uniform(*FAULT_S))
        else:
            with _fault(links[camera := chance.randrange(CAMERAS)], kind, chance):
                time.sleep(chance.uniform(*FAULT_S))
        result.faults += 1
        if kind in RECOVERY_S:
            result.outages.append(Outage(camera, start, time.monotonic() + RECOVERY_S[kind]))
        time.sleep(25 if kind in ("kill", "hang") else 10)
        with suppress(psutil.Error):
            family = [supervisor, *supervisor.children()]
            memory_mb = sum(member.memory_info().rss for member in family) / 1e6
            result.samples.append(Sample(memory_mb, sum(member.num_fds() for member in family)))


@contextmanager
def _fault(link: Link, kind: str, chance: random.Random) -> Iterator[None]:
    link.silent, link.off, link.loss = kind == "silent", kind == "off", 0.02 * (kind == "loss")
    link.clock_s += chance.uniform(-40_000, 40_000) * (kind == "clock")
    yield
    link.silent, link.off, link.loss = False, False, 0


def _count(result: Soaked, home: Path, urls: list[str], starts: list[float], walks: Sequence[Walk]) -> None:
    with Gallery(home) as gallery:
        stored = [
            sighting for case in {walk.case for walk in walks} for sighting in sightings.of_case(gallery, case or "")
        ]
    times = np.interp(
        [datetime.fromisoformat(s.seen_at or "").timestamp() for s in stored], *np.transpose(result.clocks)
    )
    seen = [(s.source, s.case, at) for s, at in zip(stored, times.tolist(), strict=True)]
    result.wrong = len(seen)
    for camera, (url, first) in enumerate(zip(urls, starts, strict=True)):
        outages = [outage for outage in result.outages if outage.camera in (None, camera)]
        for turn in range(int((time.monotonic() - first) / ROUND_S) + 1):
            for walk in walks:
                start, end = (first + turn * ROUND_S + time_s for time_s in (walk.start_s, walk.end_s))
                count = sum(
                    (source, case) == (url, walk.case) and start - 1 < at < end + 1 for source, case, at in seen
                )
                result.wrong -= count
                if outages[0].end < start and end < outages[-1].start:
                    met = any(outage.start < end and start < outage.end for outage in outages)
                    (result.disturbed if met else result.clear).append(count)
