"""Reads a video file, or a piece of one, and accounts for every part of it."""

from __future__ import annotations  # av.Packet is generic in its stubs alone

import bisect
import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import av
import av.container
import msgspec

from stillyou.errors import InputError
from stillyou.stream.decoding import Decoded, Decoder, Needs
from stillyou.stream.gaps import Unread
from stillyou.stream.messages import Gap, Source

# Only formats that hold their own pictures: a playlist could point FFmpeg at any file or URL.
DEMUXERS = (
    "asf,avi,dhav,dv,flv,gif,h264,hevc,jpeg_pipe,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,ogg,yuv4mpegpipe"
)
CUTTABLE = ("mov", "matroska")  # in the others, time may start again anywhere, and only reading it all tells where
MAX_PIECES = 100_000  # of one file, whose header may claim any length
SEEK_EARLY_S = 2.0  # an index goes by the order of decoding
MAX_DELAY = 64  # packets that a decoder may take before it gives a frame
STRAY_BYTES = 4096  # between two packets; more, together with a jump in time, was damage that the demuxer passed over


def cut(source: Source, location: str, piece_s: float) -> list[Source]:
    """Pieces that hold each frame once. A file that cannot be opened stays whole, and says why when it is read."""
    length_s = 0.0
    with suppress(InputError), _open(source, location) as container:
        if container.format.name.startswith(CUTTABLE):
            length_s = _length_s(container)
    starts = [number * piece_s for number in range(min(max(round(length_s / piece_s), 1), MAX_PIECES))]
    return [
        msgspec.structs.replace(source, start_s=s, end_s=e) for s, e in zip(starts, [*starts[1:], None], strict=True)
    ]


def read(source: Source, location: str, recorded: float | None, needs: Needs) -> Iterator[Decoded]:
    with _open(source, location) as container:
        reading = _Reading(source, container, recorded)
        if (packets := reading.seek()) is not None:
            yield from reading.frames(packets, needs)
            return
    with _open(source, location) as container:  # its index is wrong or lost
        yield from _Reading(source, container, recorded).frames(container.demux(), needs)


class _Reading:
    """Times count from the file's first frame, as a player shows them."""

    def __init__(self, source: Source, container: av.container.InputContainer, recorded: float | None) -> None:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise InputError(f"{source.label}: it holds no video that can be decoded.")
        stream.thread_type = "AUTO"
        self._source, self._container, self._stream = source, container, stream
        self._began = _creation_time(container) if recorded is None else recorded
        self._first_s = self._shift_s = (container.start_time or 0) / av.time_base
        self._step_s = 1 / float(stream.guessed_rate or 25)
        self._length_s = _length_s(container)
        self._time_s = -self._step_s  # of the last frame
        self._start_s, self._end_s = -math.inf, math.inf  # the piece's keyframes, once they have come
        self._reached_s, self._position, self._stray = 0.0, 0, 0  # by any stream's packets
        self._keys_s: list[float] = []
        self._damage: list[tuple[float, float]] = []

    def seek(self) -> Iterator[av.Packet[Any]] | None:
        """Packets from before the piece's start on. None if the index does not lead there."""
        if not self._source.start_s:
            return self._container.demux()
        with suppress(av.FFmpegError):
            self._container.seek(round((self._source.start_s + self._first_s - SEEK_EARLY_S) * av.time_base))
            packets = self._container.demux()
            for packet in packets:
                if packet.stream is self._stream and (stamp_s := self._stamp_s(packet)) is not None:
                    return itertools.chain([packet], packets) if stamp_s < self._source.start_s else None
        return None

    def frames(self, packets: Iterator[av.Packet[Any]], needs: Needs) -> Iterator[Decoded]:
        """If any part could not be read, an `InputError` says which, at the end."""
        source, decode = self._source, Decoder(self._stream, needs)
        fed = shown = silent = 0
        ending = None
        try:
            for packet in self._own(packets):
                own = self._start_s <= (self._stamp_s(packet) or 0) < self._end_s  # others refer to another piece
                fed, silent = fed + bool(packet.size), silent + 1
                try:
                    pieces = decode(packet)
                except av.FFmpegError:
                    self._damage += [(self._time_s, self._time_s)] * own
                    continue
                for stamp_s, corrupt, content in pieces:
                    before_s, time_s = self._time_s, self._advance(stamp_s)
                    if time_s >= self._end_s - 1e-4:
                        self._time_s = before_s
                        return self._account(None)
                    if corrupt or (silent > 8 and time_s - before_s > 1):  # it may also give nothing, and not say so
                        self._damage.append((time_s if corrupt else before_s, time_s - (not corrupt) * 1e-3))
                    shown, silent = shown + 1, 0
                    clock = None if self._began is None else self._began + time_s
                    yield Decoded(time_s, clock, self._share(), content)
        except av.FFmpegError as error:
            ending = Gap(max(self._time_s, source.start_s), self._length_s, str(error.strerror))
        if not shown and not source.start_s and source.end_s is None:
            raise InputError(f"{source.label}: no frame could be read. It is damaged or cut short.")
        if (fed and not shown) or silent >= MAX_DELAY:
            self._damage.append((self._time_s, min(self._end_s, self._reached_s) - 1e-3))
        if not ending and self._end_s == math.inf and self._length_s - self._reached_s > max(0.25, 3 * self._step_s):
            ending = (
                Gap(self._time_s if shown else self._reached_s, self._length_s, "cut short")
                if self._reached_s
                else None
            )
        return self._account(ending)

    def _own(self, packets: Iterator[av.Packet[Any]]) -> Iterator[av.Packet[av.VideoStream]]:
        """The piece's video packets, and after them as many as it takes to bring its last frames out."""
        source, started, count, beyond = self._source, not self._source.start_s, 0, 0
        latest_s = None
        for packet in packets:
            stamp_s = self._stamp_s(packet)
            if packet.pos is not None:
                self._stray += max(packet.pos - self._position, 0) if self._position else 0
                self._position = max(self._position, packet.pos + packet.size)
            if stamp_s is not None:
                self._reached_s = max(self._reached_s, stamp_s + float((packet.duration or 0) * packet.time_base))
            if packet.stream is not self._stream:
                continue
            if stamp_s is not None:
                jumped = latest_s is not None and stamp_s - latest_s > max(0.25, 6 * self._step_s)
                if jumped and self._stray > STRAY_BYTES and started and latest_s is not None:
                    self._damage.append((latest_s, stamp_s - 1e-3))
                latest_s, self._stray = stamp_s, 0
                if packet.is_keyframe and not started and stamp_s >= source.start_s:
                    started, self._start_s, self._time_s = True, stamp_s, stamp_s - self._step_s
                if packet.is_keyframe and source.end_s is not None and stamp_s >= source.end_s:
                    self._end_s = min(self._end_s, stamp_s)
            beyond += self._end_s < math.inf
            if beyond > MAX_DELAY or self._start_s == self._end_s:
                return
            if started:
                if packet.is_keyframe:
                    self._keys_s.append(
                        count * self._step_s if stamp_s is None else stamp_s + self._first_s - self._shift_s
                    )
                count += 1
                yield packet

    def _advance(self, stamp_s: float | None) -> float:
        if stamp_s is None:  # a raw stream
            self._time_s += self._step_s
        else:
            if stamp_s - self._shift_s < self._time_s - 1:  # recordings joined end to end start again
                self._shift_s = stamp_s - self._time_s - self._step_s
            self._time_s = max(stamp_s - self._shift_s, self._time_s, 0)
        return self._time_s

    def _account(self, ending: Gap | None) -> None:
        """Damage lasts until the next keyframe."""
        keys_s = [*sorted(self._keys_s), max(self._time_s + self._step_s, min(self._reached_s, self._end_s))]
        gaps = [
            Gap(max(from_s, self._start_s, 0), keys_s[min(bisect.bisect(keys_s, to_s), len(keys_s) - 1)])
            for from_s, to_s in self._damage
            if not ending or from_s < ending.from_s - 1  # the last frames before a cut are always damaged
        ]
        if gaps or ending:
            raise Unread(self._source.label, [*gaps, *filter(None, [ending])])
        count = sum(not s.disposition & s.disposition.attached_pic for s in self._container.streams.video)
        if count > 1:
            raise InputError(
                f"{self._source.label}: only one of its {count} video streams was searched. Save each as a file."
            )

    def _stamp_s(self, packet: av.Packet[Any]) -> float | None:
        return None if packet.pts is None else float(packet.pts * packet.time_base) - self._first_s

    def _share(self) -> float:
        source = self._source
        if not source.start_s and source.end_s is None:
            return min(self._position / source.size, 1)
        return min(
            max((self._time_s - source.start_s) / max((source.end_s or self._length_s) - source.start_s, 1), 0), 1
        )


def _open(source: Source, location: str) -> av.container.InputContainer:
    if not source.size:
        raise InputError(f"{source.label}: the file is empty.")
    options = {"format_whitelist": DEMUXERS, "protocol_whitelist": "file"}
    try:
        return av.open(f"file:{location}", container_options=options, metadata_errors="replace")
    except PermissionError:
        raise InputError(f"{source.label}: no permission to read it.") from None
    except FileNotFoundError:
        raise InputError(f"{source.label}: no such file.") from None
    except (av.FFmpegError, UnicodeError):
        raise InputError(f"{source.label}: not a video or picture, or cut short before its index.") from None


def _length_s(container: av.container.InputContainer) -> float:
    """As its header claims."""
    length_s = (container.duration or 0) / av.time_base
    if "matroska" in container.format.name:  # it counts from zero, the others from the first frame
        return length_s - (container.start_time or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg shortens the duration of a file that is cut short, but not this count
        return max([length_s, *(float(s.frames * (s.time_base or 0)) for s in container.streams.video)])
    return length_s


def _creation_time(container: av.container.InputContainer) -> float | None:
    tags = {key.lower(): value for key, value in container.metadata.items()}
    try:
        moment = datetime.fromisoformat(tags.get("creation_time", ""))
    except ValueError:
        return None
    # A recorder whose clock was never set writes its epoch.
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment.year > 1980 else None
