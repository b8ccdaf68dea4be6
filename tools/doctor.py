"""`stillyou doctor`."""

import platform
import shutil
import sqlite3
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import av
import psutil
import typer

from stillyou.engines.backends import Backend, open_runner
from stillyou.engines.gpu import toolkit
from stillyou.engines.packs import Pack
from stillyou.errors import StillyouError
from stillyou.gallery import cases
from stillyou.gallery.database import FILE, Gallery
from stillyou.machine import cores
from stillyou.text import counted, printable
from stillyou.tools import output
from stillyou.tools.options import DEFAULT_HOME, BackendName, Home, Json, PackName
from stillyou.tools.startup import any_calibration, any_pack, ready_backend

MIN_FREE_BYTES = 500_000_000


def doctor(
    home: Home = DEFAULT_HOME, pack: PackName = None, backend: BackendName = Backend.AUTO, json: Json = False
) -> None:
    """Check this machine, the pack and the gallery."""
    failures = []

    def check(name: str, probe: Callable[[], str]) -> None:
        try:
            mark, detail = "ok", probe()
        except (StillyouError, OSError, sqlite3.Error) as error:
            optional = isinstance(error, toolkit.Missing) and (backend != Backend.TENSORRT or name == "nvdec")
            mark, detail = "none" if optional else "FAIL", str(error)
            failures.extend([name] * (not optional))
        if json:
            output.json_line({"check": name, "ok": mark != "FAIL", "found": mark == "ok", "detail": printable(detail)})
        else:
            output.result(f"{mark:<4} {name:<12} {detail}", {"ok": "", "none": "dim", "FAIL": "red"}[mark])

    packs: list[Pack] = []

    def load_pack() -> str:
        packs.append(any_pack(home, pack))
        return f"{packs[0].name}, from {packs[0].detector.path.parent}"

    check("stillyou", lambda: f"{version('stillyou')} on Python {platform.python_version()}, {platform.platform()}")
    check("machine", _machine)
    check("video", _video)
    check("driver", lambda: f"{toolkit.driver_version()}, on {toolkit.gpu().name}")
    check("cuda", lambda: "{} for compute capability {}.{}".format(toolkit.gpu().cuda, *toolkit.gpu().capability))
    check("tensorrt", lambda: f"{toolkit.tensorrt().__name__} {toolkit.tensorrt().__version__}")
    check(
        "nvdec",
        lambda: f"{', '.join(toolkit.nvdec_codecs()) or 'no codec'}; PyNvVideoCodec {version('PyNvVideoCodec')}",
    )
    check("disk", partial(_disk, home))
    check("gallery", partial(_gallery, home))
    check("pack", load_pack)
    for chosen in packs:
        check("engines", partial(_engines, chosen, backend))
        check("calibration", lambda: f"from {any_calibration(home, packs[0]).people:,} people")
    raise typer.Exit(1 if failures else 0)


def _machine() -> str:
    from stillyou.engines.openvino_runner import has_bf16, processor

    memory = psutil.virtual_memory().available / 1e9
    return (
        f"{processor()}, {counted(cores(), 'core')}, {'with' if has_bf16() else 'no'} bf16, {memory:.1f} GB available"
    )


def _video() -> str:
    decoders = ("h264", "hevc", "mjpeg")
    if missing := [name for name in decoders if name not in av.codecs_available]:
        raise StillyouError(f"this FFmpeg cannot decode {', '.join(missing)}. Install PyAV from its wheel.")
    return f"PyAV {av.__version__}, FFmpeg {av.ffmpeg_version_info}: {', '.join(decoders)}"


def _disk(home: Path) -> str:
    folder = next(path for path in (home.absolute(), *home.absolute().parents) if path.exists())
    free = shutil.disk_usage(folder).free
    if free < MIN_FREE_BYTES:
        raise StillyouError(f"only {free / 1e6:.0f} MB are free in {folder}. Sightings need room.")
    return f"{free / 1e9:.0f} GB free in {folder}"


def _gallery(home: Path) -> str:
    if not (home / FILE).exists():
        return f"none yet in {home}"
    with Gallery(home) as gallery:
        if (verdict := gallery.value("PRAGMA quick_check")) != "ok":
            raise StillyouError(f"{gallery.path} is damaged ({verdict}). Restore it from a backup.")
        count = sum(case.searched_for for case in cases.everyone(gallery))
        return f"{gallery.path}, format {gallery.value('PRAGMA user_version')}, {counted(count, 'open case')}"


def _engines(pack: Pack, backend: Backend) -> str:
    from stillyou.engines.agreement import disagreement

    found, backend = [], ready_backend(pack, backend)
    for role, model in pack.models.items():
        with open_runner(model, backend) as runner:
            found.append(f"{role} on {runner.backend} in {runner.precision}")
            if objection := disagreement(model, runner):
                raise StillyouError(f"the {found[-1]} is wrong: {objection}. Use --backend onnxruntime.")
    return f"{', '.join(found)}; all agree with the reference"
