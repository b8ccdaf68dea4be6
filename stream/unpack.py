"""Decodes the packets that the decode stage passes on: in hardware where that gives the right picture."""

import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol, cast

import av
import numpy as np

from stillyou.engines.backends import Backend
from stillyou.errors import InputError
from stillyou.faces.picture import FramePicture, YuvPicture
from stillyou.stream.frames import is_plain, upright
from stillyou.stream.messages import Frame, Note, Packet, Packets, Settings
from stillyou.stream.motion import Cadence

_SEQUENCE_PARAMETERS = {
    "h264": re.compile(rb"\x00\x00\x01[\x27\x47\x67].+?(?=\x00\x00[\x00\x01])", re.S),
    "hevc": re.compile(rb"\x00\x00\x01\x42\x01.+?(?=\x00\x00[\x00\x01])", re.S),
}
MAX_DELAY = 32  # packets that a decoder may take before its first frame


class DecoderError(Exception):
    pass


class Shown(NamedTuple):
    time_s: float  # that came with its packet
    picture: Callable[[], FramePicture]  # valid until the next packet


class PacketDecoder(Protocol):
    def decode(self, data: bytes, time_s: float) -> list[Shown]:
        """The frames that are ready, in the order of showing. No data means the end."""


Hardware = Callable[[str, YuvPicture], PacketDecoder]


def hardware_for(settings: Settings) -> Hardware | None:
    if not settings.packets or settings.backend != Backend.TENSORRT:
        return None
    from stillyou.stream.nvdec import NvDecoder

    return NvDecoder


class SoftwareDecoder:
    def __init__(self, codec: str) -> None:
        self._context = cast("av.VideoCodecContext", av.CodecContext.create(codec, "r"))

    def frames(self, data: bytes, time_s: float) -> list[av.VideoFrame]:
        packet = av.Packet(data)
        packet.pts = round(time_s * 1e6)
        try:
            return self._context.decode(packet if data else None)
        except av.FFmpegError:
            return []

    def decode(self, data: bytes, time_s: float) -> list[Shown]:
        return [Shown((frame.pts or 0) / 1e6, partial(upright, frame)) for frame in self.frames(data, time_s)]


class Unpacker:
    """One source's packets in, the frames to analyse out. All of each is searched: on a GPU that is cheap."""

    def __init__(self, label: str, hardware: Hardware | None, every_frame: bool) -> None:
        self._label, self._hardware = label, hardware
        self._cadence = None if every_frame else Cadence()
        self._decoder: PacketDecoder | None = None
        self._parameters: list[bytes] = []
        self._expected: YuvPicture | None = None  # the hardware's first frame, until it has given it
        self._since_key: list[Packet] = []  # to start over with, in software
        self._due: deque[Packet] = deque()  # decoded but not yet shown: the next frame has the first one's time
        self._last_s = -1.0
        self._looks: list[tuple[float, FramePicture]] = []
        self._parcel: Packets | None = None
        self.notes: list[Note] = []

    def feed(self, parcel: Packets) -> list[tuple[Frame, FramePicture]]:
        self._parcel = parcel
        for packet in parcel.packets:
            if packet.key:
                self._since_key = self._since_key if self._expected else []
                parameters = _SEQUENCE_PARAMETERS[parcel.codec].findall(packet.data)[-1:]
                if self._decoder is None or parameters not in ([], self._parameters):  # a new size, say
                    self._decode(Packet(b"", 0, False))
                    self._parameters, self._since_key = parameters, []
                    self._open(parcel.codec, packet)
            self._decode(packet)
        return self._frames()

    def finish(self) -> list[tuple[Frame, FramePicture]]:
        self._decode(Packet(b"", 0, False))
        return self._frames()

    def _open(self, codec: str, key: Packet) -> None:
        self._decoder, self._expected = SoftwareDecoder(codec), None
        self._due.clear()
        if self._hardware is None:
            return
        probe = SoftwareDecoder(codec)
        frames = probe.frames(key.data, 0) + probe.frames(b"", 0)
        try:
            if not frames or not is_plain(frames[0]):
                raise DecoderError("its format is not 8-bit 4:2:0")
            first = upright(frames[0])
            self._decoder, self._expected = self._hardware(codec, first), first
        except (DecoderError, InputError) as error:
            self._give_up_hardware(error)

    def _decode(self, packet: Packet) -> None:
        if self._decoder is None or self._parcel is None:  # nothing can be decoded before a keyframe
            return
        if not isinstance(self._decoder, SoftwareDecoder):
            self._since_key.append(packet)
        if packet.data:
            self._due.append(packet)
        try:
            shown = self._decoder.decode(packet.data, packet.time_s)
            if self._expected and (shown or not packet.data or len(self._since_key) > MAX_DELAY):
                if not shown or not _same(shown[0].picture().on_host(), self._expected):
                    raise DecoderError("its first frame is not the CPU's")
                self._expected = None
            for own_s, picture in shown:
                time_s = self._time_of(own_s)
                if time_s > self._last_s and (self._cadence is None or self._cadence.takes(time_s)):
                    with suppress(InputError):  # past the limit of size
                        self._looks.append((time_s, picture()))
                    self._last_s = time_s
        except DecoderError as error:
            self._give_up_hardware(error)
            self._decoder, self._expected = SoftwareDecoder(self._parcel.codec), None
            self._due.clear()
            again, self._since_key = self._since_key, []
            for earlier in again:
                self._decode(earlier)

    def _time_of(self, own_s: float) -> float:
        """What is still due from before a keyframe that is being shown was lost to damage, and must not delay it."""
        if any(packet.key and abs(packet.time_s - own_s) < 1e-5 for packet in self._due):
            while self._due[0].time_s < own_s - 1e-5:
                self._due.popleft()
        return self._due.popleft().time_s if self._due else own_s

    def _give_up_hardware(self, error: Exception) -> None:
        self._hardware = None
        self.notes.append(
            Note(f"{self._label}: decoding on the CPU, since NVDEC cannot: {' '.join(str(error).split())}.")
        )

    def _frames(self) -> list[tuple[Frame, FramePicture]]:
        looks, self._looks, parcel = self._looks, [], self._parcel
        frames = []
        for time_s, picture in looks:
            assert parcel is not None
            clock = None if parcel.clock_at_zero is None else parcel.clock_at_zero + time_s
            facts = time_s, clock, parcel.share_read, [(0, 0, *picture.size)]
            frames.append((Frame(parcel.source, *facts, picture.size, picture.bt709, picture.full_range), picture))
        return frames


def _same(actual: YuvPicture, expected: YuvPicture) -> bool:
    """H.264 and H.265 are exact to the bit."""
    return all(np.array_equal(getattr(actual, plane), getattr(expected, plane)) for plane in "yuv")
