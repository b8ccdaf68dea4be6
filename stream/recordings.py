"""Finds and reads files: videos and still pictures."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

import av
import av.container
import cv2

from stillyou.errors import InputError
from stillyou.faces import photos
from stillyou.faces.picture import YuvPicture, resize
from stillyou.stream.decoding import LOOKS, Decoded, Decoder, Needs
from stillyou.stream.messages import Source
from stillyou.stream.ring import MAX_FRAME_PIXELS
from stillyou.text import clock_time, printable

STILL_SUFFIXES = ".avif .bmp .heic .heif .jfif .jp2 .jpe .jpeg .jpg .mpo .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
VIDEO_SUFFIXES = (  # noqa: SIM905
    ".264 .265 .3gp .asf .avi .dav .dv .flv .gif .h264 .h265 .hevc .m2ts .m4v .mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg "
    ".mts .mxf .ogv .ts .vob .webm .wmv .y4m"
).split()
# Only formats that hold their own pictures: a playlist could point FFmpeg at any file or URL.
DEMUXERS = (
    "asf,avi,dhav,dv,flv,gif,h264,hevc,jpeg_pipe,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,ogg,yuv4mpegpipe"
)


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
    return _read_video(source, location, recorded, needs)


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


def _read_video(source: Source, location: str, recorded: float | None, needs: Needs) -> Iterator[Decoded]:
    with _open(source, location) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise InputError(f"{source.label}: it holds no video that can be decoded.")
        stream.thread_type = "AUTO"
        decode = Decoder(stream, needs)
        began = _creation_time(container) if recorded is None else recorded
        first_s = (container.start_time or 0) / av.time_base
        step_s = 1 / float(stream.guessed_rate or 25)
        time_s, shift_s, reached_s, position = -step_s, first_s, first_s, 0
        damaged: list[float] = []
        try:
            for packet in container.demux():
                position = packet.pos or position
                if packet.pts is not None:
                    reached_s = max(reached_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not stream:
                    continue
                try:
                    pieces = decode(cast("av.Packet[av.VideoStream]", packet))
                except av.FFmpegError:
                    damaged.append(time_s)
                    continue
                for stamp_s, corrupt, content in pieces:
                    if stamp_s is None:  # a raw stream
                        time_s += step_s
                    else:
                        if stamp_s - shift_s < time_s - 1:  # recordings joined end to end start again
                            shift_s = stamp_s - time_s - step_s
                        time_s = max(stamp_s - shift_s, time_s, 0)
                    if corrupt:
                        damaged.append(time_s)
                    yield Decoded(time_s, None if began is None else began + time_s, position / source.size, content)
        except av.FFmpegError as error:
            raise InputError(f"{source.label}: {error.strerror}. Searched up to {clock_time(time_s)}.") from None

        if time_s < 0:
            raise InputError(f"{source.label}: no frame could be read. It is damaged or cut short.")
        length_s = (container.duration or 0) / av.time_base
        # Matroska's duration counts from zero, the others' from the first frame.
        missing_s = length_s - reached_s + (0 if "matroska" in container.format.name else first_s)
        if missing_s > max(0.25, 3 * step_s) and reached_s > first_s:
            raise InputError(
                f"{source.label}: cut short. Searched up to {clock_time(time_s)} of {clock_time(time_s + missing_s)}."
            )
        if damaged:
            raise InputError(
                f"{source.label}: damaged between {clock_time(damaged[0])} and {clock_time(damaged[-1] + step_s)}. "
                "The rest was searched."
            )
        if (count := sum(not s.disposition & s.disposition.attached_pic for s in container.streams.video)) > 1:
            raise InputError(
                f"{source.label}: only one of its {count} video streams was searched. Save each as a file."
            )


def _open(source: Source, location: str) -> av.container.InputContainer:
    if not source.size:
        raise InputError(f"{source.label}: the file is empty.")
    options = {"format_whitelist": DEMUXERS, "protocol_whitelist": "file"}
    try:
        return av.open(f"file:{location}", container_options=options, metadata_errors="replace")
    except PermissionError:
        raise InputError(f"{source.label}: no permission to read it.") from None
    except (av.FFmpegError, UnicodeError):
        raise InputError(f"{source.label}: not a video or picture, or cut short before its index.") from None


def _creation_time(container: av.container.InputContainer) -> float | None:
    tags = {key.lower(): value for key, value in container.metadata.items()}
    try:
        moment = datetime.fromisoformat(tags.get("creation_time", ""))
    except ValueError:
        return None
    # A recorder whose clock was never set writes its epoch.
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment.year > 1980 else None
