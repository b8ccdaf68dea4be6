"""Finds and reads files: videos and still pictures."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2

from stillyou.errors import InputError
from stillyou.faces import photos
from stillyou.faces.picture import YuvPicture, resize
from stillyou.stream import videos
from stillyou.stream.decoding import LOOKS, Decoded, Needs
from stillyou.stream.messages import Source
from stillyou.stream.ring import MAX_FRAME_PIXELS
from stillyou.text import printable

STILL_SUFFIXES = ".avif .bmp .heic .heif .jfif .jp2 .jpe .jpeg .jpg .mpo .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
VIDEO_SUFFIXES = (  # noqa: SIM905
    ".264 .265 .3gp .asf .avi .dav .dv .flv .gif .h264 .h265 .hevc .m2ts .m4v .mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg "
    ".mts .mxf .ogv .ts .vob .webm .wmv .y4m"
).split()


@dataclass
class Collection:
    sources: list[Source] = field(default_factory=list)
    locations: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    passed_over: int = 0  # files in folders that are neither video nor picture, and hidden folders


def collect(paths: Sequence[str]) -> Collection:
    """The media among files and folders, each once."""
    found = Collection()
    seen = set()

    def refuse(error: OSError) -> None:
        cause = "no such file or folder" if isinstance(error, FileNotFoundError) else error.strerror
        found.errors.append(f"{printable(error.filename)}: {cause}.")

    def add(name: str) -> None:
        path = Path(name)
        try:
            status = path.stat()
        except OSError as error:
            refuse(error)
            return
        if not path.is_file():
            found.errors.append(f"{printable(name)}: not a regular file.")
        elif (resolved := path.resolve()) not in seen:
            seen.add(resolved)
            suffix = path.suffix.lower()
            still = suffix in STILL_SUFFIXES or (suffix not in VIDEO_SUFFIXES and photos.is_photo(path))
            footage = hashlib.sha256(repr((resolved, status.st_size, status.st_mtime_ns)).encode()).hexdigest()[:24]
            kind = "still" if still else "video"
            found.sources.append(Source(printable(name), kind, footage=footage, size=status.st_size))  # type: ignore[arg-type]
            found.locations.append(str(resolved))

    for given in paths:
        if not Path(given).is_dir():
            add(given)
            continue
        media = 0
        visited = set()
        for folder, subfolders, names in os.walk(given, onerror=refuse, followlinks=True):
            visited.add(Path(folder).resolve())
            found.passed_over += sum(subfolder[0] == "." for subfolder in subfolders)
            subfolders[:] = sorted(s for s in subfolders if s[0] != "." and Path(folder, s).resolve() not in visited)
            for name in sorted(names):
                if name[0] != "." and Path(name).suffix.lower() in STILL_SUFFIXES + VIDEO_SUFFIXES:
                    add(os.path.join(folder, name))  # noqa: PTH118 - keeps the folder as it was typed
                    media += 1
                else:
                    found.passed_over += 1
        if not media:
            found.errors.append(f"{printable(given)}: no videos or pictures in this folder.")
    return found


def read(source: Source, location: str, recorded: float | None = None, needs: Needs = LOOKS) -> Iterator[Decoded]:
    """Every frame that can be read. If any part could not, an `InputError` says which, at the end."""
    if source.kind == "still":
        return _read_still(source, Path(location), recorded)
    return videos.read(source, location, recorded, needs)


def _read_still(source: Source, path: Path, recorded: float | None) -> Iterator[Decoded]:
    pixels = photos.read_photo(path, source.label)
    height, width = pixels.shape[:2]
    if height * width > MAX_FRAME_PIXELS:
        raise InputError(f"{source.label}: over the limit of {MAX_FRAME_PIXELS // 10**6} million pixels. Reduce it.")
    if recorded is None and (taken := photos.taken_at(path)):
        recorded = taken.timestamp()
    y, v, u = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    half = (width + 1) // 2, (height + 1) // 2
    yield Decoded(0.0, recorded, 1.0, lambda: YuvPicture(y, resize(u, half), resize(v, half), full_range=True))
    if (pages := photos.pages(path)) > 1:
        raise InputError(f"{source.label}: only the first of its {pages} pages was searched. Save each as a picture.")
