"""A desk in a process of its own, and its visitors."""

import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx2

from stillyou.review import accounts
from stillyou.review.accounts import Role

PASSWORD = "a password of the tests"
PATIENCE_S = 90  # against a hang; speed is the benchmark's business


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


@dataclass
class Running:
    process: subprocess.Popen
    said: list = field(default_factory=list)

    def says(self, pattern):
        def found():
            match = re.search(pattern, "".join(self.said))
            assert match or self.process.poll() is None, self.said
            return match

        return until(found)

    @property
    def url(self):
        return self.says(r"The desk is at (\S+)\n")[1]

    def client(self, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=PATIENCE_S, trust_env=False, **options)


@contextmanager
def running(home, pack, *arguments, within=()):
    command = [*within, sys.executable, "-m", "stillyou", *map(str, arguments), "--home", home, "--pack", pack.location]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        desk = Running(process)
        reader = threading.Thread(target=lambda: [desk.said.append(line) for line in process.stderr])
        reader.start()
        try:
            yield desk
        finally:
            process.send_signal(signal.SIGINT)
            reader.join(PATIENCE_S)
            process.kill()
            print(*desk.said, file=sys.stderr)
    assert "Traceback" not in "".join(desk.said)


def token_for(gallery, name, role):
    return accounts.add_token(gallery, accounts.add(gallery, name, Role(role), PASSWORD), "tests")[1]
