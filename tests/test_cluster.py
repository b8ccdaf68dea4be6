"""Two Ray nodes on loopback, one of which is killed midway."""

import importlib.util
import json
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

import msgspec
import psutil
import pytest
from conftest import need
from desks import running, until

from stillyou.gallery import cameras, sightings
from stillyou.stream.watchlists import Follower
from stillyou.tools.benchmarks import footage, rtsp
from stillyou.tools.benchmarks.footage import Walk


def family(process):
    return [parent := psutil.Process(process.pid), *parent.children(recursive=True)]


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def assert_keeps_to_itself(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            assert "dashboard.py" not in " ".join(process.cmdline())  # the process that looks for a cloud
            ends = [end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end]
            assert all(ip.endswith("127.0.0.1") or ip == "::1" for ip in ends), process.cmdline()


@contextmanager
def node(*arguments):
    command = [sys.executable, "-m", "stillyou", "node", "--cpus", "1", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            said = []
            assert any(said.append(line) or "Ray runtime started" in line for line in process.stdout), said
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                kill(family(process))


@pytest.fixture(scope="module")
def head():
    need(importlib.util.find_spec("ray"), "the [cluster] extra")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", "a secret of the tests")
        patch.setenv("PYTHONUNBUFFERED", "1")
        patch.setenv("RAY_TMPDIR", "/tmp")
        with node("--port", port) as process:
            process.address = f"127.0.0.1:{port}"
            yield process


def comparable(lines):
    return sorted(
        (line["source"], line["start_s"], line["end_s"], line["case"], line["box"], round(line["score"], 2))
        for line in lines
    )


def test_a_search_on_two_nodes_outlives_one_and_equals_one_machines(stillyou, start, enrol, gallery, archive, head):
    enrol()
    arguments = "search", "--json", "--piece-seconds", 4, archive.path
    alone = stillyou(*arguments).lines
    assert [
        (line["case"], line["start_s"], line["end_s"]) for line in sorted(alone, key=lambda s: s["start_s"])
    ] == archive.passes
    with node("--join", head.address) as second:
        process = start(*arguments, "--cluster", head.address)

        def searching():
            with suppress(psutil.NoSuchProcess):
                return any(file.path == str(archive.path) for member in family(second) for file in member.open_files())

        until(searching)
        members = family(second)
        kill(members)
        assert_keeps_to_itself(family(head) + family(process))
        out, err = process.communicate()
    assert process.returncode == 0 and "was lost" in err, err
    assert comparable(map(json.loads, out.splitlines())) == comparable(alone)
    assert gallery.value("SELECT count(*) FROM sightings") == len(alone)


def test_the_cameras_of_a_lost_node_move_and_nobody_is_sighted_twice(
    enrol, gallery, pack, cast, head, mediamtx, tmp_path
):
    enrol("a")
    footage.film(tmp_path / "a.mp4", [Walk("a", cast.poses("a"), 0, 2, (0.5, 0.5), (0.5, 0.5))], 2, 10, (480, 272))
    with ExitStack() as stack:
        second = stack.enter_context(node("--join", head.address))
        address = stack.enter_context(rtsp.server(tmp_path))
        stack.enter_context(rtsp.Publisher(tmp_path / "a.mp4", f"rtsp://{address}/gate"))
        urls = [f"rtsp://{address}/gate?{number}" for number in range(2)]
        watch = stack.enter_context(running(gallery.home, pack, "watch", *urls, "--cluster", head.address))
        until(lambda: len(sightings.of_case(gallery, "a")) == 2)
        assert "".join(watch.said).count("watches 1 camera.") == 2
        kill(family(second))
        watch.says("watches 2 cameras")
        watch.says("marked dead")  # Ray's own words, which must keep out of stdout
        moved_s = max(sighting.end_s for sighting in sightings.of_case(gallery, "a")) + 2
        until(lambda: all(sighting.end_s > moved_s for sighting in sightings.of_case(gallery, "a")))
        assert [camera.state for camera in cameras.statuses(gallery)] == ["up", "up"]
    assert watch.process.returncode == 0 and len(sightings.of_case(gallery, "a")) == 2


def test_a_local_cluster_keeps_to_itself_and_leaves_nothing(start, enrol, photo, head):
    enrol("a")
    process = start("search", "--json", "--cluster", "local", photo["a"])
    assert json.loads(process.stdout.readline())["case"] == "a"
    assert_keeps_to_itself(members := family(process))
    assert process.wait() == 0
    until(lambda: not any(member.is_running() and member.status() != psutil.STATUS_ZOMBIE for member in members))


def test_workers_get_templates_and_neither_names_nor_photos(enrol, gallery, pack):
    enrol("a", name="Name-of-the-person")
    gallery.execute("UPDATE cases SET ref = 'Reference-of-the-case'")
    sent = msgspec.msgpack.encode(Follower(gallery, pack)())
    assert gallery.value("SELECT embedding FROM templates") in sent and len(sent) < 7000 and b"-of-the-" not in sent


def test_a_missing_cluster_or_token_is_refused(stillyou, enrol, photo, monkeypatch):
    enrol("a")
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = stillyou("search", photo["a"], "--cluster", f"127.0.0.1:{closed.getsockname()[1]}")
    assert done.status == 2 and "no cluster answers" in done.err
    assert "RAY_AUTH_TOKEN" in stillyou("node").err
