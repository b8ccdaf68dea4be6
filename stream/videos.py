"""Reads a video file, or a piece of one, and accounts for every part of it."""

from __future__ import annotations  # av.Packet is generic in its stubs alone

import bisect
import math
from collections.abc import Iterator
from contextlib import suppress

import av
import msgspec

from stillyou.errors import InputError
from stillyou.stream.containers import Video, opened
from stillyou.stream.decoding import Decoded, Decoder, Needs
from stillyou.stream.gaps import Unread
from stillyou.stream.messages import Gap, Source

MAX_PIECES = 100_000  # of one file, whose header may claim any length
MAX_DELAY = 64  # packets that a decoder may take before it gives a frame
MAX_SILENT = 8  # packets that give no frame, over a second and more. Fewer were skipped on purpose
STRAY_BYTES = 4096  # between two packets; more, together with a jump in time, was damage that the demuxer passed over
ZEROS = bytes(8192)  # no encoder writes so many


def cut(source: Source, location: str, piece_s: float) -> list[Source]:
    """Pieces that hold each frame once. A file that cannot be opened stays whole, and says why when it is read."""
    starts = [0.0]
    with suppress(InputError, OSError), opened(source, location) as video:
        if video.cuttable:
            starts = [number * piece_s for number in range(min(max(round(video.length_s / piece_s), 1), MAX_PIECES))]
        if len(starts) > 1 and not video.seek(starts[-1]):  # what cannot be reached stays with the last piece that can
            starts = starts[: bisect.bisect(starts, False, 1, key=lambda start_s: not video.seek(start_s))]
    ends = [*starts[1:], None]
    return [msgspec.structs.replace(source, start_s=s, end_s=e) for s, e in zip(starts, ends, strict=True)]


def read(source: Source, location: str, recorded: float | None, needs: Needs) -> Iterator[Decoded]:
    """If any part could not be read, an `InputError` says which, at the end."""
    with opened(source, location) as video:
        if not source.start_s or video.seek(source.start_s):
            yield from _Reading(source, video).frames(recorded, needs)
            return
    with opened(source, location) as video:  # its index is wrong here, so it is read from the start
        yield from _Reading(source, video).frames(recorded, needs)


class _Reading:
    def __init__(self, source: Source, video: Video) -> None:
        self._source, self._video = source, video
        self._shift_s, self._step_s = video.first_s, 1 / float(video.stream.guessed_rate or 25)
        self._time_s = -self._step_s  # of the last frame
        self._start_s, self._end_s = -math.inf, math.inf  # the piece's keyframes, once they have come
        self._reached_s, self._position = 0.0, 0  # by any stream's packets
        self._keys_s: list[float] = []
        self._owed_s: list[float] = []  # the stamps of packets that have given no frame yet
        self._damage = [(0.0, video.lost_s - 1e-3)] if video.lost_s and not source.start_s else []

    def frames(self, recorded: float | None, needs: Needs) -> Iterator[Decoded]:
        source, video = self._source, self._video
        video.stream.thread_type = "AUTO"
        decode, began = Decoder(video.stream, needs), video.creation_time() if recorded is None else recorded
        shown, ending = False, None
        try:
            for packet in self._own_packets():
                stamp_s = video.stamp_s(packet)
                own = self._start_s <= (stamp_s or 0) < self._end_s and not packet.is_discard
                if own and stamp_s is not None:
                    self._owed_s.append(stamp_s)
                if packet.is_discard and video.fragmented and shown:  # FFmpeg hides fragments whose time runs back
                    self._damage.append((self._time_s, self._time_s))
                try:
                    pieces = decode(packet)
                except av.FFmpegError:
                    self._damage += [(self._time_s, self._time_s)] * own  # the others refer to another piece
                    continue
                for stamp_s, corrupt, content in pieces:
                    if stamp_s is not None and stamp_s - video.first_s >= self._end_s - 1e-4:
                        return self._account(None)
                    self._advance(stamp_s)
                    self._damage += [(self._time_s, self._time_s)] * corrupt
                    clock, shown = None if began is None else began + self._time_s, True
                    yield Decoded(self._time_s, clock, self._share(), content)
        except av.FFmpegError as error:
            ending = Gap(max(self._time_s, source.start_s), video.length_s, str(error.strerror))
        if not shown and not source.start_s and source.end_s is None:
            raise InputError(f"{source.label}: no frame could be read. It is damaged or cut short.")
        last_s = self._time_s if shown else self._reached_s
        if not ending and self._end_s == math.inf:
            if video.broken_off:
                ending = Gap(last_s, 0, "damaged or cut short")
            elif self._reached_s and video.length_s - self._reached_s > max(0.25, 3 * self._step_s):
                ending = Gap(last_s, video.length_s, "cut short")
        return self._account(ending)

    def _own_packets(self) -> Iterator[av.Packet[av.VideoStream]]:
        """The piece's, and after them as many as it takes to bring its last frames out."""
        source, video = self._source, self._video
        started, latest_s = not source.start_s, math.inf
        count = beyond = stray = 0
        for packet in video.packets:
            stamp_s = video.stamp_s(packet)
            if packet.pos is not None and video.format != "mpegts":  # which may be padded, and counts its losses itself
                stray += max(packet.pos - self._position, 0)
            self._position = max(self._position, (packet.pos or 0) + packet.size)
            if stamp_s is not None:
                self._reached_s = max(self._reached_s, stamp_s + float((packet.duration or 0) * packet.time_base))
            if packet.stream is not video.stream:
                continue
            if stamp_s is None:
                self._damage += [(count * self._step_s,) * 2] * (
                    ZEROS in bytes(packet) and video.format in ("h264", "hevc")
                )
            else:
                if started and stray > STRAY_BYTES and stamp_s - latest_s > max(0.25, 6 * self._step_s):
                    self._damage.append((latest_s, stamp_s - 1e-3))
                latest_s, stray = stamp_s, 0
                if packet.is_keyframe and not started and stamp_s >= source.start_s:
                    started, self._start_s, self._time_s = True, stamp_s, stamp_s - self._step_s
                if packet.is_keyframe and source.end_s is not None and stamp_s >= source.end_s:
                    self._end_s = min(self._end_s, stamp_s)
            beyond += self._end_s < math.inf
            if beyond > MAX_DELAY or self._start_s == self._end_s:
                return
            if started:
                if packet.is_keyframe:
                    self._keys_s.append(count * self._step_s if stamp_s is None else self._shifted(stamp_s))
                count += 1
                yield packet

    def _advance(self, stamp_s: float | None) -> None:
        if stamp_s is None:  # a raw stream
            self._time_s += self._step_s
            return
        if stamp_s - self._shift_s < self._time_s - 1:  # recordings joined end to end start again
            self._shift_s, self._owed_s = stamp_s - self._time_s - self._step_s, []
        self._time_s = max(stamp_s - self._shift_s, self._time_s, 0)
        self._write_off(stamp_s - self._video.first_s + 1e-4)

    def _write_off(self, up_to_s: float) -> None:
        """A decoder may give nothing for damaged packets, and not say so."""
        owed_s = [stamp_s for stamp_s in self._owed_s if stamp_s <= up_to_s]
        if len(owed_s) > MAX_SILENT and max(owed_s) - min(owed_s) > 1:
            self._damage.append((self._shifted(min(owed_s)), self._shifted(max(owed_s)) - 1e-3))
        self._owed_s = [stamp_s for stamp_s in self._owed_s if stamp_s > up_to_s]

    def _shifted(self, stamp_s: float) -> float:
        return stamp_s + self._video.first_s - self._shift_s

    def _account(self, ending: Gap | None) -> None:
        """Damage lasts until the next keyframe."""
        self._write_off(math.inf)
        keys_s = [*sorted(self._keys_s), max(self._time_s + self._step_s, min(self._reached_s, self._end_s))]
        gaps = [
            Gap(max(from_s, self._start_s, 0), keys_s[min(bisect.bisect(keys_s, to_s), len(keys_s) - 1)])
            for from_s, to_s in self._damage
            if not ending or from_s < ending.from_s - 1  # the last frames before a cut are always damaged
        ]
        if gaps or ending:
            raise Unread(self._source.label, [*gaps, *filter(None, [ending])])
        count = sum(not s.disposition & s.disposition.attached_pic for s in self._video.container.streams.video)
        if count > 1:
            raise InputError(
                f"{self._source.label}: only one of its {count} video streams was searched. Save each as a file."
            )

    def _share(self) -> float:
        start_s, end_s = self._source.start_s, self._source.end_s
        if not start_s and end_s is None:
            return min(self._position / self._source.size, 1)
        return min(max(self._time_s - start_s, 0) / max((end_s or self._video.length_s) - start_s, 1), 1)
