"""Reads an RTSP camera, and says why when it cannot."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing

import av
import av.container
import av.error

from stillyou.errors import InputError
from stillyou.stream import urls
from stillyou.stream.arrivals import Arrival, Arrivals
from stillyou.stream.decoding import Decoded, Decoder, Needs

TIMEOUT_S = 6
UNDECODABLE_S = 90  # some cameras send a keyframe only once a minute
SKIP_AFTER_S = 1.0  # of delay, decoding skips to a keyframe that has arrived
GIVE_UP_AFTER_S = 3.0  # and then to one that is still to come
OPTIONS = {
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    "timeout": str(TIMEOUT_S * 10**6),
    "fpsprobesize": "0",  # nothing waits for a frame rate to be measured
    "analyzeduration": "500000",
    "reorder_queue_size": "16",  # without a queue, FFmpeg does not notice lost packets, which relays pass on over TCP
    "buffer_size": str(4 << 20),  # of a UDP socket: a keyframe comes in one burst
}
Tally = Callable[[str, int], None]  # adds to a field of `Counts`


class CameraError(InputError):
    """PyAV's own errors hold the whole URL, so they never leave this module."""

    def __init__(self, cause: str, *, refused: bool = False, missing: bool = False) -> None:
        super().__init__(cause)
        self.refused, self.missing = refused, missing


class Camera:
    def __init__(self, url: str, needs: Needs, tally: Tally, began: float | None = None) -> None:
        """Its times count from `began`, a Unix time."""
        self._spellings, self._needs, self._tally = urls.spellings(url), needs, tally
        self._began = time.monotonic() - (time.time() - began if began else 0)
        self._time_s = self._heard = 0.0

    def read(self) -> Iterator[Decoded]:
        """Frames until the connection ends, which is always a `CameraError`."""
        self._heard, problem = time.monotonic(), CameraError("the camera closed the stream")
        try:
            with self._connect() as container:
                if not container.streams.video or container.streams.video[0].codec_context is None:
                    raise CameraError("the stream holds no video that can be decoded")
                with closing(Arrivals(container)) as arrivals:
                    yield from self._decode(container.streams.video[0], self._in_time(arrivals))
        except av.FFmpegError as error:
            problem = _explained(error)
        # FFmpeg reports silence as invalid data, or as the end of the stream.
        silent = time.monotonic() - self._heard >= TIMEOUT_S - 0.5 and not problem.refused
        raise CameraError(f"no answer for {TIMEOUT_S} s") if silent else problem

    def _connect(self) -> av.container.InputContainer:
        def attempt() -> av.container.InputContainer:
            return av.open(self._spellings[0], container_options=OPTIONS, timeout=TIMEOUT_S, metadata_errors="replace")

        try:
            return attempt()
        except av.error.HTTPUnauthorizedError:
            if len(self._spellings) == 1:
                raise
            self._spellings.reverse()
            return attempt()

    def _in_time(self, arrivals: Arrivals) -> Iterator[Arrival]:
        """Leaves out what there is no time to decode, so that the delay stays bounded."""
        waiting: deque[Arrival] = deque()
        whole = True
        while new := arrivals.take(wait=not waiting) or waiting:
            if new is not waiting:
                self._heard = new[-1].at
                self._tally("received", len(new))
                waiting += new
            if (delay_s := time.monotonic() - waiting[0].at) > SKIP_AFTER_S:
                keys = [place for place, arrival in enumerate(waiting) if arrival.packet.is_keyframe]
                skipped = keys[-1] if keys else len(waiting) if delay_s > GIVE_UP_AFTER_S else 0
                for _ in range(skipped):
                    waiting.popleft()
                    whole = False
                self._tally("dropped", skipped)
            if waiting:
                arrival = waiting.popleft()
                if whole := whole or arrival.packet.is_keyframe:
                    yield arrival
                else:
                    self._tally("dropped", 1)

    def _decode(self, stream: av.VideoStream, arrivals: Iterator[Arrival]) -> Iterator[Decoded]:
        """Damage smears every frame up to the next keyframe, so none of them is shown."""
        stream.thread_count = 1  # each further thread holds a frame back; cameras are parallel already
        decode = Decoder(stream, self._needs)
        previous: tuple[float | None, float] | None = None
        shown, whole = time.monotonic(), False
        for packet, arrived, clock, damaged in arrivals:
            if arrived - shown > UNDECODABLE_S:
                raise CameraError(f"nothing that it sent for {UNDECODABLE_S} s could be decoded")
            whole = (whole or packet.is_keyframe) and not damaged
            try:
                pieces = decode(packet) if whole else []
            except av.FFmpegError:
                pieces, whole = [], False
            if not (whole := whole and not any(piece.corrupt for piece in pieces)):
                self._tally("damaged", int(damaged or previous is not None))
                continue
            for stamp_s, _, content in pieces:
                if previous is None:
                    self._time_s = max(self._time_s, arrived - self._began)
                else:
                    # The camera's clock spaces the frames, unless it jumps: then their arrival does.
                    waited = arrived - previous[1]
                    step = None if stamp_s is None or previous[0] is None else stamp_s - previous[0]
                    self._time_s += step if step and 0 < step < waited + 2 else waited
                previous, shown = (stamp_s, arrived), arrived
                yield Decoded(self._time_s, clock, 0.0, content)


def _explained(error: av.FFmpegError) -> CameraError:
    match error:
        case av.error.HTTPUnauthorizedError() | av.error.HTTPForbiddenError():
            code = 401 if isinstance(error, av.error.HTTPUnauthorizedError) else 403
            return CameraError(
                f"the camera refused the password ({code}). Check the URL's user and password", refused=True
            )
        case av.error.HTTPNotFoundError():
            return CameraError("no stream at this path (404). Check the URL's path", missing=True)
        case ConnectionRefusedError():
            return CameraError("the connection was refused. Check the URL's host and port")
    return CameraError(f"the stream cannot be read ({error.strerror})")
