"""Starts the decode, analyse and record processes, passes on their messages, and leaves nothing behind."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import msgspec
import zmq

from stillyou.errors import StillyouError
from stillyou.machine import cores
from stillyou.stream.messages import Done, Failed, Job, Message, Restarted, Settings, Source, Stopped, Tick, Watchlist
from stillyou.stream.ring import Ring
from stillyou.stream.sockets import STAGES, Receiver, Sender, address
from stillyou.stream.watchdog import Watchdog

MAX_DEATHS = 5  # of one stage, with no success between them: a finished piece, or cameras watched for the next
STEADY_S = 20
TICK_S = 0.1
# The stages share the cores out among themselves. NumPy's own thread pool would only get in their way.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Work:
    settings: Settings
    sources: Mapping[int, Source]
    locations: Mapping[int, str]
    watchlist: Callable[[], Watchlist]
    stopping: Callable[[], bool]  # once it is true, passes are completed and the messages end

    @property
    def live(self) -> bool:
        return any(source.kind == "camera" for source in self.sources.values())


Crew = Callable[[Work], Generator[Message, None, None]]  # does the work. Close the generator, and nothing is left


def supervise(work: Work) -> Generator[Message, None, None]:
    """The crew of this machine. Its stages share the ring and their track numbers, so they start again together."""
    unfinished, live, deaths = dict(work.sources), work.live, Counter[str]()
    while unfinished:
        began = time.monotonic()
        with ExitStack() as cleanup:
            workers = _Workers(work, unfinished, cleanup, singly=deaths.total() > 1)
            while not (lost := workers.lost()):
                for message in workers.exchange():
                    match message:
                        case Done():
                            return
                        case Failed():
                            raise StillyouError(message.error)
                        case Stopped() if not live:
                            del unfinished[message.source]
                            deaths.clear()
                    yield message
                yield Tick()
        if work.stopping() or not unfinished:
            return
        if live and time.monotonic() - began > STEADY_S:
            deaths.clear()
        stage, fate = lost
        deaths[stage] += 1
        if deaths[stage] >= MAX_DEATHS:
            raise StillyouError(
                f"the {stage} process {fate}, {MAX_DEATHS} times running. `stillyou doctor` checks this machine."
            )
        if not live:
            unfinished = _suspects_last(unfinished)
        yield Restarted(f"the {stage} process {fate}", list(unfinished))


def _suspects_last(pieces: dict[int, Source]) -> dict[int, Source]:
    """If the first piece or its file kills workers, everything else is searched before that ends the run."""
    first, suspect = next(iter(pieces.items()))
    return dict(sorted(pieces.items(), key=lambda item: (item[1].footage == suspect.footage, item[0] == first)))


class _Workers:
    def __init__(self, work: Work, sources: dict[int, Source], cleanup: ExitStack, singly: bool) -> None:
        self._work, live = work, work.live
        lanes = len(sources) if live else 1 if singly else min(len(sources), max(2, cores() // 4))
        # Only this user can enter the folder. A socket's path is limited to about 100 bytes.
        parent = None if len(os.fsencode(tempfile.gettempdir())) < 60 else "/tmp"
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stillyou-", dir=parent))
        context = zmq.Context()
        cleanup.callback(context.destroy, linger=0)
        self._inbox = Receiver(context, address(folder, "supervisor"))
        self._chain = Sender(context, address(folder, "analyse"))
        self._ring = Ring.create(lanes)
        cleanup.callback(os.close, self._ring.fd)

        self._processes: list[subprocess.Popen[bytes]] = []
        cleanup.callback(self._kill)
        for stage in STAGES:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "stillyou.stream.worker", stage],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[self._ring.fd],
                env=os.environ | ONE_THREAD,
                start_new_session=True,  # Ctrl-C reaches the supervisor alone, which stops them in order
            )
            self._processes.append(process)
        self._watchdogs = [Watchdog(process, live) for process in self._processes]
        locations = {number: os.fsencode(work.locations[number]) for number in sources}
        for stage, process in zip(STAGES, self._processes, strict=True):
            watchlist = work.watchlist() if stage == "record" else None  # read while the others start
            job = Job(
                work.settings, sources, locations if stage == "decode" else {}, watchlist, folder, self._ring.fd, lanes
            )
            assert process.stdin is not None
            with suppress(BrokenPipeError):  # it died at once, which `lost` reports
                packed = msgspec.msgpack.encode(job)
                process.stdin.writelines([len(packed).to_bytes(8), packed])
                process.stdin.flush()
        self._watchlist = watchlist

    def exchange(self) -> list[Message]:
        if self._work.stopping():
            self._close_inputs()
        elif (watchlist := self._work.watchlist()) is not self._watchlist:
            self._watchlist = watchlist
            self._chain.send(watchlist)
        return self._inbox.receive(TICK_S)

    def lost(self) -> tuple[str, str] | None:
        """A stage, and what became of it."""
        for stage, watchdog, pulse in zip(STAGES, self._watchdogs, self._ring.pulses.tolist(), strict=False):
            if fate := watchdog.fate(pulse):
                return stage, fate
        return None

    def _close_inputs(self) -> None:
        for process in self._processes:
            assert process.stdin is not None
            with suppress(BrokenPipeError):
                process.stdin.close()

    def _kill(self) -> None:
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.wait()
        self._close_inputs()
