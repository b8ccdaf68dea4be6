"""Times the desk's pages on a small gallery and on a large one."""

import re
import signal
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import httpx2
import numpy as np

from stillyou.errors import StillyouError
from stillyou.faces import photos
from stillyou.gallery import events, sightings
from stillyou.gallery.database import Gallery, now
from stillyou.gallery.sightings import Sighting
from stillyou.review import accounts

SIZES = ((100, 100), (10_000, 100_000))  # cases and sightings
PAGES = (
    "/",
    "/?shelf=rejected",
    "/cases",
    "/cases?q=person+77",
    "/cases/1",
    "/search",
    "/cameras",
    "/audit",
    "/audit?action=close",
    "/api/events?after=50",
    "/metrics",
)
REPEATS = 21


def populate(gallery: Gallery, cases: int, sighted: int) -> None:
    """Cases without templates. Every tenth sighting is of the first, and all wait for a reviewer."""
    picture = photos.encode(np.zeros((64, 64, 3), np.uint8))
    with gallery.transaction():
        for number in range(1, cases + 1):
            gallery.execute(
                "INSERT INTO cases (ref, name, opened_at, expires) VALUES (?, ?, ?, '2999-01-01')",
                *(f"C{number:05}", f"Person {number}", now()),
            )
            gallery.execute(
                "INSERT INTO photos (case_id, origin, added_at, png) VALUES (?, '', ?, ?)", number, now(), picture
            )
        for number in range(sighted):
            case = number % cases + 1 if number % 10 else 1
            sighting = Sighting(
                case=f"C{case:05}",
                photo=case,
                source="gate",
                seen_at=now(),
                start_s=0,
                end_s=1,
                score=0.5,
                chance=1e-6,
                box=(0, 0, 64, 64),
            )
            stored = sightings.insert(gallery, sighting, None)
            gallery.execute("INSERT INTO evidence (sighting_id, kind, content) VALUES (?, 'face', ?)", stored, picture)
            events.emit(gallery, "sighting", sighting.case, sighting=stored)


def time_pages(command: Sequence[str], home: Path, cases: int, sighted: int) -> dict[str, float]:
    """The median of each in ms; and under "close", that of closing a case."""
    with Gallery(home) as gallery:
        admin = accounts.add(gallery, "bench", accounts.Role.ADMIN, accounts.digest(str(time.time_ns())))
        headers = {"Authorization": f"Bearer {accounts.add_token(gallery, admin, 'bench')[1]}"}
    with subprocess.Popen([*command, "--home", home, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            if not (
                url := next(filter(None, (re.search(r"is at (\S+)", line) for line in process.stderr or ())), None)
            ):
                raise StillyouError("`serve` did not start in the benchmark.")
            with Gallery(home) as gallery:
                populate(gallery, cases, sighted)
                gallery.scrub()
            with httpx2.Client(base_url=url[1], headers=headers, trust_env=False, timeout=120) as client:

                def ms(method: str, path: str) -> float:
                    return 1000 * client.request(method, path).raise_for_status().elapsed.total_seconds()

                times = {page: statistics.median(ms("GET", page) for _ in range(REPEATS)) for page in PAGES}
                return times | {"close": ms("POST", "/api/cases/2/close")}
        finally:
            process.send_signal(signal.SIGINT)
