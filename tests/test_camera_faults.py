"""What cameras in the field do, all at once before one `watch`, which shows too that none holds up another."""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from datetime import datetime
from fractions import Fraction
from itertools import islice, pairwise
from types import SimpleNamespace

import av
import av.logging
import numpy as np
import pytest
from desks import running, until

from stillyou.gallery import cameras, events, sightings
from stillyou.gallery.cases import Details
from stillyou.gallery.database import Gallery
from stillyou.gallery.enrolment import Enroller
from stillyou.stream import decode
from stillyou.stream.arrivals import Arrival
from stillyou.stream.cameras import Camera, CameraError
from stillyou.stream.decoding import Needs
from stillyou.stream.messages import CameraUp, Settings, Source, Stopped
from stillyou.stream.ring import Ring
from stillyou.tools.benchmarks import footage, rtsp
from stillyou.tools.benchmarks.faults import Link
from stillyou.tools.benchmarks.footage import Walk

FPS, LOOP_S, SIZE, PLACE = 10, 8, (384, 224), (0.7, 0.5)
OPTIONS = {
    "libx264": {"preset": "ultrafast", "x264-params": "repeat-headers=1:scenecut=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:bframes=0:scenecut=0:open-gop=0"},
    "mjpeg": {"huffman": "default", "force_duplicated_matrix": "1", "threads": "1"},
}


def film(path, cast, codec="libx264", key_s=1, sizes=(SIZE,), grey=False, sound=False, uneven=False, face_px=56):
    """In each loop, and at each size, the person stands at one place for two seconds."""
    walks, tick = [Walk("a", cast.poses("a", face_px, 2), 1, 3, PLACE, (PLACE[0] + 0.03, PLACE[1]))], Fraction(1, FPS)
    with av.open(path, "w") as container:
        if sound:
            container.add_stream("pcm_mulaw", 8000, layout="mono")
        stream = container.add_stream(codec, FPS, OPTIONS[codec] | {"g": str(key_s * FPS)})
        stream.width, stream.height = sizes[0]
        stream.bit_rate, stream.pix_fmt = 600_000, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for loop, size in enumerate(sizes):
            encoder = stream.codec_context
            if loop:
                encoder = av.CodecContext.create(codec, "w")
                encoder.options, encoder.gop_size, encoder.time_base = OPTIONS[codec], FPS, tick
                encoder.width, encoder.height, encoder.pix_fmt = *size, "yuv420p"
            container.start_encoding()
            packets = []
            for index, planes in enumerate(footage.frames(walks, LOOP_S, FPS, size)):
                if grey:
                    planes[size[1] :] = 128
                frame = av.VideoFrame.from_ndarray(planes, "yuv420p").reformat(format=stream.pix_fmt)
                frame.pts, frame.time_base = loop * LOOP_S * FPS + index, tick
                packets += [] if uneven and 30 < index < 70 and index % 7 else encoder.encode(frame)
            for packet in packets + encoder.encode(None):
                packet.stream, packet.duration = stream, 1
                container.mux(packet)
    return path


@pytest.fixture(scope="module")
def watched(mediamtx, cast, models, photo, pack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("field")
    plain = film(folder / "plain.mkv", cast)
    files = dict.fromkeys(("silent", "restarts", "clock"), plain) | {
        "h265": film(folder / "h265.mkv", cast, "libx265"),
        "mjpeg": film(folder / "mjpeg.mkv", cast, "mjpeg"),
        "infrared": film(folder / "infrared.mov", cast, grey=True, sound=True),
        "rare-keys": film(folder / "rare.mkv", cast, key_s=LOOP_S, uneven=True),
        "resized": film(folder / "resized.ts", cast, sizes=(SIZE, (640, 368))),
        "far": film(folder / "far.mkv", cast, face_px=16),
    }
    alerts, said = defaultdict(list), []
    with ExitStack() as stack:
        gallery = stack.enter_context(Gallery(folder / "home"))
        enroller = Enroller(gallery, models)
        enroller.enrol(Details("a"), [enroller.check(photo["a"])])
        address = stack.enter_context(rtsp.server(folder))
        udp = stack.enter_context(rtsp.server(tmp_path_factory.mktemp("udp"), transport="udp"))
        mute = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        links = {name: stack.enter_context(Link(address)) for name in ("silent", "restarts", "clock", "nowhere")}
        publishers = {n: stack.enter_context(rtsp.Publisher(f, f"rtsp://{address}/{n}")) for n, f in files.items()}
        publishers["udp"] = stack.enter_context(rtsp.Publisher(plain, f"rtsp://{udp}/udp", transport="udp"))
        hosts = dict.fromkeys(files, address) | {name: link.address for name, link in links.items()}
        hosts |= {"udp": udp, "mute": f"127.0.0.1:{mute}"}
        (folder / "site.toml").write_text(
            "".join(f'[[camera]]\nname = "{name}"\nurl = "rtsp://{host}/{name}"\n' for name, host in hosts.items())
        )
        command = "watch", "--json", "--config", folder / "site.toml", "--home", gallery.home, "--pack", pack.location
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        process = stack.enter_context(
            subprocess.Popen([sys.executable, "-m", "stillyou", *command], text=True, **pipes)
        )
        stack.callback(process.send_signal, signal.SIGINT)

        def note_alerts():
            for alert in map(json.loads, process.stdout):
                alerts[alert["camera"]].append(alert)

        readers = [threading.Thread(target=job) for job in (note_alerts, lambda: said.extend(process.stderr))]
        for reader in readers:
            reader.start()

        def news(kind):
            return {event.detail["camera"] for event in events.after(gallery, 0, 999) if event.type == kind}

        assert until(lambda: all(alerts[name] for name in ("silent", "restarts", "clock"))), said
        links["silent"].silent, links["restarts"].off, links["clock"].clock_s = True, True, -1000
        assert until(lambda: news("camera_down") >= {"silent", "restarts", "mute"}), said
        links["silent"].silent, links["restarts"].off, links["clock"].clock_s = False, False, 47_000  # it wraps
        before = {name: len(alerts[name]) for name in links}
        until(lambda: all(len(alerts[name]) > max(before.get(name, 0), 1) for name in publishers.keys() - {"far"}))
        process.send_signal(signal.SIGINT)
        for reader in readers:
            reader.join()
        return SimpleNamespace(
            stored={name: [s for s in sightings.of_case(gallery, "a") if s.camera == name] for name in hosts},
            began={name: time.time() - time.monotonic() + publisher.began for name, publisher in publishers.items()},
            statuses={status.name: status for status in cameras.statuses(gallery)},
            down=news("camera_down"),
            up=news("camera_up"),
            said="".join(said),
            attempts=links["nowhere"].connections,
        )


@pytest.mark.parametrize("name", ["silent", "restarts", "clock", "udp", "h265", "mjpeg", "infrared", "rare-keys"])
def test_each_pass_is_one_sighting_in_its_order_and_at_its_true_time(watched, name):
    stored = watched.stored[name]
    turns = [divmod(datetime.fromisoformat(s.seen_at).timestamp() - watched.began[name], LOOP_S) for s in stored]
    assert len(stored) >= 2, watched.said
    assert all(first[0] < second[0] for first, second in pairwise(turns))
    assert all(first.end_s < second.start_s for first, second in pairwise(stored))
    assert all(0.5 < at_s < 5 and s.end_s - s.start_s < 2.5 for (_, at_s), s in zip(turns, stored, strict=True))


def test_only_the_cameras_that_failed_are_down_and_they_come_back(watched):
    assert watched.down == {"silent", "restarts", "mute", "nowhere"} and watched.up == {"silent", "restarts"}
    assert "silent: no answer" in watched.said and "mute: no answer" in watched.said
    assert "nowhere: no stream at this path" in watched.said and "Traceback" not in watched.said
    assert watched.attempts < watched.stored["udp"][-1].end_s / 8 + 8


def test_retries_back_off_to_a_few_seconds_and_a_refused_password_waits_a_minute():
    waits_s = [decode._wait_s(CameraError("gone"), failures, True) for failures in range(2000)]
    assert waits_s == sorted(waits_s) and waits_s[0] < 1 < waits_s[-1] <= 4
    assert decode._wait_s(CameraError("401", refused=True), 0, True) == 60


def test_boxes_follow_a_change_of_size(watched):
    middles = {round((s.box[0] + s.box[2]) / 2 / (PLACE[0] + 0.015) / 128) * 128 for s in watched.stored["resized"]}
    assert middles == {384, 640}


def test_small_faces_get_a_hint(watched):
    assert [name for name, status in watched.statuses.items() if status.hint] == ["far"]


@pytest.fixture
def read(mediamtx, tmp_path):
    """Frames of a camera in this process, through a link."""
    with ExitStack() as stack:

        def read(file, counts):
            address = stack.enter_context(rtsp.server(tmp_path))
            stack.enter_context(rtsp.Publisher(file, f"rtsp://{address}/gate"))
            link = stack.enter_context(Link(address))
            camera = Camera(f"rtsp://{link.address}/gate", Needs(every_frame=True), lambda k, n: counts.update({k: n}))
            return link, stack.enter_context(closing(camera.read()))

        yield read
    av.logging.set_level(None)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_lost_packets_show_no_damaged_frame_and_the_next_keyframe_mends_it(read, cast, tmp_path, codec):
    with av.open(film(tmp_path / "a.mkv", cast, codec)) as file:
        clean = {frame.to_ndarray()[: SIZE[1]].tobytes() for frame in file.decode()}
    link, frames = read(tmp_path / "a.mkv", counts := Counter())
    shown = list(islice(frames, 3))
    link.loss = 0.03
    threading.Timer(2, setattr, [link, "loss", 0]).start()
    shown += islice(frames, 20)
    assert counts["damaged"] > 0 and link.connections == 1
    assert all(np.ascontiguousarray(item.content().y).tobytes() in clean for item in shown)


def test_a_reader_that_falls_behind_skips_to_the_present(read, cast, tmp_path):
    _, frames = read(film(tmp_path / "a.mkv", cast), counts := Counter())
    first = next(frames)
    time.sleep(3.2)
    assert next(frames).clock - first.clock > 2 and counts["dropped"] >= 2 * FPS - 1


def test_reconnections_leave_no_frames_behind(mediamtx, cast, tmp_path, request):
    alive, stop, ring = [], threading.Event(), Ring.create(1)

    def send(message):
        if isinstance(message, CameraUp):
            alive.append(sum(type(each) is av.VideoFrame for each in gc.get_objects()))
        link.off = isinstance(message, CameraUp) or (link.off and not isinstance(message, Stopped))
        if len(alive) == 4:
            stop.set()

    request.addfinalizer(gc.enable)
    request.addfinalizer(lambda: os.close(ring.fd))
    with (
        rtsp.server(tmp_path) as address,
        rtsp.Publisher(film(tmp_path / "a.mkv", cast), f"rtsp://{address}/gate"),
        Link(address) as link,
    ):
        gc.disable()
        lane = decode.Lane(0, ring, Settings(pack=""), send, stop)
        lane.watch(0, Source("gate", "camera"), f"rtsp://{link.address}/gate")
    assert alive[-1] <= alive[0] + 1


def test_a_keyframe_every_30_seconds_is_waited_for(cast, tmp_path):
    camera, began = Camera("rtsp://gate", Needs(every_frame=True), lambda *_: None), time.monotonic()
    with av.open(film(tmp_path / "a.mkv", cast, key_s=LOOP_S)) as file:
        packets = [packet for packet in file.demux(video=0) if packet.size]
        missed = (packets[1:] * 4)[: 30 * FPS]  # it was joined just after a keyframe
        arrivals = [Arrival(packet, began + n / FPS, n / FPS, False) for n, packet in enumerate(missed + packets)]
        shown = list(camera._decode(file.streams.video[0], iter(arrivals)))
    assert [item.clock for item in shown] == pytest.approx([30 + n / FPS for n in range(LOOP_S * FPS)])
    assert shown[-1].time_s - shown[0].time_s == pytest.approx(LOOP_S - 1 / FPS)


@pytest.mark.usefixtures("own_mounts")
def test_4k_cameras_need_no_shared_memory(enrol, gallery, pack, cast, mediamtx, tmp_path):
    enrol("a")
    footage.film(tmp_path / "a.mp4", [Walk("a", cast.poses("a", 200, 2), 0, 2, PLACE, PLACE)], 2, 2, (3840, 2160))
    with rtsp.server(tmp_path) as address, rtsp.Publisher(tmp_path / "a.mp4", f"rtsp://{address}/gate"):
        urls = {f"rtsp://{address}/gate?{number}" for number in range(6)}
        cramped = "unshare", "-rm", "bash", "-c", 'mount -t tmpfs -o size=4k none /dev/shm && exec "$@"', "bash"
        with running(gallery.home, pack, "watch", *urls, within=cramped) as watch:
            until(lambda: len({s.source for s in sightings.of_case(gallery, "a")}) == len(urls))
    assert watch.process.returncode == 0 and "died" not in "".join(watch.said)
