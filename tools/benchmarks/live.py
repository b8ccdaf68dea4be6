"""Measures `stillyou watch` on cameras that play staged footage."""

import json
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from stillyou.errors import StillyouError
from stillyou.tools.benchmarks import rtsp
from stillyou.tools.benchmarks.cast import ROUND_S
from stillyou.tools.benchmarks.footage import KEYFRAME_EVERY_S, Walk

SETTLE_S = 2 * KEYFRAME_EVERY_S  # for every camera to connect


@dataclass(frozen=True)
class Watched:
    passes: int
    delays_s: list[float]  # from a person's first frame to their alert, for those that raised one
    memory_mb: list[float]  # resident, of all processes, each second
    cores_used: float


def watch(command: Sequence[str], video: Path, walks: Sequence[Walk], cameras: int, seconds: float) -> Watched:
    """Each camera is at another point of the video."""
    with ExitStack() as stack:
        address = stack.enter_context(rtsp.server(video.parent))
        urls = [f"rtsp://{address}/{number}" for number in range(cameras)]
        publishers = {
            url: stack.enter_context(rtsp.Publisher(video, url, number * KEYFRAME_EVERY_S % ROUND_S))
            for number, url in enumerate(urls)
        }
        pipes = subprocess.PIPE
        process = stack.enter_context(
            subprocess.Popen([*command, "--json", *urls], stdout=pipes, stderr=pipes, text=True)
        )
        stack.callback(process.send_signal, signal.SIGINT)
        assert process.stdout and process.stderr
        alerts: list[tuple[float, str, str]] = []
        threading.Thread(target=_note_alerts, args=(process.stdout, alerts), daemon=True).start()
        said = ""
        while not said.startswith("Watching"):
            if not (line := process.stderr.readline()):
                raise StillyouError(f"`watch` did not start: {said.strip()}")
            said = line
        time.sleep(SETTLE_S)

        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
        began, spent_s, memory_mb = time.monotonic(), _cpu_s(family), []
        while time.monotonic() < began + seconds:
            memory_mb.append(sum(member.memory_info().rss for member in family) / 1e6)
            time.sleep(1)
        ended, spent_s = time.monotonic(), _cpu_s(family) - spent_s

    passes = [
        (url, walk, start)
        for url, publisher in publishers.items()
        for turn in range(int(seconds / ROUND_S) + 3)
        for walk in walks
        if began <= (start := publisher.began + turn * ROUND_S + walk.start_s) <= ended - (walk.end_s - walk.start_s)
    ]
    delays = [
        [
            at - start
            for at, source, case in alerts
            if (source, case) == (url, walk.case) and 0 < at - start < ROUND_S / 2
        ]
        for url, walk, start in passes
    ]
    return Watched(len(passes), [min(found) for found in delays if found], memory_mb, spent_s / (ended - began))


def _note_alerts(lines: IO[str], alerts: list[tuple[float, str, str]]) -> None:
    for sighting in map(json.loads, lines):
        alerts.append((time.monotonic(), sighting["source"], sighting["case"]))


def _cpu_s(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)
