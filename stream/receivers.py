"""Where events go: a webhook, an MQTT broker, or a ZeroMQ socket. `send` returns once the event is taken."""

import hmac
import queue
import ssl
import time
from typing import Protocol
from urllib.parse import urlsplit

import httpx2
import msgspec
import zmq
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from stillyou.errors import InputError, UsageError
from stillyou.gallery.events import Event
from stillyou.stream.site import MqttConfig, WebhookConfig, ZeromqConfig

TIMEOUT_S = 10


class Receiver(Protocol):
    def send(self, event: Event) -> None:
        """Raises `InputError` with a cause that holds no secret."""

    def close(self) -> None:
        """A further `send` connects again."""


class Webhook:
    def __init__(self, config: WebhookConfig) -> None:
        self._config, self._tls = config, _trusting(config.ca_file)

    def send(self, event: Event) -> None:
        body, stamp = msgspec.json.encode(event), str(round(time.time()))
        signature = hmac.new(self._config.secret.encode(), f"{stamp}.".encode() + body, "sha256").hexdigest()
        headers = {
            "Content-Type": "application/json",
            "Stillyou-Event-Id": str(event.id),
            "Stillyou-Timestamp": stamp,
            "Stillyou-Signature": f"sha256={signature}",
        }
        try:
            # No proxy and no redirect: events go to the address in the config, and nowhere else.
            with httpx2.stream(
                "POST",
                self._config.url,
                content=body,
                headers=headers,
                timeout=TIMEOUT_S,
                verify=self._tls,
                trust_env=False,
            ) as answer:
                if not answer.is_success:
                    raise InputError(f"it answered {answer.status_code}")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise InputError(f"it cannot be reached ({str(error) or type(error).__name__})") from None

    def close(self) -> None:
        """No connection is kept."""


class Mqtt:
    """Each connection has a new client, so that only the outbox decides what is sent again, and in which order."""

    def __init__(self, config: MqttConfig) -> None:
        self._config, self._address = config, urlsplit(config.url)
        self._tls = _trusting(config.ca_file) if self._address.scheme == "mqtts" else None
        self._client: Client | None = None
        self._answers: queue.SimpleQueue[ReasonCode | None] = queue.SimpleQueue()  # None when the connection is lost

    def send(self, event: Event) -> None:
        try:
            if not (self._client and self._client.is_connected()):
                self._connect()
            assert self._client
            self._client.publish(f"{self._config.topic}/{event.type}", msgspec.json.encode(event), qos=1)
            self._await_answer()
        except (OSError, InputError) as error:
            self.close()
            raise InputError(error if isinstance(error, InputError) else f"it cannot be reached ({error})") from None

    def close(self) -> None:
        if client := self._client:
            self._client = None
            client.disconnect()
            client.loop_stop()

    def _connect(self) -> None:
        self.close()
        self._answers = queue.SimpleQueue()
        answers = self._answers  # a late word of the last client must not count
        # Only version 5 says when a message is refused.
        self._client = client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5, reconnect_on_failure=False)
        client.on_connect = client.on_publish = lambda *facts: answers.put(facts[3])
        client.on_disconnect = lambda *_: answers.put(None)
        if self._config.user:
            client.username_pw_set(self._config.user, self._config.password)
        if self._tls:
            client.tls_set_context(self._tls)
        client.connect(self._address.hostname or "", self._address.port or (8883 if self._tls else 1883), keepalive=30)
        client.loop_start()
        self._await_answer()

    def _await_answer(self) -> None:
        try:
            answer = self._answers.get(timeout=TIMEOUT_S)
        except queue.Empty:
            raise InputError(f"no answer for {TIMEOUT_S} s") from None
        if answer is None or answer.is_failure:
            raise InputError("it closed the connection" if answer is None else f'it answered "{answer}"')


class Publisher:
    """A subscriber gets what happens while it is connected. It asks the API for the rest."""

    def __init__(self, config: ZeromqConfig) -> None:
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.PUB)
        try:
            self._socket.bind(config.bind)
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"it cannot be bound ({error.strerror})") from None

    def send(self, event: Event) -> None:
        self._socket.send_multipart([event.type.encode(), msgspec.json.encode(event)])

    def close(self) -> None:
        self._context.destroy(linger=500)


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise UsageError(f"{ca_file}: not a file of certificates ({error.strerror}).") from None
