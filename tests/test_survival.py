"""Workers that are killed or hang, a locked gallery, a full disk, and overload."""

import json
import signal
import subprocess
import sys
from contextlib import closing, suppress
from types import SimpleNamespace

import psutil
import pytest
from desks import running, until

from stillyou.errors import StillyouError
from stillyou.gallery import audit, sightings
from stillyou.gallery.database import Gallery
from stillyou.stream import board, recordings, supervisor, watchdog
from stillyou.stream.inbox import Inbox
from stillyou.stream.messages import Completed, Counts, Frame, Progress, Ready, Restarted, Settings, Source
from stillyou.stream.search import Search
from stillyou.stream.sockets import STAGES
from stillyou.tools.benchmarks import footage, rtsp
from stillyou.tools.benchmarks.footage import Walk


def worker(stage, parent=None):
    for child in psutil.Process(parent).children():
        with suppress(psutil.Error):
            if child.cmdline()[-1:] == [stage]:
                return child
    return None


def test_a_search_outlives_each_worker_killed_or_hung_and_finds_each_pass_once(
    enrol, gallery, pack, archive, monkeypatch
):
    monkeypatch.setattr(watchdog, "IDLE_ON_DISK_S", 3)
    enrol()
    media, found, causes = recordings.collect([str(archive.path)]), [], []
    harms = [(0.25, "record", signal.SIGKILL), (0.5, "analyse", signal.SIGSTOP), (0.7, "decode", signal.SIGKILL)]
    for event in Search(gallery, Settings(pack=pack.location), media.sources, media.locations, piece_s=7).events():
        if isinstance(event, Progress) and len(causes) + len(harms) == 3 and harms and event.share_read > harms[0][0]:
            _, stage, harm = harms.pop(0)
            worker(stage).send_signal(harm)
        found += [event.sighting] if isinstance(event, Completed) else []
        causes += [event.cause] if isinstance(event, Restarted) else []
    assert [cause.split()[1:4:2] for cause in causes] == [["record", "died"], ["analyse", "hung"], ["decode", "died"]]
    assert [(s.case, s.start_s, s.end_s) for s in sorted(found, key=lambda s: s.start_s)] == archive.passes
    assert gallery.value("SELECT count(*) FROM sightings") == len(found) and not any(map(worker, STAGES))


def test_a_worker_that_keeps_dying_ends_the_run_with_the_cause(enrol, gallery, pack, archive, monkeypatch):
    monkeypatch.setattr(supervisor, "MAX_DEATHS", 2)
    enrol("a")
    media = recordings.collect([str(archive.path)])
    events = Search(gallery, Settings(pack=pack.location), media.sources, media.locations).events()
    with closing(events), pytest.raises(StillyouError, match=r"analyse process died \(SIGKILL\), 2 times running"):
        for _ in events:
            if victim := worker("analyse"):
                victim.kill()


def test_a_piece_that_kills_workers_is_tried_again_after_its_file_and_that_after_the_others():
    pieces = {number: Source("", "video", footage=footage) for number, footage in enumerate("aaabc")}
    assert list(supervisor._suspects_last(pieces)) == [3, 4, 1, 2, 0]


def test_someone_in_view_stays_one_sighting_through_a_lock_and_killed_workers(
    enrol, gallery, pack, cast, mediamtx, tmp_path
):
    walks = [Walk("a", cast.poses("a")[:1], 0, 2, (0.5, 0.5), (0.5, 0.5))]
    footage.film(tmp_path / "a.mp4", walks, 2, 10, (480, 272))
    with (
        rtsp.server(tmp_path) as address,
        rtsp.Publisher(tmp_path / "a.mp4", f"rtsp://{address}/gate"),
        running(gallery.home, pack, "watch", f"rtsp://{address}/gate") as watch,
    ):
        watch.says("Watching")
        watch.says("connected")
        enrol("a")  # they were standing there already
        until(lambda: sightings.of_case(gallery, "a"))
        with gallery.transaction():
            watch.says("a sighting of case a at .* waits to be stored: another program has locked the gallery")
        watch.says("are stored now")
        for stage in STAGES[1:]:
            worker(stage, watch.process.pid).kill()
            watch.says(f"the {stage} process died")
            then_s = sightings.of_case(gallery, "a")[0].end_s
            until(lambda: sightings.of_case(gallery, "a")[0].end_s > then_s)  # noqa: B023
    assert watch.process.returncode == 0 and len(sightings.of_case(gallery, "a")) == 1
    assert gallery.value("SELECT count(*) FROM events WHERE type = 'sighting'") == 1


@pytest.mark.usefixtures("own_mounts")
def test_a_full_disk_and_no_shared_memory_damage_nothing(stillyou, enrol, gallery, home, pack, photo, tmp_path):
    enrol("a")
    stillyou("backup", "create", tmp_path / "gallery.db")
    (tmp_path / "small").mkdir()
    script = """
        mount -t tmpfs -o size=4k none /dev/shm; mount -t tmpfs -o size=3m none small; cp gallery.db small
        search() { "$0" -m stillyou search --json --home small "$1"; }
        head -c 3m /dev/zero > small/ballast 2>/dev/null; truncate -s -40k small/ballast
        search "$1"; echo "{\\"status\\": $?}"; rm small/ballast; search "$1"; cp -r small after
    """
    done = subprocess.run(
        ["unshare", "-rm", "bash", "-c", script, sys.executable, photo["a"]],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    refused, found = map(json.loads, done.stdout.splitlines())
    assert refused == {"status": 1} and "disk is full" in done.stderr and "Traceback" not in done.stderr
    with Gallery(tmp_path / "after") as after:
        assert found["case"] == "a" and after.value("PRAGMA integrity_check") == "ok" and audit.verify(after)


def test_under_overload_every_camera_gets_the_same_turns_and_fresh_frames():
    inbox, turns = Inbox(dict.fromkeys(range(3), Source("", "camera"))), []
    for step in range(20):  # the first camera sends ten times as much as the analysis takes, the others twice
        rates = enumerate((10, 2, 2))
        inbox.messages += [
            Frame(n, step, None, 0, None, (1, 1), False, False) for n, rate in rates for _ in range(rate)
        ]
        inbox.drop_stale()
        turns += [(frame.source, frame.time_s) for frame in inbox.take()[1]]
    assert turns == [(source, step) for step in range(20) for source in range(3)]


def test_overload_is_said_once_a_minute_with_the_rate_that_is_left(gallery, monkeypatch):
    clock, said = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(board, "time", SimpleNamespace(monotonic=lambda: clock.now))
    state = board.Board(gallery, [Source("gate", "camera")], 32)
    state.take(Ready(""))
    for clock.now in range(1, 60):
        for message in (Counts(0, received=25, dropped=5 * (clock.now > 20)), *[Progress(0, 0, 0)] * 3):
            state.take(message)
        said += [(clock.now > 20, note.text) for note in state.flush()]
    assert len(said) == 1 and said[0][0] and "analysed 3.0 times a second" in said[0][1]
