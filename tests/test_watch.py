"""`stillyou watch` against a real RTSP server, and what its processes leave behind."""

import json
import signal
import socket
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from stillyou.gallery import sightings
from stillyou.tools.benchmarks import footage, rtsp
from stillyou.tools.benchmarks.footage import Walk

PASSWORD = "hunter2@#!"
PATIENCE_S = 45  # against a hang; speed is the benchmark's business


@pytest.fixture
def address(mediamtx, tmp_path):
    with rtsp.server(tmp_path, ("user", PASSWORD)) as host_and_port:
        yield host_and_port


@contextmanager
def watching(start, *arguments):
    """Ends with Ctrl-C, and checks that nothing is left."""
    process = start("watch", "--json", *arguments)
    watchdog = threading.Timer(PATIENCE_S, process.kill)
    watchdog.start()
    try:
        yield process
        workers = psutil.Process(process.pid).children(recursive=True)
        sockets = {Path(link.laddr) for link in psutil.Process(process.pid).net_connections("unix") if link.laddr}
        assert not [w for w in workers if "hunter2" in str(w.cmdline()) + str(w.environ())]
        process.send_signal(signal.SIGINT)
        process.rest = process.stdout.read(), process.stderr.read()
        process.wait()
    finally:
        watchdog.cancel()
    assert len(workers) == 3 and not any(worker.is_running() for worker in workers)
    assert sockets and not any(path.parent.exists() for path in sockets)
    assert "hunter2" not in str(process.rest) and "Traceback" not in process.rest[1]


def said(process, text):
    for line in process.stderr:
        assert "hunter2" not in line
        if text in line:
            return line
    pytest.fail(f"`watch` ended without saying {text!r}")


@pytest.mark.parametrize("enrolled", ["abd", "b"])
def test_each_camera_with_an_enrolled_person_is_one_sighting(start, enrol, address, data, home, gallery, enrolled):
    enrol(enrolled)
    clips = [
        "person-a-yes.mkv",
        "person-b-sorry.mkv",
        "person-b-bird.mkv",
        "person-d-night.mkv",
        "control-passers-by.mp4",
    ]
    expected = {
        (f"rtsp://user@{address}/{clip}", clip[7]) for clip in clips if clip[:7] == "person-" and clip[7] in enrolled
    }
    with ExitStack() as stack:
        for clip in clips:
            stack.enter_context(rtsp.Publisher(data / "clips" / clip, f"rtsp://{address}/{clip}"))
        with watching(start, *(f"rtsp://user:{PASSWORD}@{address}/{clip}" for clip in clips)) as process:
            for _ in clips:
                said(process, "connected")
            alerts = [json.loads(process.stdout.readline()) for _ in expected]
            threading.Event().wait(5)  # each clip plays twice more
    assert process.returncode == 0 and process.rest[0] == ""
    assert {(alert["source"], alert["case"]) for alert in alerts} == expected
    stored = {sighting.id: sighting for case in enrolled for sighting in sightings.of_case(gallery, case)}
    assert len(stored) == len(alerts) and all(stored[alert["id"]].end_s > alert["end_s"] for alert in alerts)
    assert not [path for path in home.iterdir() if b"hunter2" in path.read_bytes()]


def test_a_watch_outlives_its_camera_and_its_workers_and_takes_new_cases(start, enrol, address, cast, tmp_path):
    footage.film(tmp_path / "a.mp4", [Walk("a", cast.poses("a"), 0, 2)], 2, 15, (640, 360))
    (tmp_path / "site.toml").write_text(
        f'[[camera]]\nname = "gate"\nplace = "North"\nurl = "rtsp://user:{PASSWORD}@{address}/gate"'
    )
    with watching(start, "--config", tmp_path / "site.toml", "--heartbeat", tmp_path / "alive") as process:
        said(process, "gate: no stream at this path")
        assert not (tmp_path / "alive").exists()
        with rtsp.Publisher(tmp_path / "a.mp4", f"rtsp://{address}/gate"):
            said(process, "gate: connected")
            enrol("a")
            alert = json.loads(process.stdout.readline())
            assert (alert["case"], alert["camera"], alert["place"]) == ("a", "gate", "North")
        said(process, "Trying again")
        assert (tmp_path / "alive").exists()
        psutil.Process(process.pid).children()[1].kill()
        said(process, "process died")
        with rtsp.Publisher(tmp_path / "a.mp4", f"rtsp://{address}/gate"):
            assert json.loads(process.stdout.readline())["case"] == "a"


def test_a_watch_ends_when_its_gallery_moves_to_other_weights(start, stillyou, enrol, address, data):
    enrol("a")
    with rtsp.Publisher(data / "clips" / "person-b-sorry.mkv", f"rtsp://{address}/gate"):
        process = start("watch", f"rtsp://user:{PASSWORD}@{address}/gate")
        said(process, "connected")
        assert stillyou("cases", "reindex", "--pack", "builtin").status == 0
        assert "its pack has changed" in process.communicate(timeout=PATIENCE_S)[1] and process.returncode == 1


def test_a_wrong_password_and_a_silent_camera_are_named(start, enrol, address):
    enrol("a")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = f"rtsp://user:hunter2@{address}/gate", f"rtsp://user:hunter2@127.0.0.1:{silent.getsockname()[1]}/gate"
        with watching(start, *urls) as process:
            said(process, "refused the password (401)")
            said(process, "no answer")
    assert process.returncode == 1


def test_the_workers_end_when_their_supervisor_is_killed(start, enrol, address):
    enrol("a")
    process = start("watch", f"rtsp://{address}/gate")
    said(process, "Watching")
    workers = psutil.Process(process.pid).children()
    (folder,) = {Path(link.laddr).parent for link in workers[1].net_connections("unix") if link.laddr}
    process.kill()
    process.stderr.read()  # ends when the last worker lets go of it
    assert len(workers) == 3 and not folder.exists()
    psutil.wait_procs(workers, 2)
    assert all(not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE for worker in workers)
