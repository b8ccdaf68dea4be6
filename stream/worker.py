"""The thin processes around the stages: `python -m stillyou.stream.worker decode|analyse|record`.

A worker reads its job from standard input, where no process list shows it. The end of that input means stop, so a
worker also stops when its supervisor is killed. Each stage is imported by its own process alone, to save memory.
"""

import gc
import os
import queue
import shutil
import sys
import threading
import time
import traceback
from typing import NoReturn

import cv2
import msgspec
import zmq

from stillyou.errors import StillyouError
from stillyou.stream import urls
from stillyou.stream.messages import Analysed, Counts, Done, Failed, Job, Message, Ready, Stopped, Watchlist
from stillyou.stream.ring import Ring
from stillyou.stream.sockets import STAGES, Receiver, Sender, address

PULSE_S = 0.25
GRACE_S = 4.0  # to finish in, once told to stop


def run_decode(job: Job, ring: Ring, outbox: Sender, stop: threading.Event) -> None:
    from stillyou.stream.decode import Lane

    gc.freeze()  # so that a lane's collections, which stop the others, take no time
    messages: queue.SimpleQueue[Message] = queue.SimpleQueue()  # a socket belongs to one thread
    waiting = iter(job.sources.items())

    def read(lane: Lane) -> None:
        while not stop.is_set() and (item := next(waiting, None)):
            number, source = item
            location = os.fsdecode(job.locations[number])
            if source.kind == "camera":
                lane.watch(number, source, location)
            else:
                lane.read_file(number, source, location)
        messages.put(Done())

    for index in range(job.lanes):
        threading.Thread(target=read, args=[Lane(index, ring, job.settings, messages.put, stop)], daemon=True).start()
    reading, live = job.lanes, any(source.kind == "camera" for source in job.sources.values())
    while reading and not stop.is_set():  # a lane may be waiting for a silent camera: it is not waited for
        ring.pulses[0] += live  # a file's lane gives the pulse itself, so that one which is stuck is noticed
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
    from stillyou.stream.glances import Glances
    from stillyou.stream.inbox import Inbox
    from stillyou.stream.intake import Intake
    from stillyou.stream.unpack import hardware_for

    # Detection runs all the time, beside decoding. Faces come in bursts, during which decoding waits anyway.
    threads = cores() if job.settings.every_frame else max(1, cores() // 2), cores()
    models = load_models(open_pack(job.settings.pack), job.settings.backend, threads)
    if models.on_gpu or any(source.kind == "camera" for source in job.sources.values()):
        models.warm_up()
    analyser = Analyser(models, job.sources, job.settings.min_face_px, job.settings.every_frame)
    outbox.send(Ready(models.describe()))
    intake = Intake(ring, job.sources, hardware_for(job.settings), job.settings.every_frame)
    inbox, glances = Inbox(job.sources), Glances(models.detector, job.settings.min_face_px)
    while True:
        ring.pulses[1] += 1
        inbox.messages += intake.unpacked(socket.receive(0 if inbox.messages else PULSE_S))
        for frame in inbox.drop_stale():
            intake.release(frame)
            outbox.send(Counts(frame.source, dropped=1))
        notices, frames = inbox.take()
        for notice in notices:
            if isinstance(notice, Done):
                return
            if isinstance(notice, Stopped):
                analyser.forget(notice.source)
            if isinstance(notice, Watchlist):
                analyser.look_again()
            outbox.send(notice)
        pictures = [intake.picture(frame) for frame in frames]
        for result, picture in zip(analyser.step(list(zip(frames, pictures, strict=True))), pictures, strict=True):
            if job.sources[result.frame.source].kind == "camera":
                outbox.send(*glances.take(result, picture))
            (intake.hand_on if result.seen else intake.release)(result.frame)
            outbox.send(result)


def run_record(job: Job, ring: Ring, socket: Receiver, outbox: Sender) -> None:
    from stillyou.engines.packs import open_pack
    from stillyou.stream.relay import Relay

    assert job.watchlist
    relay = Relay(open_pack(job.settings.pack), job.watchlist, job.sources, job.settings)
    while True:
        ring.pulses[2] += 1
        for message in socket.receive(PULSE_S):
            ring.pulses[2] += 1
            if isinstance(message, Done):
                outbox.send(*relay.finish())
                return
            if isinstance(message, Analysed):
                outbox.send(*relay.frame(message, ring.picture(message.frame) if message.seen else None))
                ring.free(message.frame)
            else:
                outbox.send(*relay.notice(message))


def main(stage: str) -> NoReturn:
    sys.excepthook = lambda _, error, __: _crash(error)
    threading.excepthook = lambda hook: _crash(hook.exc_value)
    length = int.from_bytes(sys.stdin.buffer.read(8))
    if not length or len(packed := sys.stdin.buffer.read(length)) < length:
        sys.exit()
    job = msgspec.msgpack.decode(packed, type=Job)
    del packed
    stop = threading.Event()
    threading.Thread(target=_stop_with_supervisor, args=[stop, job.folder], daemon=True).start()
    cv2.setNumThreads(1)
    os.nice(10 * job.settings.background)

    context = zmq.Context()
    ring, following = Ring(job.ring_fd, job.lanes), (*STAGES, "supervisor")[STAGES.index(stage) + 1]
    outbox = Sender(context, address(job.folder, following))
    try:
        if stage == "decode":
            run_decode(job, ring, outbox, stop)
        else:
            inbox = Receiver(context, address(job.folder, stage))
            {"analyse": run_analyse, "record": run_record}[stage](job, ring, inbox, outbox)
        outbox.send(Done())
    except StillyouError as error:
        outbox.send(Failed(str(error)))
    while True:  # the supervisor ends the workers together, once the last message has passed them all
        ring.pulses[STAGES.index(stage)] += 1
        time.sleep(PULSE_S)


def _stop_with_supervisor(stop: threading.Event, folder: str) -> None:
    os.read(sys.stdin.fileno(), 1)
    stop.set()
    time.sleep(GRACE_S)
    shutil.rmtree(folder, ignore_errors=True)  # a supervisor that was killed could not
    os._exit(0)


def _crash(error: BaseException | None) -> NoReturn:
    for line in "".join(traceback.format_exception(error)).splitlines():
        print(urls.without_secrets(line), file=sys.stderr, flush=True)
    os._exit(70)


if __name__ == "__main__":
    main(sys.argv[1])
