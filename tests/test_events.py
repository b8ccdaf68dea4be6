"""The outbox, against a real broker, a real web server and a real socket; and a site's TLS and backup."""

import hmac
import io
import json
import queue
import shutil
import socket
import ssl
import subprocess
import threading
import tomllib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml
import zmq
from conftest import need
from desks import PASSWORD, PATIENCE_S, running, token_for, until
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from stillyou.errors import UsageError
from stillyou.gallery import audit, cases, decisions, events
from stillyou.gallery.database import Gallery
from stillyou.gallery.housekeeping import Retention
from stillyou.stream.chores import chores
from stillyou.stream.messages import Settings
from stillyou.stream.site import DeskConfig, MqttConfig, Site, WebhookConfig, ZeromqConfig, read_site
from stillyou.tools.benchmarks.desk import populate
from stillyou.tools.serve import recall_policy, running_site

SECRET = "a secret of the tests"
ROOT = Path(__file__).parents[1]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def hook(port, refusals=0):
    """Gives the events that it took, having checked their signatures as the manual says."""
    taken, answers = [], iter([500, 307][:refusals])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            signed = f"{self.headers['Stillyou-Timestamp']}.".encode() + body
            right = (
                self.headers["Stillyou-Signature"]
                == "sha256=" + hmac.new(SECRET.encode(), signed, "sha256").hexdigest()
            )
            if (status := next(answers, 200 if right else 401)) == 200:
                taken.append(json.loads(body))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield taken
        finally:
            server.shutdown()


def test_a_webhook_that_was_down_gets_every_event_once_and_in_order(gallery, home, port):
    site, said = Site(webhook=[WebhookConfig(f"http://127.0.0.1:{port}/secret-path", SECRET)]), []
    with chores(home, site, None, said.append):
        populate(gallery, 2, 5)
        until(lambda: said)
    with chores(home, site, None, said.append), chores(home, site, None, said.append), hook(port, refusals=2) as taken:
        decisions.decide(gallery, 1, "reject", "a note")
        until(lambda: not events.backlog(gallery, *site.receivers))
    assert [(event["id"], event["type"]) for event in taken] == [
        *((n, "sighting") for n in range(1, 6)),
        (6, "decision"),
    ]
    assert taken[0]["sighting"]["source"] == "gate" and "Person" not in str(taken) and "a note" not in str(taken)
    assert "cannot be reached" in said[0] and "answered 307" in str(said) and "secret-path" not in str(said)


@contextmanager
def broker(folder, port):
    program = need(shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto"), "the MQTT broker mosquitto")
    (folder / "acl").write_text("topic readwrite site/#\n")
    (folder / "conf").write_text(f"user root\nlistener {port} 127.0.0.1\nallow_anonymous true\nacl_file {folder}/acl\n")
    with subprocess.Popen([program, "-c", folder / "conf"], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("running" in line for line in process.stderr)
            yield process
        finally:
            process.kill()


@contextmanager
def subscribed(port):
    heard, client = queue.SimpleQueue(), Client(CallbackAPIVersion.VERSION2)
    client.on_subscribe = lambda *_: heard.put(None)
    client.on_message = lambda _, __, message: heard.put((message.topic, json.loads(message.payload)["id"]))
    client.connect("127.0.0.1", port)
    client.subscribe("site/#", 1)
    client.loop_start()
    heard.get(timeout=PATIENCE_S)
    yield lambda: heard.get(timeout=PATIENCE_S)
    client.disconnect()
    client.loop_stop()


def test_mqtt_gets_what_happened_while_its_broker_was_down(gallery, home, port, tmp_path):
    site, said = Site(mqtt=MqttConfig(f"mqtt://127.0.0.1:{port}", topic="site")), []
    with chores(home, site, None, said.append):
        with broker(tmp_path, port), subscribed(port) as hear:
            populate(gallery, 1, 2)
            assert [hear(), hear()] == [("site/sighting", 1), ("site/sighting", 2)]
            until(lambda: not events.backlog(gallery, *site.receivers))
        for kind in ("camera_down", "camera_up"):
            events.emit(gallery, kind, camera="gate")
        until(lambda: said)
    with broker(tmp_path, port), subscribed(port) as hear:
        with chores(home, site, None, said.append):
            assert [hear(), hear()] == [("site/camera_down", 3), ("site/camera_up", 4)]
        forbidden = Site(mqtt=MqttConfig(site.mqtt.url, topic="other"))
        with chores(home, forbidden, None, said.append):
            until(lambda: "Not authorized" in said[-1])
        assert events.backlog(gallery, *forbidden.receivers) == 4


def test_zeromq_carries_events_too(gallery, home, port):
    site = Site(zeromq=ZeromqConfig(f"tcp://127.0.0.1:{port}"))
    with chores(home, site, None, print), zmq.Context() as context, context.socket(zmq.SUB) as listener:
        listener.connect(site.zeromq.bind)
        listener.subscribe("camera_")
        until(lambda: events.emit(gallery, "camera_down", camera="gate") or listener.poll(200))
        topic, body = listener.recv_multipart()
    assert topic == b"camera_down" and json.loads(body)["detail"] == {"camera": "gate"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[retention]\nrejected_day = 3", '"rejected_days"'),
        ("[desks]", '"desk"'),
        ('[[webhook]]\nurl = "file:///hunter2"\nsecret = "0123456789abcdef"', "must be like http"),
        ('[[webhook]]\nurl = "http://127.0.0.1"\nsecret = "hunter2"', "length >= 16"),
        ('[mqtt]\nurl = "mqtt://user:hunter2@127.0.0.1"', "not in the URL"),
    ],
)
def test_a_wrong_setting_is_named_without_its_secret(tmp_path, text, cause):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(UsageError, match=cause) as refusal:
        read_site(tmp_path / "site.toml")
    assert "hunter2" not in str(refusal.value)


def test_the_example_site_is_right_with_all_that_it_comments_out(tmp_path):
    text = (ROOT / "configs" / "site.toml").read_text()
    (tmp_path / "site.toml").write_text(whole := text.replace("\n#-", "\n"))
    assert read_site(tmp_path / "site.toml").mqtt and tomllib.loads(whole).keys() == set(Site.__struct_fields__)


def test_the_compose_file_and_the_unit_call_the_desk_rightly(stillyou):
    (service,) = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"].values()
    (line,) = (
        line for line in (ROOT / "docker" / "stillyou.service").read_text().splitlines() if line.startswith("ExecStart")
    )
    for arguments in (service["command"], line.split()[1:]):
        done = stillyou(*arguments)
        assert "--serve" in arguments and "/etc/stillyou/site.toml: No such file" in done.err


def test_a_site_on_tls_is_backed_up_while_it_runs_and_restored(stillyou, enrol, gallery, home, pack, photo, tmp_path):
    making = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=desk"
    openssl = need(shutil.which("openssl"), "openssl on the PATH")
    subprocess.run([openssl, *making.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    (tmp_path / "site.toml").write_text(
        '[desk]\nport = 0\ncertificate = "cert.pem"\nkey = "key.pem"\nconfirmations = 1'
    )
    trust, backup, restored = (
        ssl.create_default_context(cafile=tmp_path / "cert.pem"),
        tmp_path / "b.db",
        tmp_path / "new",
    )
    enrol("ab")
    stillyou("search", photo["a"])
    token, writing = token_for(gallery, "one", "admin"), threading.Event()
    with (
        running(home, pack, "serve", "--config", tmp_path / "site.toml") as desk,
        desk.client(token, verify=trust) as client,
    ):
        assert "Secure" in client.post("/api/session", json={"name": "one", "password": PASSWORD}).headers["set-cookie"]

        def write():
            while not writing.is_set():
                client.post("/api/sightings/1/decisions", json={"verdict": "confirm"})

        (writer := threading.Thread(target=write)).start()
        until(lambda: len(decisions.of_sighting(gallery, 1)) > 1)
        made = stillyou("backup", "create", backup)
        writing.set()
        writer.join()
    assert made.status == 0 and not backup.stat().st_mode & 0o077
    (tmp_path / "cut.db").write_bytes(backup.read_bytes()[:-9000])
    assert stillyou("backup", "restore", tmp_path / "cut.db", "--home", restored).status == 1 and not any(
        restored.iterdir()
    )
    assert [stillyou("backup", *call).status for call in (("restore", backup), ("create", home / "b.db"))] == [2, 2]

    assert stillyou("backup", "restore", backup, "--home", restored).status == 0
    (found,) = stillyou("search", "--json", "--home", restored, photo["b"]).lines
    with Gallery(restored) as again:
        assert again.value("SELECT state FROM sightings") == "confirmed" and cases.get(again, "b").sightings == 1
        assert audit.verify(again) and again.value("PRAGMA journal_mode") == "wal"
        assert [event.sighting.id for event in events.after(again, gallery.last_id("events"))] == [found["id"]]


def test_a_desk_without_its_config_keeps_the_policy_that_was_last_in_force(gallery, pack):
    settings, strict = Settings(pack=pack.location), Site(retention=Retention(365))
    for site, desk in ((strict, DeskConfig(port=0, confirmations=3)), (strict, None), (Site(), None)):
        with running_site(gallery, settings, site, desk):
            pass
    recall_policy(gallery, bare := Site())
    assert (bare.desk.confirmations, bare.retention) == (3, Retention(365))


def test_accounts_are_kept_from_the_command_line(stillyou, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"short\n{PASSWORD}\r\n{PASSWORD}\n"))
    assert [stillyou("users", "add", name, "--role", "admin").status for name in ("One", "One", "one")] == [1, 0, 1]
    assert stillyou("users", "set", "one", "--disable").status == 1 and len(stillyou("users", "token", "one").out) > 40
    assert stillyou("users", "list", "--json").lines == [{"name": "One", "role": "admin", "disabled": False}]
