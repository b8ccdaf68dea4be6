"""The analyse stage's queue, in which sources take turns."""

from collections import Counter
from collections.abc import Mapping

from stillyou.stream.messages import Frame, Message, Source

MAX_WAITING = 2  # frames of one camera


class Inbox:
    def __init__(self, sources: Mapping[int, Source]) -> None:
        self._sources = sources
        self.messages: list[Message] = []

    def drop_stale(self) -> list[Frame]:
        """Remove each camera's oldest frames. What moved in them is searched in the next."""
        frames = [m for m in self.messages if isinstance(m, Frame) and self._sources[m.source].kind == "camera"]
        waiting = Counter(frame.source for frame in frames)
        stale = []
        for index, frame in enumerate(frames):
            if waiting[frame.source] > MAX_WAITING:
                waiting[frame.source] -= 1
                heir = next(later for later in frames[index + 1 :] if later.source == frame.source)
                heir.regions = None if frame.regions is None or heir.regions is None else frame.regions + heir.regions
                stale.append(frame)
        self.messages = [message for message in self.messages if all(message is not frame for frame in stale)]
        return stale

    def take(self) -> tuple[list[Message], list[Frame]]:
        """The notices that are due, and the next frame of each source. No source's messages overtake each other."""
        notices: list[Message] = []
        frames: dict[int, Frame] = {}
        later: list[Message] = []
        for message in self.messages:
            source = getattr(message, "source", None)
            if source in frames or (source is None and frames):
                later.append(message)
            elif isinstance(message, Frame):
                frames[message.source] = message
            else:
                notices.append(message)
        self.messages = later
        return notices, list(frames.values())
