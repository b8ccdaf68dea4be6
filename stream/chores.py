"""What a running site does by itself, each in a thread: delivering the outbox, and keeping house."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from stillyou.errors import InputError, UsageError
from stillyou.gallery import events, housekeeping
from stillyou.gallery.database import Gallery, trouble
from stillyou.gallery.housekeeping import Retention
from stillyou.stream.receivers import Mqtt, Publisher, Receiver, Webhook
from stillyou.stream.site import Site, ZeromqConfig

LOOK_EVERY_S = 0.1
RETRY_S = (0.5, 10.0)  # the first wait, and the longest
TIDY_EVERY_S = 10.0
PARTING_S = 2.0  # for the last events
Say = Callable[[str], None]


@contextmanager
def chores(home: Path, site: Site, retention: Retention | None, say: Say) -> Iterator[None]:
    stop = threading.Event()
    receivers: dict[str, Receiver] = {hook.identity: Webhook(hook) for hook in site.webhook}
    if site.mqtt:
        receivers[site.mqtt.identity] = Mqtt(site.mqtt)
    jobs: dict[str, Callable[[Gallery], None]] = {
        name: partial(_deliver, name=name, receiver=receiver, stop=stop, say=say)
        for name, receiver in receivers.items()
    }
    with Gallery(home) as gallery:
        for name in receivers:
            events.delivered(gallery, name)
    if site.zeromq:
        _try_binding(home, name := f"zeromq {site.zeromq.bind}", site.zeromq)
        jobs[name] = partial(_publish, config=site.zeromq, stop=stop)
    jobs[f"housekeeping {retention}"] = partial(_keep_house, retention=retention, stop=stop)
    threads = [threading.Thread(target=_do, args=(home, *job, stop, say), daemon=True) for job in jobs.items()]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        deadline = time.monotonic() + PARTING_S
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))


def _lock(home: Path, name: str) -> FileLock:
    return FileLock(home / f"chore-{hashlib.sha256(name.encode()).hexdigest()[:12]}.lock")


def _do(home: Path, name: str, job: Callable[[Gallery], None], stop: threading.Event, say: Say) -> None:
    """`serve` and `watch` may both have this chore. One does it, and the other takes over when that ends."""
    said = None
    while not stop.is_set():
        try:
            with _lock(home, name).acquire(blocking=False), Gallery(home, "stillyou") as gallery:
                job(gallery)
        except Timeout:
            pass
        except (sqlite3.Error, OSError, InputError) as error:
            if said != (cause := trouble(error) if isinstance(error, sqlite3.Error) else str(error)):
                say(f"{name.partition(' ')[0]} waits: {(said := cause)}.")
        stop.wait(1)


def _deliver(gallery: Gallery, name: str, receiver: Receiver, stop: threading.Event, say: Say) -> None:
    """One event at a time and in order. After a crash the last one may come twice."""
    last, wait_s, said = events.delivered(gallery, name), RETRY_S[0], None
    with closing(receiver):
        while True:
            parting = stop.is_set()
            try:
                while waiting := events.after(gallery, last, 1):
                    receiver.send(waiting[0])
                    events.acknowledge(gallery, name, last := waiting[0].id)
                    if said:
                        say(f"{name}: it takes events again.")
                    wait_s, said = RETRY_S[0], None
                stop.wait(LOOK_EVERY_S)
            except InputError as error:
                if said != str(error):
                    say(f"{name}: {(said := str(error))}. Its events are kept, and it is tried again.")
                stop.wait(wait_s)
                wait_s = min(2 * wait_s, RETRY_S[1])
            if parting:
                return


def _try_binding(home: Path, name: str, config: ZeromqConfig) -> None:
    try:
        with suppress(Timeout), _lock(home, name).acquire(blocking=False):
            Publisher(config).close()
    except InputError as error:
        raise UsageError(f"{name}: {error}. Write it like tcp://127.0.0.1:5556.") from None


def _publish(gallery: Gallery, config: ZeromqConfig, stop: threading.Event) -> None:
    last = gallery.last_id("events")
    with closing(Publisher(config)) as publisher:
        while (waiting := events.after(gallery, last)) or not stop.wait(LOOK_EVERY_S):
            for event in waiting:
                publisher.send(event)
                last = event.id


def _keep_house(gallery: Gallery, retention: Retention | None, stop: threading.Event) -> None:
    while not stop.is_set():
        housekeeping.tidy(gallery, retention)
        stop.wait(TIDY_EVERY_S)
