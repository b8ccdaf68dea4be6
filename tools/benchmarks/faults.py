"""A link between a camera and its reader, into which faults can be put."""

import random
import re
import socket
import struct
import threading
from contextlib import suppress
from typing import BinaryIO, Self

TICKS_PER_S = 90_000  # of RTP's video clock


class Link:
    """Relays RTSP over TCP on loopback. Set its attributes while it runs."""

    def __init__(self, server: str) -> None:
        host, port = server.split(":")
        self._server, self._listener = (host, int(port)), socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.silent = False  # connections stay open, and nothing comes
        self.off = False  # connections are closed
        self.loss = 0.0  # the share of RTP packets that are lost
        self.clock_s = 0.0  # is added to the timestamps
        self.connections = 0
        self._random = random.Random(0)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                reader, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._relay, args=[reader], daemon=True).start()

    def _relay(self, reader: socket.socket) -> None:
        with reader, suppress(OSError), socket.create_connection(self._server) as camera, camera.makefile("rb") as file:
            threading.Thread(target=_forward, args=[reader, camera], daemon=True).start()
            try:
                while not self.off and (unit := _next_unit(file)):
                    if unit[:2] == b"$\0":  # video
                        if self._random.random() < self.loss:
                            continue
                        stamp = int.from_bytes(unit[8:12]) + round(self.clock_s * TICKS_PER_S)
                        unit = unit[:8] + struct.pack("!I", stamp % 2**32) + unit[12:]
                    if not self.silent:
                        reader.sendall(unit)
            finally:
                reader.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.off = True
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)


def _forward(reader: socket.socket, camera: socket.socket) -> None:
    with suppress(OSError):
        while data := reader.recv(4096):
            camera.sendall(data)
    with suppress(OSError):
        camera.shutdown(socket.SHUT_RDWR)


def _next_unit(file: BinaryIO) -> bytes:
    """An interleaved packet, or an answer with its body."""
    unit = file.read(4)
    if unit[:1] == b"$":
        return unit + file.read(int.from_bytes(unit[2:]))
    while not unit.endswith(b"\r\n\r\n"):
        if not (line := file.readline()):
            return b""
        unit += line
    length = re.search(rb"(?i)content-length: *(\d+)", unit)
    return unit + file.read(int(length[1]) if length else 0)
