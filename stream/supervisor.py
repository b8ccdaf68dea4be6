"""Starts the decode, analyse and record processes, passes on their events, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Self

import msgspec
import zmq

from stillyou.errors import StillyouError
from stillyou.machine import cores
from stillyou.stream.messages import Completed, Done, Failed, Job, Message, Restarted, Settings, Source, Stopped
from stillyou.stream.ring import Ring
from stillyou.stream.sockets import Receiver

STAGES = ("decode", "analyse", "record")
MAX_RESTARTS = 3
STEADY_S = 60  # workers that watched cameras this long were not failing at the start
# The stages share the cores out among themselves. NumPy's own thread pool would only get in their way.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Pipeline:
    """Use it in a `with` block, and iterate over `events`."""

    def __init__(self, settings: Settings, sources: Sequence[Source], locations: Sequence[str]) -> None:
        self._settings, self._sources, self._locations = settings, sources, locations
        self._live = any(source.kind == "camera" for source in sources)
        self._cleanup = ExitStack()
        self.workers: dict[str, subprocess.Popen[bytes]] = {}
        self.unfinished = set(range(len(sources)))
        self.stopping = False

    def stop(self) -> None:
        """Ask the workers to complete their sightings and end. Safe in a signal handler."""
        self.stopping = True

    def events(self) -> Iterator[Message]:
        completed = set()  # a file that is begun again finds its sightings again
        restarts = 0
        while True:
            began = time.monotonic()
            inbox = self._start()
            while not (death := self._death()):
                if self.stopping:
                    self._close_inputs()
                for message in inbox.receive(0.1):
                    match message:
                        case Done():
                            return
                        case Failed():
                            raise StillyouError(message.error)
                        case Stopped() if not self._live:
                            if message.source not in self.unfinished:
                                continue
                            self.unfinished.remove(message.source)
                        case Completed() if not self._live:
                            if message.sighting.id in completed:
                                continue
                            completed.add(message.sighting.id)
                    yield message
            # The stages share the ring's slots and each other's track numbers, so they start again together.
            self._cleanup.close()
            restarts = 1 if self._live and time.monotonic() - began > STEADY_S else restarts + 1
            if self.stopping:
                return
            if restarts > MAX_RESTARTS:
                raise StillyouError(f"{death}, {restarts} times running. `stillyou doctor` checks this machine.")
            yield Restarted(death)

    def _start(self) -> Receiver:
        # Near misses are ranked in the record stage's memory, so to rank them again it needs every file.
        numbers = range(len(self._sources)) if self._settings.top else sorted(self.unfinished)
        sources = {number: self._sources[number] for number in numbers}
        locations = {number: os.fsencode(self._locations[number]) for number in numbers}
        lanes = max(1, len(sources) if self._live else min(len(sources), max(2, cores() // 4)))

        # Only this user can enter the folder. A socket's path is limited to about 100 bytes.
        parent = None if len(os.fsencode(tempfile.gettempdir())) < 60 else "/tmp"
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stillyou-", dir=parent))
        addresses = [None, *(f"ipc://{folder}/{name}" for name in (*STAGES[1:], "events"))]
        context = zmq.Context()
        self._cleanup.callback(context.destroy, linger=0)
        inbox = Receiver(context, str(addresses[-1]))
        ring = Ring.create(lanes)
        self._cleanup.callback(os.close, ring.fd)

        self.workers = {}
        self._cleanup.callback(self._kill)
        for stage in STAGES:
            self.workers[stage] = subprocess.Popen(
                [sys.executable, "-P", "-m", "stillyou.stream.worker", stage],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[ring.fd],
                env=os.environ | ONE_THREAD,
                start_new_session=True,  # Ctrl-C reaches the supervisor alone, which stops them in order
            )
        for index, worker in enumerate(self.workers.values()):
            secrets = locations if index == 0 else {}
            job = Job(self._settings, sources, secrets, addresses[index], str(addresses[index + 1]), ring.fd, lanes)
            assert worker.stdin is not None
            with suppress(BrokenPipeError):  # it died at once, which `_death` reports
                worker.stdin.write(msgspec.json.encode(job) + b"\n")
                worker.stdin.flush()
        return inbox

    def _death(self) -> str | None:
        for stage, worker in self.workers.items():
            if (status := worker.poll()) is not None:
                cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
                return f"the {stage} process died ({cause})"
        return None

    def _close_inputs(self) -> None:
        for worker in self.workers.values():
            assert worker.stdin is not None
            with suppress(BrokenPipeError):
                worker.stdin.close()

    def _kill(self) -> None:
        for worker in self.workers.values():
            worker.kill()
        for worker in self.workers.values():
            worker.wait()
        self._close_inputs()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
