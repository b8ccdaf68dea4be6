"""Jobs of a given size, and the time and memory that they take."""

import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import av
import psutil

from stillyou.errors import StillyouError
from stillyou.tools.benchmarks.cast import ROUND_S

ROWS, PICTURES, ROUNDS = 50, 50, 5


def jobs(folder: Path, photo: Path, video: Path, times: int) -> dict[str, list[str]]:
    """Each one's command and arguments, by what it does."""
    rows, pictures, rounds = ROWS * times, PICTURES * times, ROUNDS * times
    (folder / "cases.csv").write_text("case,photo\n" + "".join(f"{number},../{photo.name}\n" for number in range(rows)))
    (folder / "pictures").mkdir()
    for number in range(pictures):
        shutil.copy(photo, folder / "pictures" / f"{number}.png")
    _repeat(video, folder / "long.mp4", rounds)
    return {
        f"enrolling {rows} rows": ["enroll", "--csv", str(folder / "cases.csv"), "--home", str(folder / "home")],
        f"searching {pictures} pictures": ["search", str(folder / "pictures")],
        f"searching {rounds * ROUND_S // 60} minutes": ["search", str(folder / "long.mp4")],
    }


def measure(command: Sequence[str]) -> tuple[float, float]:
    """Seconds, and the peak of all its processes' resident memory in MB."""
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(member.memory_info().rss for member in (process, *process.children())))
            time.sleep(0.1)
    if process.returncode:
        raise StillyouError(f"this failed in the benchmark: {' '.join(command)}")
    return time.perf_counter() - began, peak / 1e6


def _repeat(video: Path, target: Path, rounds: int) -> None:
    with av.open(target, "w") as output:
        for number in range(rounds):
            with av.open(video) as file:
                if not number:
                    stream = output.add_stream_from_template(file.streams.video[0])
                for packet in file.demux(video=0):
                    if packet.pts is not None:
                        packet.pts = packet.dts = packet.pts + round(number * ROUND_S / packet.time_base)
                        packet.stream = stream
                        output.mux(packet)
