"""Takes a camera's packets off the network as they come, however far behind the decoding is."""

from __future__ import annotations  # av.Packet is generic in its stubs alone

import logging
import queue
import threading
import time
from typing import NamedTuple

import av
import av.container
import av.logging


class Arrival(NamedTuple):
    packet: av.Packet[av.VideoStream]
    at: float  # by the monotonic clock
    clock: float  # Unix time
    damaged: bool


class Arrivals:
    """Close it before the container."""

    def __init__(self, container: av.container.InputContainer) -> None:
        # FFmpeg tells of lost packets in its log alone, and H.265's decoder seldom notices them. Nothing is printed.
        logging.getLogger("libav").handlers, logging.getLogger("libav").propagate = [logging.NullHandler()], False
        av.logging.set_level(av.logging.WARNING)
        av.logging.set_skip_repeated(False)
        self._queue: queue.SimpleQueue[Arrival | None] = queue.SimpleQueue()
        self._closing, self._ended = False, False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._receive, args=[container], daemon=True)
        self._thread.start()

    def take(self, *, wait: bool) -> list[Arrival]:
        """What has come. Nothing, though one would `wait`, means the end."""
        taken: list[Arrival] = []
        while not self._ended and ((wait and not taken) or not self._queue.empty()):
            if arrival := self._queue.get():
                taken.append(arrival)
            self._ended = arrival is None
        if wait and not taken and self._error:
            raise self._error
        return taken

    def close(self) -> None:
        self._closing = True
        self._thread.join()

    def _receive(self, container: av.container.InputContainer) -> None:
        lost_before = False
        try:
            with av.logging.Capture() as log:
                for packet in container.demux(container.streams.video[0]):
                    if self._closing or not packet.size:
                        return
                    # A frame is given out once the next has begun, so the loss may lie in either.
                    lost = any("RTP: missed" in text for _, _, text in log)
                    log.clear()
                    self._queue.put(Arrival(packet, time.monotonic(), time.time(), lost or lost_before))
                    lost_before = lost
        except Exception as error:  # noqa: BLE001 - `take` raises it, in the camera's own thread
            self._error = error
        finally:
            self._queue.put(None)
