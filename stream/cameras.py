"""Reads an RTSP camera, and says why when it cannot."""

import time
from collections.abc import Iterator

import av
import av.container
import av.error

from stillyou.errors import InputError
from stillyou.stream import urls
from stillyou.stream.decoding import LOOKS, Decoded, Decoder, Needs

TIMEOUT_S = 6
UNDECODABLE_S = 90  # some cameras send a keyframe only once a minute
OPTIONS = {
    "rtsp_flags": "prefer_tcp",
    "allowed_media_types": "video",
    "timeout": str(TIMEOUT_S * 10**6),
    "fpsprobesize": "0",  # nothing waits for a frame rate to be measured
    "analyzeduration": "500000",
}


class CameraError(InputError):
    """PyAV's own errors hold the whole URL, so they never leave this module."""

    def __init__(self, cause: str, *, refused: bool = False) -> None:
        super().__init__(cause)
        self.refused = refused


class Camera:
    def __init__(self, url: str, needs: Needs = LOOKS) -> None:
        self._spellings, self._needs = urls.spellings(url), needs
        self._began = time.monotonic()
        self._time_s = 0.0

    def read(self) -> Iterator[Decoded]:
        """Frames until the connection ends, which is always a `CameraError`."""
        heard, problem = time.monotonic(), CameraError("the camera closed the stream")
        try:
            with self._connect() as container:
                for item in self._decode(container):
                    yield item
                    heard = time.monotonic()
        except av.FFmpegError as error:
            problem = _explained(error)
        # FFmpeg reports silence as invalid data, or as the end of the stream.
        silent = time.monotonic() - heard >= TIMEOUT_S and not problem.refused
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

    def _decode(self, container: av.container.InputContainer) -> Iterator[Decoded]:
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise CameraError("the stream holds no video that can be decoded")
        stream = container.streams.video[0]
        stream.thread_count = 1  # each further thread holds a frame back; cameras are parallel already
        decode = Decoder(stream, self._needs)
        previous: tuple[float | None, float] | None = None
        shown = time.monotonic()
        for packet in container.demux(stream):
            if time.monotonic() - shown > UNDECODABLE_S:
                raise CameraError(f"nothing that it sent for {UNDECODABLE_S} s could be decoded")
            try:
                pieces = decode(packet)
            except av.FFmpegError:
                continue
            for stamp_s, corrupt, content in pieces:
                arrived = time.monotonic()
                if previous is None:
                    self._time_s = max(self._time_s, arrived - self._began)
                else:
                    # The camera's clock spaces the frames, unless it jumps: then their arrival does.
                    waited = arrived - previous[1]
                    step = None if stamp_s is None or previous[0] is None else stamp_s - previous[0]
                    self._time_s += step if step and 0 < step < waited + 2 else waited
                previous = stamp_s, arrived
                if not corrupt:
                    shown = arrived
                    yield Decoded(self._time_s, time.time(), 0.0, content)


def _explained(error: av.FFmpegError) -> CameraError:
    match error:
        case av.error.HTTPUnauthorizedError() | av.error.HTTPForbiddenError():
            code = 401 if isinstance(error, av.error.HTTPUnauthorizedError) else 403
            return CameraError(
                f"the camera refused the password ({code}). Check the URL's user and password", refused=True
            )
        case av.error.HTTPNotFoundError():
            return CameraError("no stream at this path (404). Check the URL's path")
        case ConnectionRefusedError():
            return CameraError("the connection was refused. Check the URL's host and port")
    return CameraError(f"the stream cannot be read ({error.strerror})")
