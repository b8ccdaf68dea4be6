"""Reads an RTSP camera, and says why when it cannot."""

import time
from collections.abc import Iterator

import av
import av.container
import av.error

from stillyou.errors import InputError
from stillyou.stream import urls
from stillyou.stream.frames import upright
from stillyou.stream.recordings import Decoded

TIMEOUT_S = 6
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
    def __init__(self, url: str) -> None:
        self._spellings = urls.spellings(url)
        self._began = time.monotonic()
        self._time_s = 0.0

    def read(self) -> Iterator[Decoded]:
        """Frames until the connection ends, which is always a `CameraError`."""
        try:
            with self._connect() as container:
                yield from self._decode(container)
        except av.FFmpegError as error:
            raise _explained(error) from None
        raise CameraError("the camera closed the stream")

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
        previous: tuple[float | None, float] | None = None
        for packet in container.demux(stream):
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                continue
            for frame in frames:
                arrived = time.monotonic()
                stamp = None if frame.pts is None else frame.time
                if previous is None:
                    self._time_s = max(self._time_s, arrived - self._began)
                else:
                    # The camera's clock spaces the frames, unless it jumps: then their arrival does.
                    waited = arrived - previous[1]
                    step = -1 if stamp is None or previous[0] is None else stamp - previous[0]
                    self._time_s += step if 0 < step < waited + 2 else waited
                previous = stamp, arrived
                if not frame.is_corrupt:
                    yield Decoded(
                        self._time_s,
                        time.time(),
                        0.0,
                        lambda frame=frame: upright(frame, stream.sample_aspect_ratio),  # type: ignore[misc]
                    )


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
        case av.error.ExitError() | TimeoutError():
            return CameraError(f"no answer for {TIMEOUT_S} s")
    return CameraError(f"the stream cannot be read ({error.strerror})")
