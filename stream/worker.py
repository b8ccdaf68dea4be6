"""The thin processes around the stages: `python -m stillyou.stream.worker decode|analyse|record`.

A worker reads its job from standard input, where no process list shows it. The end of that input means stop, so a
worker also stops when its supervisor is killed. Each stage is imported by its own process alone, to save memory.
"""

import os
import queue
import sqlite3
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import NoReturn

import cv2
import msgspec
import zmq

from stillyou.errors import StillyouError
from stillyou.stream import urls
from stillyou.stream.messages import Analysed, Counts, Done, Failed, Job, Message, Progress, Ready, Stopped
from stillyou.stream.ring import Ring
from stillyou.stream.sockets import Receiver, Sender

GRACE_S = 4.0  # to finish in, once told to stop


def run_decode(job: Job, ring: Ring, outbox: Sender, stop: threading.Event) -> None:
    from stillyou.stream.decode import Lane
    from stillyou.stream.decoding import Needs

    needs = Needs(job.settings.every_frame, job.settings.packets)
    messages: queue.SimpleQueue[Message] = queue.SimpleQueue()  # a socket belongs to one thread
    waiting = iter(job.sources.items())

    def read(lane: Lane) -> None:
        while not stop.is_set() and (item := next(waiting, None)):
            number, source = item
            location = os.fsdecode(job.locations[number])
            if source.kind == "camera":
                lane.watch(number, source, location)
            else:
                lane.read_file(number, source, location, job.settings.recorded)
        messages.put(Done())

    for index in range(job.lanes):
        threading.Thread(target=read, args=[Lane(index, ring, needs, messages.put, stop)], daemon=True).start()
    reading = job.lanes
    while reading and not stop.is_set():  # a lane may be waiting for a silent camera: it is not waited for
        try:
            message = messages.get(timeout=0.1)
        except queue.Empty:
            continue
        if isinstance(message, Done):
            reading -= 1
        else:
            outbox.send(message)


def run_analyse(job: Job, ring: Ring, socket: Receiver, outbox: Sender) -> None:
    from stillyou.engines.packs import open_pack
    from stillyou.faces.models import load_models
    from stillyou.machine import cores
    from stillyou.stream.analyse import Analyser
    from stillyou.stream.inbox import Inbox
    from stillyou.stream.intake import Intake

    # Detection runs all the time, beside decoding. Faces come in bursts, during which decoding waits anyway.
    threads = cores() if job.settings.every_frame else max(1, cores() // 2), cores()
    models = load_models(open_pack(job.settings.pack), job.settings.backend, threads)
    if models.on_gpu or any(source.kind == "camera" for source in job.sources.values()):
        models.warm_up()
    analyser = Analyser(models, job.sources, job.settings.min_face_px, job.settings.every_frame)
    outbox.send(Ready(models.describe()))
    hardware = None
    if job.settings.packets and models.on_gpu:
        from stillyou.stream.nvdec import NvDecoder

        hardware = NvDecoder
    inbox, intake = Inbox(job.sources), Intake(ring, job.sources, hardware, job.settings.every_frame)
    while True:
        inbox.messages += intake.unpacked(socket.receive(0 if inbox.messages else None))
        for frame in inbox.drop_stale():
            intake.release(frame)
            outbox.send(Counts(frame.source, dropped=1))
        notices, frames = inbox.take()
        for notice in notices:
            if isinstance(notice, Done):
                return
            if isinstance(notice, Stopped):
                analyser.forget(notice.source)
            outbox.send(notice)
        for result in analyser.step([(frame, intake.picture(frame)) for frame in frames]):
            (intake.hand_on if result.views else intake.release)(result.frame)
            outbox.send(result)


def run_record(job: Job, ring: Ring, socket: Receiver, outbox: Sender) -> None:
    from stillyou.engines.packs import open_pack
    from stillyou.gallery.binding import calibration_of
    from stillyou.gallery.database import Gallery
    from stillyou.stream.record import Recorder

    pack = open_pack(job.settings.pack)
    with Gallery(Path(job.settings.home)) as gallery:
        recorder = Recorder(gallery, calibration_of(gallery, pack), job.sources, job.settings)
        while True:
            for message in socket.receive():
                match message:
                    case Done():
                        outbox.send(*recorder.finish())
                        return
                    case Analysed(frame=frame):
                        outbox.send(*recorder.step(message, ring.picture(frame) if message.views else None))
                        ring.free(frame)
                        outbox.send(Progress(frame.source, frame.time_s, frame.share_read))
                    case Stopped():
                        outbox.send(*recorder.stop(message.source), message)
                    case _:
                        outbox.send(message)


def main(stage: str) -> NoReturn:
    sys.excepthook = lambda _, error, __: _crash(error)
    threading.excepthook = lambda hook: _crash(hook.exc_value)
    if not (line := sys.stdin.buffer.readline()):
        sys.exit()
    job = msgspec.json.decode(line, type=Job)
    stop = threading.Event()
    threading.Thread(target=_stop_with_supervisor, args=[stop], daemon=True).start()
    cv2.setNumThreads(1)

    context = zmq.Context()
    ring, outbox = Ring(job.ring_fd, job.lanes), Sender(context, job.outbox)
    try:
        if job.inbox is None:
            run_decode(job, ring, outbox, stop)
        else:
            {"analyse": run_analyse, "record": run_record}[stage](job, ring, Receiver(context, job.inbox), outbox)
        outbox.send(Done())
    except StillyouError as error:
        outbox.send(Failed(str(error)))
    except sqlite3.Error as error:
        outbox.send(Failed(f"{job.settings.home}: the gallery cannot be written ({error})."))
    while True:  # the supervisor ends the workers together, once the last message has passed them all
        time.sleep(60)


def _stop_with_supervisor(stop: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stop.set()
    time.sleep(GRACE_S)
    os._exit(0)


def _crash(error: BaseException | None) -> NoReturn:
    for line in "".join(traceback.format_exception(error)).splitlines():
        print(urls.without_secrets(line), file=sys.stderr, flush=True)
    os._exit(70)


if __name__ == "__main__":
    main(sys.argv[1])
