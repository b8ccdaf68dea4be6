"""The decode stage: reads sources and puts the frames worth looking at into the ring."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator

from stillyou.errors import InputError
from stillyou.faces.picture import YuvPicture
from stillyou.stream import recordings
from stillyou.stream.cameras import Camera, CameraError
from stillyou.stream.decoding import Decoded, Encoded, Needs
from stillyou.stream.messages import CameraUp, Counts, Frame, Message, Source, Stopped
from stillyou.stream.motion import PASS_EVERY_S, Cadence, MotionGate
from stillyou.stream.ring import Ring

RETRY_S = (0.25, 4.0)  # the first wait, and the longest
RETRY_REFUSED_S = 60.0  # cameras lock an account that keeps failing


class Looks:
    """Picks a source's frames that are worth analysing."""

    def __init__(self, number: int, every_frame: bool = False) -> None:
        self._number, self._every_frame = number, every_frame
        self._cadence, self._gate = Cadence(), MotionGate()
        self._passed_s = 0.0

    def at(self, item: Decoded) -> tuple[Frame, YuvPicture] | None:
        assert not isinstance(item.content, Encoded)
        if not (self._every_frame or self._cadence.takes(item.time_s)):
            return None
        picture = item.content()
        regions = self._gate.look(picture.y, item.time_s)
        if self._every_frame and regions is not None:
            regions = [(0, 0, *picture.size)]
        if regions == [] and item.time_s < self._passed_s + PASS_EVERY_S:
            return None
        self._passed_s = item.time_s
        facts = item.time_s, item.clock, item.share_read, regions
        return Frame(self._number, *facts, picture.size, picture.bt709, picture.full_range), picture


def frames_to_analyse(number: int, decoded: Iterable[Decoded]) -> Iterator[tuple[Frame, YuvPicture]]:
    return filter(None, map(Looks(number).at, decoded))


class Lane:
    """Reads one source at a time into its own slots of the ring. Each lane has a thread."""

    def __init__(
        self, index: int, ring: Ring, needs: Needs, send: Callable[[Message], None], stop: threading.Event
    ) -> None:
        self._index, self._ring, self._needs, self._send, self._stop = index, ring, needs, send, stop

    def read_file(self, number: int, source: Source, location: str, recorded: float | None) -> None:
        """Waits for free slots, so that nothing is lost."""
        error = None
        try:
            for frame, picture in self._parcels(number, recordings.read(source, location, recorded, self._needs)):
                while (slot := self._ring.put(self._index, picture, ahead=True)) is None:
                    if self._stop.wait(0.005):
                        return
                frame.slot = slot
                self._send(frame)
        except InputError as problem:
            error = str(problem) if str(problem).startswith(source.label) else f"{source.label}: {problem}."
        if not self._stop.is_set():
            self._send(Stopped(number, error))

    def watch(self, number: int, source: Source, url: str) -> None:
        """Never waits for the analysis, and never gives up on the camera."""
        camera = Camera(url, self._needs)
        wait_s = RETRY_S[0]
        while not self._stop.is_set():
            try:
                for count, (frame, picture) in enumerate(self._parcels(number, camera.read())):
                    if count == 0:
                        wait_s = RETRY_S[0]
                        self._send(CameraUp(number, frame.size))
                    frame.slot = self._ring.put(self._index, picture)
                    self._send(Counts(number, dropped=1) if frame.slot is None else frame)
            except InputError as error:
                self._send(Stopped(number, f"{source.name or source.label}: {error}."))
                self._stop.wait(RETRY_REFUSED_S if isinstance(error, CameraError) and error.refused else wait_s)
                wait_s = min(wait_s * 2, RETRY_S[1])

    def _parcels(self, number: int, decoded: Iterable[Decoded]) -> Iterator[tuple[Frame, YuvPicture]]:
        return filter(None, map(Looks(number, self._needs.every_frame).at, self._counted(number, decoded)))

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
