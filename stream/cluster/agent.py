"""What runs on a node, as a Ray actor. It is told sources and templates, and knows no gallery."""

import os
import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import cv2
import msgspec

from stillyou.errors import StillyouError
from stillyou.stream import urls
from stillyou.stream.inline import Inline
from stillyou.stream.messages import (
    AnyMessage,
    Done,
    Failed,
    Message,
    Ready,
    Restarted,
    Settings,
    Source,
    Tick,
    Watchlist,
)
from stillyou.stream.supervisor import TICK_S, Work, supervise

Prepare = Callable[[Settings], Settings]  # settles the back end on the machine that calls it
Reports = list[AnyMessage | Restarted]


class Orders(msgspec.Struct):
    sources: dict[int, Source] = {}  # further ones
    locations: dict[int, bytes] = {}
    watchlist: Watchlist | None = None  # if it has changed
    stop: bool = False


def is_there(source: Source, location: str) -> bool:
    return Path(location).is_file() and Path(location).stat().st_size >= source.size


class Agent:
    def __init__(self, settings: Settings, prepare: Prepare) -> None:
        self._asked, self._prepare = settings, prepare
        self._reports: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._pieces: queue.SimpleQueue[tuple[int, Source, str]] = queue.SimpleQueue()
        self._watches: list[threading.Thread] = []
        self._stopping, self._searching = False, False
        cv2.setNumThreads(1)

    def exchange(self, packed: bytes) -> bytes:
        """Takes `Orders`, and gives `Reports` within a tick. A silent agent is taken for lost."""
        orders = msgspec.msgpack.decode(packed, type=Orders)
        locations, self._stopping = {n: os.fsdecode(location) for n, location in orders.locations.items()}, orders.stop
        if orders.watchlist:
            self._watchlist = orders.watchlist
        if any(source.kind == "camera" for source in orders.sources.values()):
            self._watches.append(self._start(lambda: self._watch(orders.sources, locations)))
        else:
            for number, source in orders.sources.items():
                self._pieces.put((number, source, locations[number]))
                self._searching = self._searching or bool(self._start(self._search))
        done = self._stopping and not any(thread.is_alive() for thread in self._watches)
        reports = []
        with suppress(queue.Empty):
            reports.append(self._reports.get(timeout=TICK_S))
            time.sleep(TICK_S / 2)  # for more to gather: each exchange costs a millisecond or two
            while True:
                reports.append(self._reports.get_nowait())
        return msgspec.msgpack.encode([*reports, *[Done()] * done])

    def _start(self, job: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                job()
            except Exception as error:  # noqa: BLE001 - the head gives the work to other workers
                known = isinstance(error, StillyouError)
                self._reports.put(Failed(str(error) if known else urls.without_secrets(repr(error)), lasting=known))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _watch(self, sources: dict[int, Source], locations: dict[int, str]) -> None:
        """Cameras that come later get workers of their own, so those that are here already miss nothing."""
        work = Work(self._prepare(self._asked), sources, locations, lambda: self._watchlist, lambda: self._stopping)
        with closing(supervise(work)) as messages:
            for message in messages:
                if not isinstance(message, Tick):
                    self._reports.put(message)

    def _search(self) -> None:
        stages = Inline(self._prepare(self._asked), self._watchlist)
        self._reports.put(Ready(stages.models.describe()))
        while True:
            number, source, location = self._pieces.get()
            if not is_there(source, location):
                raise StillyouError(f"{socket.gethostname()} does not see {source.label}. Mount it at the same path.")
            for message in stages.search(number, source, location, self._watchlist):
                self._reports.put(message)
