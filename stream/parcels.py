"""What the decode stage sends of a source: the frames worth analysing, or for a GPU all of its packets."""

from collections.abc import Iterable, Iterator

from stillyou.errors import InputError
from stillyou.faces.picture import YuvPicture
from stillyou.stream import recordings
from stillyou.stream.decoding import Decoded, Encoded, Needs
from stillyou.stream.gaps import Unread
from stillyou.stream.messages import Frame, Packet, Packets, Settings, Source, Stopped
from stillyou.stream.motion import PASS_EVERY_S, Cadence, MotionGate


def parcels(
    number: int, decoded: Iterable[Decoded], every_frame: bool = False
) -> Iterator[tuple[Frame, YuvPicture] | tuple[Packets, None]]:
    cadence, gate = Cadence(), MotionGate()
    passed_s, bundle = 0.0, None
    try:
        for item in decoded:
            due = cadence.takes(item.time_s)
            if isinstance(content := item.content, Encoded):
                clock_at_zero = None if item.clock is None else item.clock - item.time_s
                bundle = bundle or Packets(number, content.codec, content.size, clock_at_zero, item.share_read, [])
                bundle.packets.append(Packet(content.data, item.time_s, content.key))
                if due:
                    yield bundle, None
                    bundle = None
            elif due or every_frame:
                picture = content()
                regions = gate.look(picture.y, item.time_s)
                if every_frame and regions is not None:
                    regions = [(0, 0, *picture.size)]
                if regions != [] or item.time_s >= passed_s + PASS_EVERY_S:
                    passed_s = item.time_s
                    facts = item.time_s, item.clock, item.share_read, regions
                    yield Frame(number, *facts, picture.size, picture.bt709, picture.full_range), picture
    except InputError:
        if bundle:
            yield bundle, None
        raise
    if bundle:
        yield bundle, None


def file_parcels(
    number: int, source: Source, location: str, settings: Settings
) -> Iterator[tuple[Frame | Packets | Stopped, YuvPicture | None]]:
    """They end with a `Stopped`, which says what could not be read."""
    stopped, needs = Stopped(number), Needs(settings.every_frame, settings.packets)
    try:
        yield from parcels(number, recordings.read(source, location, settings.recorded, needs), settings.every_frame)
    except Unread as problem:
        stopped.gaps = problem.gaps
    except InputError as problem:
        stopped.error = str(problem) if str(problem).startswith(source.label) else f"{source.label}: {problem}."
    except Exception as problem:  # noqa: BLE001 - whatever one file does to a library, the others are still searched
        stopped.error = f"{source.label}: it cannot be read ({type(problem).__name__}: {problem})."
    yield stopped, None


def frames_to_analyse(number: int, decoded: Iterable[Decoded]) -> Iterator[tuple[Frame, YuvPicture]]:
    """For sources that are decoded here."""
    return (parcel for parcel in parcels(number, decoded) if parcel[1] is not None)
