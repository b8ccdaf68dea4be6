"""The limit on guessing passwords."""

import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

WINDOW_S = 300
# A stranger can lock a name out for everyone only from several addresses.
PER_NAME_AND_ADDRESS, PER_ADDRESS, PER_NAME = 5, 30, 30


class _Attempt(NamedTuple):
    at: float
    name: str
    address: str


class Throttle:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._attempts: list[_Attempt] = []

    def attempt(self, name: str, address: str) -> int:
        """The seconds to wait; 0 to go ahead. It counts as failed until it has `succeeded`, so haste gains nothing."""
        with self._lock:
            now = self._clock()
            self._attempts = [attempt for attempt in self._attempts if attempt.at > now - WINDOW_S]
            of_name = [attempt for attempt in self._attempts if attempt.name == name]
            for limit, counted in (
                (PER_NAME_AND_ADDRESS, [attempt for attempt in of_name if attempt.address == address]),
                (PER_ADDRESS, [attempt for attempt in self._attempts if attempt.address == address]),
                (PER_NAME, of_name),
            ):
                if len(counted) >= limit:
                    return math.ceil(counted[-limit].at + WINDOW_S - now)
            self._attempts.append(_Attempt(now, name, address))
            return 0

    def succeeded(self, name: str, address: str) -> None:
        with self._lock:
            self._attempts = [attempt for attempt in self._attempts if attempt[1:] != (name, address)]
