"""Decodes no more of a video stream than is needed: for a GPU, none of it."""

from __future__ import annotations  # av.Packet is generic in its stubs alone

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import av
from av.bitstream import BitStreamFilterContext

from stillyou.faces.picture import YuvPicture
from stillyou.stream.frames import is_plain, upright
from stillyou.stream.motion import LOOK_EVERY_S, Cadence

PASSED_ON = ("h264", "hevc")
MAX_GAP_S = 1.4 * LOOK_EVERY_S
MAX_REORDERING = 4  # how many frames may be decoded before a frame and shown after it


@dataclass(frozen=True)
class Needs:
    every_frame: bool = False
    packets: bool = False  # the analyse stage decodes them itself


LOOKS = Needs()


class Encoded(NamedTuple):
    codec: str
    size: tuple[int, int]  # of the first frame
    data: bytes  # one frame in Annex B form; a keyframe starts with its parameter sets
    key: bool


# Most frames are never looked at, so none is converted beforehand.
Content = Callable[[], YuvPicture] | Encoded


class Piece(NamedTuple):
    stamp_s: float | None
    corrupt: bool
    content: Content


@dataclass(frozen=True)
class Decoded:
    """A frame in its source's time. The nth encoded frame has the time of the nth that will be shown."""

    time_s: float
    clock: float | None
    share_read: float
    content: Content


class Decoder:
    def __init__(self, stream: av.VideoStream, needs: Needs) -> None:
        self._stream = stream
        self._codec = stream.codec_context.codec.canonical_name
        self._filter = None
        if needs.packets and self._codec in PASSED_ON:
            self._filter = BitStreamFilterContext(f"{self._codec}_mp4toannexb,dump_extra", stream)
        self._held: list[Piece] | None = []  # packets, until the first frame shows whether they can be passed on
        self._every_frame, self._cadence = needs.every_frame, Cadence()
        self._newest_s, self._gap_s = -math.inf, 0.0
        self._waiting: list[Piece] = []
        self._stamps: list[float] = []  # theirs, as a heap
        self._given_s = -math.inf

    def __call__(self, packet: av.Packet[av.VideoStream]) -> list[Piece]:
        if self._filter is None:
            return self._pieces(self._decode(packet), packet.is_corrupt)
        if self._held is None:
            return self._pass_on(self._filter, packet)
        frames = self._stream.decode(packet)
        self._held += self._pass_on(self._filter, packet)
        if not frames:
            return []
        held, self._held = self._held, None
        if is_plain(frames[0]) and self._stream.sample_aspect_ratio in (None, 1):
            return held
        self._filter = None
        return self._pieces(frames, corrupt=False)

    def _decode(self, packet: av.Packet[av.VideoStream]) -> list[av.VideoFrame]:
        """Leaves out frames that no other refers to, where enough remain. Without stamps, the frames are the clock."""
        stamp_s = _stamp_s(packet)
        if self._every_frame or stamp_s is None:
            return self._stream.decode(packet)
        if stamp_s < self._newest_s - max(self._gap_s, 1.0):  # the clock has started again
            self._cadence, self._newest_s = Cadence(), -math.inf
        between = stamp_s < self._newest_s  # a B-frame: the frames on both sides of it have come already
        if not between:
            self._gap_s, self._newest_s = min(stamp_s - self._newest_s, 60.0), stamp_s
        if self._stream.codec_context.codec.intra_only and not self._cadence.takes(stamp_s):
            return []
        self._stream.codec_context.skip_frame = "NONREF" if between and self._gap_s <= MAX_GAP_S else "DEFAULT"
        return self._stream.decode(packet)

    def _pieces(self, frames: list[av.VideoFrame], corrupt: bool) -> list[Piece]:
        aspect = self._stream.sample_aspect_ratio
        return [
            Piece(_stamp_s(frame), corrupt or frame.is_corrupt, partial(upright, frame, aspect)) for frame in frames
        ]

    def _pass_on(self, annex_b: BitStreamFilterContext, packet: av.Packet[av.VideoStream]) -> list[Piece]:
        """B-frames make stamps go back and forth, so packets wait until the stamps can be dealt out in order."""
        context = self._stream.codec_context
        stamp_s, corrupt, key = _stamp_s(packet), packet.is_corrupt, packet.is_keyframe  # filtering empties the packet
        filtered = annex_b.filter(packet) if packet.size else []
        size = context.width, context.height
        pieces = [Piece(stamp_s, corrupt, Encoded(self._codec, size, bytes(each), key)) for each in filtered]
        if stamp_s is None:  # also the end of the stream
            return self._release(0) + pieces
        ready = self._release(0) if stamp_s < self._given_s else []  # the clock has started again
        for piece in pieces:
            self._waiting.append(piece)
            heapq.heappush(self._stamps, stamp_s)
        return ready + self._release(MAX_REORDERING if context.has_b_frames else 0)

    def _release(self, keep: int) -> list[Piece]:
        released = []
        while len(self._waiting) > keep:
            self._given_s = heapq.heappop(self._stamps)
            released.append(self._waiting.pop(0)._replace(stamp_s=self._given_s))
        if not keep:
            self._given_s = -math.inf
        return released


def _stamp_s(item: av.VideoFrame | av.Packet[av.VideoStream]) -> float | None:
    return None if item.pts is None or item.time_base is None else float(item.pts * item.time_base)
