"""The decode stage: reads sources and puts the frames worth looking at into the ring."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator

from stillyou.errors import InputError
from stillyou.faces.picture import YuvPicture
from stillyou.stream import recordings
from stillyou.stream.cameras import Camera, CameraError
from stillyou.stream.messages import CameraUp, Counts, Frame, Message, Source, Stopped
from stillyou.stream.motion import MotionGate
from stillyou.stream.recordings import Decoded
from stillyou.stream.ring import Ring

RETRY_S = (0.25, 4.0)  # the first wait, and the longest
RETRY_REFUSED_S = 60.0  # cameras lock an account that keeps failing


def frames_to_analyse(number: int, decoded: Iterable[Decoded]) -> Iterator[tuple[Frame, YuvPicture]]:
    gate = MotionGate()
    for item in decoded:
        if gate.due(item.time_s):
            picture = item.picture()
            regions = gate.look(picture.y, item.time_s)
            if regions is None or regions:
                facts = item.time_s, item.clock, item.share_read, regions
                yield Frame(number, *facts, picture.size, picture.bt709, picture.full_range), picture


class Lane:
    """Reads one source at a time into its own slots of the ring. Each lane has a thread."""

    def __init__(self, index: int, ring: Ring, send: Callable[[Message], None], stop: threading.Event) -> None:
        self._index, self._ring, self._send, self._stop = index, ring, send, stop

    def read_file(self, number: int, source: Source, location: str, recorded: float | None) -> None:
        """Waits for free slots, so that nothing is lost."""
        error = None
        try:
            for frame, picture in frames_to_analyse(
                number, self._counted(number, recordings.read(source, location, recorded))
            ):
                while (slot := self._ring.put(self._index, picture)) is None:
                    if self._stop.wait(0.002):
                        return
                frame.slot = slot
                self._send(frame)
        except InputError as problem:
            error = str(problem) if str(problem).startswith(source.label) else f"{source.label}: {problem}."
        if not self._stop.is_set():
            self._send(Stopped(number, error))

    def watch(self, number: int, source: Source, url: str) -> None:
        """Never waits for the analysis, and never gives up on the camera."""
        camera = Camera(url)
        wait_s = RETRY_S[0]
        while not self._stop.is_set():
            try:
                for count, (frame, picture) in enumerate(
                    frames_to_analyse(number, self._counted(number, camera.read()))
                ):
                    if count == 0:
                        wait_s = RETRY_S[0]
                        self._send(CameraUp(number, frame.size))
                    frame.slot = self._ring.put(self._index, picture)
                    self._send(Counts(number, dropped=1) if frame.slot is None else frame)
            except InputError as error:
                self._send(Stopped(number, f"{source.name or source.label}: {error}."))
                self._stop.wait(RETRY_REFUSED_S if isinstance(error, CameraError) and error.refused else wait_s)
                wait_s = min(wait_s * 2, RETRY_S[1])

    def _counted(self, number: int, decoded: Iterable[Decoded]) -> Iterator[Decoded]:
        """The frames, until told to stop. Their number is reported once a second."""
        count, reported = 0, time.monotonic()
        try:
            for item in decoded:
                if self._stop.is_set():
                    return
                count += 1
                yield item
                if time.monotonic() - reported >= 1:
                    self._send(Counts(number, decoded=count))
                    count, reported = 0, time.monotonic()
        finally:
            if count:
                self._send(Counts(number, decoded=count))
