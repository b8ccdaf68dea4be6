"""Opens a video file, and finds out how far its own account of its times can be trusted."""

from __future__ import annotations  # av.Packet is generic in its stubs alone

import itertools
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import av
import av.container

from stillyou.errors import InputError
from stillyou.stream.messages import Source

# Only formats that hold their own pictures: a playlist could point FFmpeg at any file or URL.
DEMUXERS = (
    "asf,avi,dhav,dv,flv,gif,h264,hevc,jpeg_pipe,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,ogg,yuv4mpegpipe"
)
SEEK_EARLY_S = 2.0  # an index goes by the order of decoding
LEAD_BYTES = 8000  # more than lies between the start of a Matroska cluster and its first frame
SEGMENT, CLUSTER = 0x18538067, 0x1F43B675  # Matroska's ids


class Video:
    """Its times count from the first frame, as a player shows them."""

    def __init__(self, source: Source, location: str, container: av.container.InputContainer) -> None:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise InputError(f"{source.label}: it holds no video that can be decoded.")
        self.container, self.stream, self.format = container, stream, container.format.name.partition(",")[0]
        self.first_s = (container.start_time or 0) / av.time_base
        self.length_s = (container.duration or 0) / av.time_base  # 0 if it does not say
        self.packets: Iterator[av.Packet[Any]] = container.demux()
        self.lost_s = 0.0  # at its start
        self.fragmented, self.broken_off = _fragments(Path(location)) if self.format == "mov" else (False, False)
        # In the others, time may start again anywhere, and only reading all of it tells where.
        self.cuttable = self.format in ("mov", "matroska") and not self.fragmented
        if self.fragmented:  # FFmpeg adds up the fragments that it can reach
            self.length_s = 0.0
        elif self.format == "avi":  # FFmpeg shortens the duration of a file that is cut short, but not this count
            self.length_s = max(self.length_s, float(stream.frames * (stream.time_base or 0)))
        elif self.format == "matroska" and self.first_s > 0.25:
            with suppress(av.FFmpegError):
                self.packets = itertools.chain([first := next(self.packets)], self.packets)
                # FFmpeg passes over damage, and takes what follows for the start.
                if (first.pos or 0) > _first_cluster(Path(location)) + LEAD_BYTES:
                    self.first_s, self.lost_s = 0.0, self.first_s
            self.length_s -= self.first_s  # its duration counts from zero

    def stamp_s(self, packet: av.Packet[Any]) -> float | None:
        return None if packet.pts is None else float(packet.pts * packet.time_base) - self.first_s

    def seek(self, time_s: float) -> bool:
        """Make `packets` begin before this time. False, and they are lost, if the index does not lead there."""
        with suppress(av.FFmpegError):
            self.container.seek(round((time_s + self.first_s - SEEK_EARLY_S) * av.time_base))
            packets = self.container.demux()
            for packet in packets:
                if packet.stream is self.stream and (stamp_s := self.stamp_s(packet)) is not None:
                    self.packets = itertools.chain([packet], packets)
                    return stamp_s < time_s
        return False

    def creation_time(self) -> float | None:
        tags = {key.lower(): value for key, value in self.container.metadata.items()}
        try:
            moment = datetime.fromisoformat(tags.get("creation_time", ""))
        except ValueError:
            return None
        # A recorder whose clock was never set writes its epoch.
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment.year > 1980 else None


@contextmanager
def opened(source: Source, location: str) -> Iterator[Video]:
    if not source.size:
        raise InputError(f"{source.label}: the file is empty.")
    options = {"format_whitelist": DEMUXERS, "protocol_whitelist": "file"}
    try:
        container = av.open(f"file:{location}", container_options=options, metadata_errors="replace")
    except PermissionError:
        raise InputError(f"{source.label}: no permission to read it.") from None
    except FileNotFoundError:
        raise InputError(f"{source.label}: no such file.") from None
    except (av.FFmpegError, UnicodeError):
        raise InputError(f"{source.label}: not a video or picture, or cut short before its index.") from None
    with container:
        yield Video(source, location, container)


def _first_cluster(path: Path) -> int:
    """Where a Matroska file's frames begin, or where its chain of elements breaks off before that."""
    place, file_bytes = 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        for _ in range(1000):
            file.seek(place)
            head = file.read(12).ljust(12, b"\0")
            id_bytes = 9 - head[0].bit_length()  # a number's leading zeros give its length
            if id_bytes > 4 or not head[id_bytes] or (kind := int.from_bytes(head[:id_bytes])) == CLUSTER:
                break
            size_bytes = 9 - head[id_bytes].bit_length()
            size = int.from_bytes(head[id_bytes : id_bytes + size_bytes]) % 2 ** (7 * size_bytes)
            if (following := place + id_bytes + size_bytes + size * (kind != SEGMENT)) > file_bytes:
                break
            place = following
    return place


def _fragments(path: Path) -> tuple[bool, bool]:
    """Whether an MP4 file is fragmented, and then whether its chain of boxes breaks off. FFmpeg stops there unsaid."""
    fragmented, place, size = False, 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while place + 8 <= size:
            file.seek(place)
            length, kind, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
            length = {0: size - place, 1: long_length}.get(length, length)
            if length < 8 or not kind.replace(b" ", b"").isalnum():
                break
            fragmented, place = fragmented or kind == b"moof", place + length
    return fragmented, fragmented and place != size
