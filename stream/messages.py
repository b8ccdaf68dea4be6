"""Everything that crosses a socket or a pipe.

    decode --Frame, Packets--> analyse --Analysed--> record --Sighted, NearMiss, Progress--> supervisor

A `Notice` passes down the same chain, so it arrives after everything that came before it. The supervisor alone knows
the gallery: it sends a `Watchlist` into the chain, and stores what comes out.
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
    # A piece of a video runs from the first keyframe at or after `start_s`, up to the first at or after `end_s`.
    start_s: float = 0.0
    end_s: float | None = None


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    pack: str
    backend: Backend = Backend.AUTO
    false_alert_rate: float = FALSE_ALERT_RATE
    min_face_px: int = 32
    every_frame: bool = False
    packets: bool = False  # the analyse stage decodes: on NVDEC, for TensorRT
    top: int = 0
    recorded: float | None = None  # when each file began, as a Unix time
    background: bool = False  # it gives way to cameras
    began: float | None = None  # when the watch did


class Message(msgspec.Struct, tag=True, array_like=True):
    pass


class Notice(Message):
    pass


class Watchlist(Notice):
    """Who is searched for: numbers and templates, with no reference, name or picture."""

    fingerprint: str  # the same as long as a search would find the same
    weights: str
    calibration: bytes | None  # the site's own
    cases: list[int]  # this and the rest have an item for each photo
    photos: list[int]
    embeddings: list[bytes]
    aged: list[bytes | None]
    lives: bytes  # float64, (photos, 3)


class Job(msgspec.Struct, frozen=True):
    """What a worker reads from its standard input when it starts."""

    settings: Settings
    sources: dict[int, Source]
    locations: dict[int, bytes]  # paths and URLs with their passwords: for decode alone
    watchlist: Watchlist | None  # for record alone
    folder: str  # of the sockets
    ring_fd: int
    lanes: int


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
    turns: int = 0  # quarter turns that set a scan upright. `size` is that of the upright picture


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
    steady: list[int] = []  # tracks whose face looks as it did in their last view


class Ready(Notice):
    engines: str


class CameraUp(Notice):
    source: int
    size: tuple[int, int]


class Gap(msgspec.Struct, array_like=True):
    """A part of a recording that could not be read."""

    from_s: float
    to_s: float
    cause: str | None = None  # why the reading ended there; None for damage that it went on after


class Stopped(Notice):
    """A file or a piece of one has ended, or a camera is down. Either way its tracks end."""

    source: int
    error: str | None = None
    gaps: list[Gap] = []
    reached_s: float = 0.0  # the record stage adds this, and the next
    fingerprint: str | None = None  # of the watchlist, if one and the same served throughout


class Counts(Notice):
    """A camera's frames since its last `Counts`."""

    source: int
    received: int = 0
    dropped: int = 0  # for want of time
    damaged: int = 0


class Glance(Notice):
    """How a camera is set up."""

    source: int
    widths_px: list[float]  # of faces, also those too small to be followed
    preview: bytes | None  # JPEG, in which nobody can be recognised


class Note(Notice):
    """Something that the user should know, though nothing is lost."""

    text: str


class Failed(Notice):
    """A worker cannot go on, and says why."""

    error: str
    lasting: bool = True  # starting it again would not help


class Done(Notice):
    pass


class Progress(Message):
    """A frame has been analysed."""

    source: int
    time_s: float
    share_read: float


class Sighted(Message):
    """A pass, as far as it has come. Its case is still a number."""

    source: int
    key: str  # the same throughout the pass
    sighting: Sighting
    evidence: Evidence
    embedding: bytes  # float32
    strength: float
    quality: float  # of its best view
    over: bool
    cut_off: bool = False  # the source ended while the person may still have been there


class NearMiss(Message):
    source: int
    strength: float
    sighting: Sighting
    evidence: Evidence


# The rest come from no stage. They are what the supervisor tells its caller.


class Tick(Message):
    """Comes at least ten times a second, whatever else does."""


class Restarted(Message):
    """Workers were lost. These sources are taken up again: a camera where it is now, a piece from its start."""

    cause: str
    sources: list[int]


class Alert(Message):
    """A sighting has been raised and stored. The person may still be in view."""

    sighting: Sighting


class Completed(Message):
    source: int
    sighting: Sighting


AnyNotice = Watchlist | Ready | CameraUp | Stopped | Counts | Glance | Note | Failed | Done
AnyMessage = Frame | Packets | Analysed | AnyNotice | Progress | Sighted | NearMiss
