"""Where the analyse stage gets each frame's pixels: from the ring, or from packets that it decodes itself."""

import time
from collections.abc import Iterator, Mapping, Sequence

from stillyou.faces.picture import FramePicture
from stillyou.stream.messages import Frame, Message, Packets, Source, Stopped
from stillyou.stream.ring import Ring
from stillyou.stream.unpack import Hardware, Unpacker


class Intake:
    def __init__(self, ring: Ring, sources: Mapping[int, Source], hardware: Hardware | None, every_frame: bool) -> None:
        self._ring, self._sources, self._hardware, self._every_frame = ring, sources, hardware, every_frame
        self._unpackers: dict[int, Unpacker] = {}
        self._decoded: dict[int, FramePicture] = {}  # by the `id` of their frame

    def unpacked(self, messages: Sequence[Message]) -> Iterator[Message]:
        """The messages, with frames in place of packets."""
        for message in messages:
            if isinstance(message, Packets):
                if message.source not in self._unpackers:
                    label = self._sources[message.source].label
                    self._unpackers[message.source] = Unpacker(label, self._hardware, self._every_frame)
                unpacker = self._unpackers[message.source]
                frames = self._held(unpacker.feed(message))
                if frames:  # the slot is free again only once they are analysed, which holds a file back
                    frames[-1].slot, message.slot = message.slot, None
                self._ring.free(message)
                notes, unpacker.notes = unpacker.notes, []
                yield from (*notes, *frames)
                continue
            if isinstance(message, Stopped) and message.source in self._unpackers:
                yield from self._held(self._unpackers.pop(message.source).finish())
            yield message

    def picture(self, frame: Frame) -> FramePicture:
        return self._decoded.get(id(frame)) or self._ring.picture(frame)

    def release(self, frame: Frame) -> None:
        self._decoded.pop(id(frame), None)
        self._ring.free(frame)

    def hand_on(self, frame: Frame) -> None:
        """See that the ring holds the frame, for the record stage to take evidence from."""
        if picture := self._decoded.get(id(frame)):
            self.release(frame)
            pixels = picture.on_host()
            while (slot := self._ring.put(self._ring.spare_lane, pixels, ahead=True)) is None:
                time.sleep(0.002)
            frame.slot = slot

    def _held(self, decoded: list[tuple[Frame, FramePicture]]) -> list[Frame]:
        self._decoded |= {id(frame): picture for frame, picture in decoded}
        return [frame for frame, _ in decoded]
