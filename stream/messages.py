"""Everything that crosses a socket or a pipe.

    decode --Frame, Packets--> analyse --Analysed--> record --Alert, Completed, NearMiss, Progress--> supervisor

A `Notice` passes down the same chain, so it arrives after everything that came before it.
"""

from typing import Literal

import msgspec

from stillyou.arrays import Box
from stillyou.engines.backends import Backend
from stillyou.faces.age import Age
from stillyou.faces.picture import Rect
from stillyou.gallery.matching import FALSE_ALERT_RATE
from stillyou.gallery.sightings import Evidence, Sighting


class Source(msgspec.Struct, frozen=True):
    label: str  # the path as given, or the URL without its password
    kind: Literal["video", "still", "camera"]
    name: str | None = None
    place: str | None = None
    ignore: tuple[Box, ...] = ()  # zones, in shares of the picture's width and height
    footage: str | None = None  # the same whenever this very file is searched
    size: int = 0  # bytes


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    home: str
    pack: str
    backend: Backend = Backend.AUTO
    false_alert_rate: float = FALSE_ALERT_RATE
    min_face_px: int = 32
    every_frame: bool = False
    packets: bool = False  # the analyse stage decodes: on NVDEC, for TensorRT
    top: int = 0
    recorded: float | None = None  # when each file began, as a Unix time


class Job(msgspec.Struct, frozen=True):
    """What a worker reads from its standard input when it starts."""

    settings: Settings
    sources: dict[int, Source]
    locations: dict[int, bytes]  # paths and URLs with their passwords: for decode alone
    inbox: str | None
    outbox: str
    ring_fd: int
    lanes: int


class Message(msgspec.Struct, tag=True, array_like=True):
    pass


class Frame(Message):
    source: int
    time_s: float  # from the start of the file, or of the watch
    clock: float | None  # Unix time
    share_read: float  # of a file
    regions: list[Rect] | None  # where something moved; None for the whole picture
    size: tuple[int, int]
    bt709: bool
    full_range: bool
    slot: int | None = None  # where the pixels are in the ring


class Packet(msgspec.Struct, array_like=True):
    data: bytes
    time_s: float
    key: bool


class Packets(Message):
    """About one look's worth of a stream, not yet decoded."""

    source: int
    codec: str
    size: tuple[int, int]  # of the stream's first frame
    clock_at_zero: float | None
    share_read: float
    packets: list[Packet]
    slot: int | None = None  # holds no pixels: it only counts against the source's share of the ring


class Restored(msgspec.Struct, array_like=True):
    chip: bytes  # RGB
    embeddings: bytes  # float32: of the realigned face, and of this chip


class View(Message):
    """One look at a tracked face that was worth embedding."""

    track: int
    box: Box
    quality: float
    embedding: bytes  # float32
    occluded: float
    age: Age | None
    restored: Restored | None  # of a covered face


class Analysed(Message):
    frame: Frame
    views: list[View]
    seen: list[int]  # tracks found in this frame
    ended: list[int]
    faces: list[tuple[int | None, Box]]  # every face that may be in the frame, with its track: to be blurred


class Notice(Message):
    pass


class Ready(Notice):
    engines: str


class CameraUp(Notice):
    source: int
    size: tuple[int, int]


class Stopped(Notice):
    """A file has ended, or a camera is down. Either way its tracks end."""

    source: int
    error: str | None = None


class Counts(Notice):
    """Frames since the source's last `Counts`."""

    source: int
    decoded: int = 0
    dropped: int = 0


class Note(Notice):
    """Something that the user should know, though nothing is lost."""

    text: str


class Failed(Notice):
    """A worker cannot go on, and starting it again would not help."""

    error: str


class Done(Notice):
    pass


class Progress(Message):
    """A frame has been analysed."""

    source: int
    time_s: float
    share_read: float


class Alert(Message):
    """A sighting has been raised and stored. The person may still be in view."""

    sighting: Sighting


class Completed(Message):
    source: int
    sighting: Sighting


class NearMiss(Message):
    sighting: Sighting
    evidence: Evidence


class Restarted(Message):
    """From the supervisor itself: a worker died, and they were all started again."""

    cause: str


AnyNotice = Ready | CameraUp | Stopped | Counts | Note | Failed | Done
AnyMessage = Frame | Packets | Analysed | AnyNotice | Progress | Alert | Completed | NearMiss
