"""Cameras on loopback: a MediaMTX server, and files played into it in real time."""

import itertools
import json
import math
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self, cast

import av

from stillyou.errors import StillyouError

PROGRAM = "mediamtx"


@contextmanager
def server(folder: Path, login: tuple[str, str] | None = None, transport: str = "tcp") -> Iterator[str]:
    """Gives `host:port`. Anyone may publish; reading needs the `login`, if there is one."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    user, password = login or ("any", "")
    settings = {
        "logLevel": "error",
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": [transport],
        "rtpAddress": f"127.0.0.1:{port // 2 * 2}",
        "rtcpAddress": f"127.0.0.1:{port // 2 * 2 + 1}",
        "writeQueueSize": 4096,
        "paths": {"all_others": None},
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": user, "pass": password, "permissions": [{"action": "read"}]},
        ],
    } | dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    with subprocess.Popen([PROGRAM, "mediamtx.yml"], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            while not _listening(port):
                if process.poll() is not None:
                    raise StillyouError(f"{PROGRAM} did not start: {process.communicate()[0].strip()}")
                time.sleep(0.02)
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


class Publisher:
    """Plays a file in a loop, from `skip_s` on, which must be the time of a keyframe. Sound is announced, not sent."""

    def __init__(self, path: Path, url: str, skip_s: float = 0, transport: str = "tcp") -> None:
        self._path, self._skip_s = path, skip_s
        self._output = av.open(url, "w", format="rtsp", container_options={"rtsp_transport": transport})
        with av.open(path) as file:
            streams = {stream.index: self._output.add_stream_from_template(stream) for stream in file.streams}
            self._stream = cast("av.VideoStream", streams[file.streams.video[0].index])
        self._output.start_encoding()
        self.began = time.monotonic() - skip_s  # when the file's first frame was, or would have been, sent
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._play)
        self._thread.start()

    def _play(self) -> None:
        offset, order = 0, itertools.count()
        while True:
            with av.open(self._path) as file:
                end = offset
                for packet in file.demux(video=0):
                    if packet.pts is None:
                        continue
                    packet.pts += offset
                    packet.dts = next(order) * math.ceil(0.001 / packet.time_base)  # unsent, but it has to rise
                    end = max(end, packet.pts + (packet.duration or 0))
                    if (time_s := float(packet.pts * packet.time_base)) >= self._skip_s:
                        if self._stop.wait(self.began + time_s - time.monotonic()):
                            return
                        packet.stream = self._stream
                        self._output.mux(packet)
            offset = end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self._output.close()


def _listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
