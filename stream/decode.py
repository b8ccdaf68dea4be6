"""The decode stage: reads sources and puts the frames worth looking at into the ring."""

import gc
import threading
import time
from collections import Counter
from collections.abc import Callable
from itertools import dropwhile

from stillyou.errors import InputError
from stillyou.stream.cameras import Camera, CameraError
from stillyou.stream.decoding import Needs
from stillyou.stream.messages import CameraUp, Counts, Frame, Message, Packets, Settings, Source, Stopped
from stillyou.stream.parcels import file_parcels, parcels
from stillyou.stream.ring import Ring

RETRY_S = (0.25, 4.0)  # the first wait, and the longest
RETRY_MISSING_S = (1.0, 8.0)  # for a path that has never been there
RETRY_REFUSED_S = 60.0  # cameras lock an account that keeps failing


class Lane:
    """Reads one source at a time into its own slots of the ring. Each lane has a thread."""

    def __init__(
        self, index: int, ring: Ring, settings: Settings, send: Callable[[Message], None], stop: threading.Event
    ) -> None:
        self._index, self._ring, self._settings, self._send, self._stop = index, ring, settings, send, stop
        self._needs = Needs(settings.every_frame, settings.packets)

    def read_file(self, number: int, source: Source, location: str) -> None:
        """Waits for free slots, so that nothing is lost."""
        for message, picture in file_parcels(number, source, location, self._settings):
            self._ring.pulses[0] += 1
            if isinstance(message, Frame | Packets):
                while (slot := self._ring.put(self._index, picture, ahead=True)) is None:
                    self._ring.pulses[0] += 1
                    if self._stop.wait(0.005):
                        return
                message.slot = slot
            if self._stop.is_set():
                return
            self._send(message)

    def watch(self, number: int, source: Source, url: str) -> None:
        """Never waits for the analysis, and never gives up on the camera."""
        tally = _Tally(number, self._send)
        camera = Camera(url, self._needs, tally, self._settings.began)
        failures, known = 0, False
        while not self._stop.is_set():
            gc.collect()  # the last error's traceback holds frames in a cycle, which Python may leave for hours
            try:
                broken = False
                for count, (parcel, picture) in enumerate(parcels(number, camera.read())):
                    if self._stop.is_set():
                        return
                    if count == 0:
                        failures, known = 0, True
                        self._send(CameraUp(number, parcel.size))
                    frames = len(parcel.packets) if isinstance(parcel, Packets) else 1
                    if broken and isinstance(parcel, Packets):  # after a lost packet, only a keyframe can be decoded
                        parcel.packets = list(dropwhile(lambda packet: not packet.key, parcel.packets))
                    if isinstance(parcel, Frame) and broken:  # what moved in the lost frame is not known
                        parcel.regions = None
                    if isinstance(parcel, Frame) or parcel.packets:
                        parcel.slot = self._ring.put(self._index, picture)
                    if broken := parcel.slot is None:
                        tally("dropped", frames)
                    else:
                        self._send(parcel)
            except Exception as error:  # noqa: BLE001 - whatever one camera does to a library, the others are watched
                # Another error's text may hold the URL.
                cause = error if isinstance(error, InputError) else f"it cannot be read ({type(error).__name__})"
                self._send(Stopped(number, f"{source.name or source.label}: {cause}."))
                self._stop.wait(_wait_s(error, failures, known))
                failures += 1


def _wait_s(error: Exception, failures: int, known: bool) -> float:
    if isinstance(error, CameraError) and error.refused:
        return RETRY_REFUSED_S
    first_s, longest_s = RETRY_MISSING_S if isinstance(error, CameraError) and error.missing and not known else RETRY_S
    return min(first_s * 2 ** min(failures, 10), longest_s)


class _Tally:
    """Sends a camera's counts once a second."""

    def __init__(self, number: int, send: Callable[[Message], None]) -> None:
        self._number, self._send = number, send
        self._counts, self._sent = Counter[str](), time.monotonic()

    def __call__(self, kind: str, frames: int) -> None:
        self._counts[kind] += frames
        if time.monotonic() - self._sent >= 1:
            self._send(Counts(self._number, **self._counts))
            self._counts, self._sent = Counter(), time.monotonic()
