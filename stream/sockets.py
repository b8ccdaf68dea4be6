"""Typed messages over ZeroMQ."""

import msgspec
import zmq

from stillyou.stream.messages import AnyMessage, Message

STAGES = ("decode", "analyse", "record")

_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(AnyMessage)


def address(folder: str, receiver: str) -> str:
    return f"ipc://{folder}/{receiver}"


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

    def receive(self, timeout_s: float) -> list[Message]:
        """What has arrived, waiting for the first message if there is none."""
        messages: list[Message] = []
        while len(messages) < 256 and self._socket.poll(0 if messages else round(timeout_s * 1000)):
            messages.append(_decoder.decode(self._socket.recv()))
        return messages
