"""The decode stage: reads sources and puts the frames worth looking at into the ring."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import dropwhile

from stillyou.errors import InputError
from stillyou.faces.picture import YuvPicture
from stillyou.stream import recordings
from stillyou.stream.cameras import Camera, CameraError
from stillyou.stream.decoding import Decoded, Needs
from stillyou.stream.messages import CameraUp, Counts, Frame, Message, Packets, Source, Stopped
from stillyou.stream.parcels import parcels
from stillyou.stream.ring import Ring

RETRY_S = (0.25, 4.0)  # the first wait, and the longest
RETRY_REFUSED_S = 60.0  # cameras lock an account that keeps failing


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
            for parcel, picture in self._parcels(number, recordings.read(source, location, recorded, self._needs)):
                while (slot := self._ring.put(self._index, picture, ahead=True)) is None:
                    if self._stop.wait(0.005):
                        return
                parcel.slot = slot
                self._send(parcel)
        except InputError as problem:
            error = str(problem) if str(problem).startswith(source.label) else f"{source.label}: {problem}."
        except Exception as problem:  # noqa: BLE001 - whatever one file does to a library, the others are still searched
            error = f"{source.label}: it cannot be read ({type(problem).__name__}: {problem})."
        if not self._stop.is_set():
            self._send(Stopped(number, error))

    def watch(self, number: int, source: Source, url: str) -> None:
        """Never waits for the analysis, and never gives up on the camera."""
        camera = Camera(url, self._needs)
        wait_s = RETRY_S[0]
        while not self._stop.is_set():
            try:
                broken = False
                for count, (parcel, picture) in enumerate(self._parcels(number, camera.read())):
                    if count == 0:
                        wait_s = RETRY_S[0]
                        self._send(CameraUp(number, parcel.size))
                    frames = len(parcel.packets) if isinstance(parcel, Packets) else 1
                    if broken and isinstance(parcel, Packets):  # after a lost packet, only a keyframe can be decoded
                        parcel.packets = list(dropwhile(lambda packet: not packet.key, parcel.packets))
                    if isinstance(parcel, Frame) and broken:  # what moved in the lost frame is not known
                        parcel.regions = None
                    if isinstance(parcel, Frame) or parcel.packets:
                        parcel.slot = self._ring.put(self._index, picture)
                    broken = parcel.slot is None
                    self._send(Counts(number, dropped=frames) if broken else parcel)
            except InputError as error:
                self._send(Stopped(number, f"{source.name or source.label}: {error}."))
                self._stop.wait(RETRY_REFUSED_S if isinstance(error, CameraError) and error.refused else wait_s)
                wait_s = min(wait_s * 2, RETRY_S[1])

    def _parcels(self, number: int, decoded: Iterable[Decoded]) -> Iterator[tuple[Frame | Packets, YuvPicture | None]]:
        return parcels(number, self._counted(number, decoded), self._needs.every_frame)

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
