import hashlib
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import msgspec
import pytest
import tiny_networks

from stillyou.engines.manifest import OPENCV
from stillyou.engines.packs import HUB_REPOSITORIES, open_pack
from stillyou.errors import UsageError


@pytest.fixture
def hub(pack):
    """A model hub on loopback. `files` is what it holds, by path."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append((self.path, dict(self.headers)))
            content = server.files.get(self.path, b"")
            self.send_response(200 if content else 403)
            self.send_header("Content-Length", len(content))
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.files = {
            f"/{repository}/resolve/main/{spec.file}": Path(pack.location, spec.file).read_bytes()
            for spec, repository in HUB_REPOSITORIES.items()
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def enrol_through(hub, folder, *arguments):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(folder / "hf"),
        "HF_TOKEN": "hf_private",
        "NO_PROXY": "127.0.0.1",
        "STILLYOU_CACHE": str(folder / "cache"),
    }
    command = [sys.executable, "-m", "stillyou", "enroll", "--home", folder / "home", "--case", "A", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_default_pack_is_downloaded_once_and_nothing_else_is_sent(hub, tmp_path, portrait):
    assert enrol_through(hub, tmp_path, portrait(0)).returncode == 0
    assert {path for path, _ in hub.requests} == hub.files.keys()
    assert "hf_private" not in str(hub.requests)
    hub.requests.clear()
    assert enrol_through(hub, tmp_path, portrait(0)).returncode == 0
    assert not hub.requests


def test_without_the_hub_a_new_gallery_takes_the_builtin_pack_and_says_so_once(hub, tmp_path, portrait):
    files, hub.files = hub.files, {}
    first = enrol_through(hub, tmp_path, portrait(0))
    assert first.returncode == 0 and first.stderr.count("builtin") == 1 and "fewer people" in first.stderr
    hub.files, hub.requests = files, []
    second = enrol_through(hub, tmp_path, portrait(0))
    assert (second.returncode, second.stderr, hub.requests) == (0, "", [])


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [(b"", ["--pack", "opencv"], "cannot be reached or refused"), (b"other", [], "wrong SHA-256")],
)
def test_a_hub_that_fails_names_the_way_out(hub, tmp_path, portrait, content, options, cause):
    hub.files = dict.fromkeys(hub.files, content)
    done = enrol_through(hub, tmp_path, portrait(0), *options)
    assert done.returncode == 2
    assert cause in done.stderr and "--pack DIR" in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.rglob("*.onnx"))


def test_the_opencv_files_are_known_by_their_hashes(pack, tmp_path):
    shutil.copy(pack.detector.path, tmp_path / "one.onnx")
    shutil.copy(pack.recogniser.path, tmp_path / "two.onnx")
    renamed = open_pack(str(tmp_path))
    assert (renamed.name, renamed.weights, renamed.calibration) == ("opencv", pack.weights, pack.calibration)


def test_a_manifest_is_checked_against_its_files(pack, tmp_path):
    shutil.copytree(pack.location, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    (tmp_path / "pack.json").write_bytes(msgspec.json.encode(msgspec.structs.replace(OPENCV, name="mine")))
    assert open_pack(str(tmp_path)).name == "mine"
    (tmp_path / OPENCV.detector.file).write_bytes(b"cut")
    with pytest.raises(UsageError, match="not the file that"):
        open_pack(str(tmp_path))


def test_an_insightface_folder_is_read_without_a_manifest(tmp_path):
    found = open_pack(str(tiny_networks.insightface_pack(tmp_path / "buffalo_l")))
    assert (found.name, found.detector.path.name, found.recogniser.path.name, found.calibration) == (
        "insightface-buffalo_l",
        "det_10g.onnx",
        "w600k_r50.onnx",
        None,
    )


@pytest.mark.parametrize(
    ("file", "cause"), [("notes.txt", "not a pack"), ("a.onnx", "not an ONNX model"), ("pack.json", "docs/packs.md")]
)
def test_a_folder_that_is_no_pack_says_why(tmp_path, file, cause):
    (tmp_path / file).write_text("something else")
    with pytest.raises(UsageError, match=cause):
        open_pack(str(tmp_path))


def test_two_threads_can_begin_with_openvino_at_once():
    script = """
import builtins, threading, time, openvino, stillyou.engines.openvino_runner
real = builtins.__import__
builtins.__import__ = lambda *names, **more: time.sleep(0.02) or real(*names, **more)  # so that they overlap
for _ in range(2):
    threading.Thread(target=openvino.Type.u8.to_dtype).start()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0
