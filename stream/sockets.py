"""Typed messages over ZeroMQ."""

import msgspec
import zmq

from stillyou.stream.messages import AnyMessage, Message

_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(AnyMessage)


class Sender:
    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], address: str) -> None:
        self._socket = context.socket(zmq.PUSH)
        self._socket.setsockopt(zmq.RECONNECT_IVL, 10)  # the receiver may still be starting
        self._socket.connect(address)

    def send(self, *messages: Message) -> None:
        for message in messages:
            self._socket.send(_encoder.encode(message))


class Receiver:
    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], address: str) -> None:
        self._socket = context.socket(zmq.PULL)
        self._socket.bind(address)

    def receive(self, timeout_s: float | None = None) -> list[Message]:
        """What has arrived, waiting for the first message if there is none."""
        messages: list[Message] = []
        timeout_ms = None if timeout_s is None else round(timeout_s * 1000)
        while len(messages) < 256 and self._socket.poll(0 if messages else timeout_ms):
            messages.append(_decoder.decode(self._socket.recv()))
        return messages
