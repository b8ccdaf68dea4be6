"""Notices a worker that has died, or that lives and does nothing."""

import signal
import subprocess
import time
from contextlib import suppress

import psutil

IDLE_S = 8.0  # without a pulse or any use of the processor
IDLE_ON_DISK_S = 20.0  # at its start, or on files, it may be waiting for a disk to spin up
BUSY_S = {True: 60.0, False: 900.0}  # without a pulse, for cameras and for files: one huge picture can take minutes
LONGEST_LOOK_S = 0.5  # after a longer pause the supervisor itself was held up, and the workers with it


class Watchdog:
    def __init__(self, process: subprocess.Popen[bytes], live: bool) -> None:
        self._process, self._live, self._usage = process, live, psutil.Process(process.pid)
        self._pulse, self._cpu_s, self._looked = 0, 0.0, time.monotonic()
        self._silent_s = self._idle_s = 0.0

    def fate(self, pulse: int) -> str | None:
        """None while all is well."""
        if (status := self._process.poll()) is not None:
            return f"died ({signal.Signals(-status).name if status < 0 else f'exit status {status}'})"
        passed_s, self._looked = min(time.monotonic() - self._looked, LONGEST_LOOK_S), time.monotonic()
        if pulse != self._pulse:
            self._pulse, self._silent_s, self._idle_s = pulse, 0.0, 0.0
            return None
        self._silent_s += passed_s
        self._idle_s += passed_s
        with suppress(psutil.Error):  # it has just died
            if self._silent_s > 1 and (cpu_s := sum(self._usage.cpu_times()[:2])) > self._cpu_s + 0.2:
                self._cpu_s, self._idle_s = cpu_s, 0.0
        hung = self._idle_s > (IDLE_S if pulse and self._live else IDLE_ON_DISK_S)
        hung |= self._silent_s > BUSY_S[self._live and bool(pulse)]
        return f"hung for {self._silent_s:.0f} s" if hung else None
