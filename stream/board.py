"""Keeps each camera's state for the desk, and says when one is down, back, overloaded or losing packets."""

import math
import sqlite3
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from stillyou.gallery import cameras, events
from stillyou.gallery.database import Gallery, now, trouble
from stillyou.stream.ledger import LOCK_WAIT_S
from stillyou.stream.messages import (
    CameraUp,
    Counts,
    Glance,
    Message,
    Note,
    Progress,
    Ready,
    Restarted,
    Source,
    Stopped,
)
from stillyou.text import counted

REPORT_EVERY_S = 1.0
RATES_OVER = 5  # reports
WARN_EVERY_S = 60.0
NOTABLE = 0.2  # the share of lost frames that is worth a note
GOOD_FACE_PX = 32
FACES_MEASURED = (3, 60)  # the fewest that a hint rests on, and the most


@dataclass
class _Camera:
    status: cameras.Status
    totals: Counter[str] = field(default_factory=Counter)
    history: deque[tuple[float, Counter[str]]] = field(default_factory=lambda: deque(maxlen=RATES_OVER + 1))
    widths_px: deque[float] = field(default_factory=lambda: deque(maxlen=FACES_MEASURED[1]))
    preview: bytes | None = None

    def rate(self, kind: str) -> float:
        (first, before), (last, after) = self.history[0], self.history[-1]
        return (after[kind] - before[kind]) / (last - first) if last > first else 0.0


class Board:
    def __init__(self, gallery: Gallery, sources: Sequence[Source], min_face_px: int) -> None:
        self._gallery, self._good_px = gallery, max(min_face_px, GOOD_FACE_PX)
        names, self._cameras = Counter[str](), []
        for source in sources:  # two URLs may differ in their secrets alone
            names[name := source.name or source.label] += 1
            name += f" ({names[name]})" * (names[name] > 1)
            self._cameras.append(
                _Camera(cameras.Status(name=name, place=source.place, source=source.label, since=now()))
            )
        self._news: list[tuple[events.Type, dict[str, str | None]]] = []
        self._reported = self._written = time.monotonic()
        self._warned: dict[str, float] = {}
        self._tidied, self._settled = False, math.inf

    @property
    def statuses(self) -> list[cameras.Status]:
        return [camera.status for camera in self._cameras]

    def take(self, message: Message) -> None:
        if isinstance(message, Ready | Restarted):  # frames that are dropped while the models load are no overload
            self._settled = time.monotonic() + (RATES_OVER + 3 if isinstance(message, Ready) else WARN_EVERY_S)
        if not isinstance(message, CameraUp | Stopped | Counts | Progress | Glance):
            return
        camera = self._cameras[message.source]
        status, who = camera.status, {"camera": camera.status.name, "place": camera.status.place}
        match message:
            case CameraUp():
                self._news += [("camera_up", who)] * (status.state == "down")
                status.since = status.since if status.state == "up" else now()
                status.state, status.size = "up", message.size
            case Stopped():
                status.last_error, status.last_error_at = message.error, now()
                if status.state != "down":
                    self._news.append(("camera_down", who | {"error": message.error}))
                    status.state, status.since, camera.preview = "down", now(), None
            case Counts():
                camera.totals.update(received=message.received, dropped=message.dropped, damaged=message.damaged)
            case Progress():
                camera.totals["looks"] += 1
            case Glance():
                camera.widths_px += message.widths_px
                camera.preview = message.preview or camera.preview

    def flush(self) -> list[Message]:
        if time.monotonic() < self._reported + REPORT_EVERY_S:
            return []
        for camera in self._cameras:
            self._update(camera)
        try:
            self._write()
        except sqlite3.OperationalError as error:
            if time.monotonic() > self._written + 5:
                return self._warn("gallery", f"{trouble(error)}. Sightings and events wait in memory meanwhile.")
        finally:
            self._reported = time.monotonic()
        return self._overload() + self._losses()

    def finish(self) -> None:
        for camera in self._cameras:
            self._update(camera)
            camera.status.state, camera.status.since, camera.preview = "stopped", now(), None
        with suppress(sqlite3.OperationalError):  # their reports then grow stale, which says the same
            self._write()

    def _update(self, camera: _Camera) -> None:
        status, totals = camera.status, camera.totals
        camera.history.append((time.monotonic(), totals.copy()))
        status.frames, status.dropped, status.damaged = totals["received"], totals["dropped"], totals["damaged"]
        status.fps, status.looks_per_s = round(camera.rate("received"), 1), round(camera.rate("looks"), 1)
        if len(camera.widths_px) >= FACES_MEASURED[0]:
            status.face_px, status.hint = round(np.quantile(camera.widths_px, 0.75).item()), None
            if status.face_px < self._good_px:
                status.hint = (
                    f"Faces here are about {status.face_px} px wide, and matching needs {self._good_px}. "
                    "Zoom in, move the camera closer, or use its main stream."
                )

    def _write(self) -> None:
        with self._gallery.waiting_at_most(LOCK_WAIT_S), self._gallery.transaction():
            if not self._tidied:
                cameras.forget_unwatched(self._gallery)
            for camera in self._cameras:
                cameras.report(self._gallery, camera.status, camera.preview)
            for kind, detail in self._news:
                events.emit(self._gallery, kind, None, **detail)
        self._news, self._tidied, self._written = [], True, time.monotonic()

    def _overload(self) -> list[Message]:
        behind = [
            c for c in self._cameras if c.rate("dropped") > max(1, NOTABLE * (c.rate("dropped") + c.rate("looks")))
        ]
        if not behind or time.monotonic() < self._settled:
            return []
        looks = np.mean([camera.rate("looks") for camera in behind])
        return self._warn(
            "overload",
            f"overloaded: frames of {counted(len(behind), 'camera')} are dropped, and each is analysed {looks:.1f} "
            "times a second instead of 8. Watch fewer cameras here, or raise min_face_px.",
        )

    def _losses(self) -> list[Message]:
        lossy = [c.status.name for c in self._cameras if c.rate("damaged") > NOTABLE * c.rate("received")]
        advice = "packets are lost, and nothing is analysed up to the next keyframe. Check its network."
        return [note for name in lossy for note in self._warn(f"lossy {name}", f"{name}: {advice}")]

    def _warn(self, topic: str, text: str) -> list[Message]:
        if time.monotonic() < self._warned.get(topic, 0):
            return []
        self._warned[topic] = time.monotonic() + WARN_EVERY_S
        return [Note(text)]
