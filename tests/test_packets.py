"""Frames that are skipped, and packets that are passed on as for a GPU. The CPU decodes them here."""

import itertools
from contextlib import closing

import av
import numpy as np
import pytest

from stillyou.stream import recordings
from stillyou.stream.decoding import Needs
from stillyou.stream.messages import Alert, Completed, Frame, Packets, Settings, Source
from stillyou.stream.parcels import parcels
from stillyou.stream.search import Search
from stillyou.stream.unpack import DecoderError, SoftwareDecoder, Unpacker
from stillyou.stream.watch import Watch
from stillyou.tools.benchmarks import rtsp
from stillyou.tools.benchmarks.footage import backdrop

FPS, FRAMES = 30, 60


def film(path, codec="libx264", size=(256, 192), pixel_format="yuv420p", fps=FPS, **options):
    """A scene that slides, so that no two frames are alike."""
    scene = backdrop(size)
    with av.open(path, "w") as container:
        stream = container.add_stream(
            codec, fps, {"g": "24", "sc_threshold": "0", "x265-params": "log-level=none"} | options
        )
        (stream.width, stream.height), stream.pix_fmt = size, pixel_format
        for number in range(FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(scene, number, 1), "rgb24")))
        container.mux(stream.encode())


def planes(picture):
    return np.concatenate([plane.ravel() for plane in (picture.y, picture.u, picture.v)])


def read(path, needs):
    media = recordings.collect([str(path)])
    return recordings.read(media.sources[0], media.locations[0], None, needs)


def unpacked(path, hardware=None, every_frame=True):
    unpacker, frames = Unpacker("file", hardware, every_frame), []
    for parcel, _ in parcels(0, read(path, Needs(packets=True))):
        assert isinstance(parcel, Packets)
        frames += unpacker.feed(parcel)
    return [(frame.time_s, planes(picture.on_host())) for frame, picture in frames + unpacker.finish()], unpacker.notes


@pytest.mark.parametrize(
    ("codec", "options", "most"),
    [
        ("libx264", {"bf": "3", "b_strategy": "0"}, 0.7),
        ("libx264", {"bf": "16", "b_strategy": "0", "b-pyramid": "none"}, 1),
        ("mjpeg", {"pixel_format": "yuvj420p"}, 0.4),
    ],
)
def test_frames_are_skipped_but_never_for_long(tmp_path, codec, options, most):
    film(tmp_path / "a.mkv", codec, **options)
    times = [item.time_s for item in read(tmp_path / "a.mkv", Needs())]
    assert len(times) <= most * FRAMES and np.diff(times).max() <= 0.18
    assert len(list(read(tmp_path / "a.mkv", Needs(every_frame=True)))) == FRAMES


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.ts", "libx264"), ("a.mkv", "libx265"), ("a.h264", "libx264")]
)
@pytest.mark.parametrize("fps", [FPS, 1])
def test_passed_on_packets_give_every_frame_at_its_time(tmp_path, name, codec, fps):
    film(tmp_path / name, codec, fps=fps, bf="3", b_strategy="0")
    expected = [(item.time_s, planes(item.content())) for item in read(tmp_path / name, Needs(every_frame=True))]
    frames, _ = unpacked(tmp_path / name)
    assert [time_s for time_s, _ in frames] == pytest.approx([time_s for time_s, _ in expected], abs=1e-3)
    assert all(np.array_equal(ours, theirs) for (_, ours), (_, theirs) in zip(frames, expected, strict=True))
    assert len(unpacked(tmp_path / name, every_frame=False)[0]) == pytest.approx(
        min(len(expected), expected[-1][0] * 8), abs=2
    )


@pytest.mark.parametrize(
    "how", [{"codec": "mpeg4"}, {"pixel_format": "yuv444p"}, {"pixel_format": "yuv420p10le"}], ids=str
)
def test_what_nvdec_is_not_given_is_decoded_as_ever(tmp_path, how):
    film(tmp_path / "a.mkv", **how)
    sent = [parcel for parcel, _ in parcels(0, read(tmp_path / "a.mkv", Needs(True, packets=True)), every_frame=True)]
    assert len(sent) == FRAMES and all(isinstance(parcel, Frame) for parcel in sent)


def test_stamps_that_are_not_in_the_order_of_showing_lose_no_frame(tmp_path):
    film(tmp_path / "a.avi", bf="3", b_strategy="0")
    assert len(unpacked(tmp_path / "a.avi")[0]) == FRAMES


def test_a_new_size_opens_a_new_decoder(tmp_path):
    for name, size in (("a.h264", (256, 192)), ("b.h264", (320, 256))):
        film(tmp_path / name, size=size, bf="0")
    (tmp_path / "both.h264").write_bytes((tmp_path / "a.h264").read_bytes() + (tmp_path / "b.h264").read_bytes())
    opened = []
    frames, notes = unpacked(
        tmp_path / "both.h264", lambda codec, first: opened.append(first.size) or SoftwareDecoder(codec)
    )
    assert opened == [(256, 192), (320, 256)] and not notes and len(frames) == 2 * FRAMES


@pytest.mark.parametrize("fault", ["refuses", "gives another picture", "gives nothing", "fails later"])
def test_faulty_hardware_loses_no_frame(tmp_path, fault):
    class Faulty:
        def __init__(self, codec, first):
            if fault == "refuses":
                raise DecoderError("not supported")
            self.decoder = SoftwareDecoder(codec)
            if fault == "gives another picture":
                first.y[0, 0] += 1

        def decode(self, data, time_s):
            if fault == "fails later" and time_s > 1.2:
                raise DecoderError("out of memory")
            return [] if fault == "gives nothing" else self.decoder.decode(data, time_s)

    film(tmp_path / "a.mp4")
    frames, (note,) = unpacked(tmp_path / "a.mp4", Faulty)
    assert len(frames) == FRAMES and "decoding on the CPU" in note.text


def test_the_processes_find_the_same_people_from_packets(enrol, data, home, pack, gallery):
    enrol("ab")
    media = recordings.collect([str(data / "clips" / f"person-{name}.mkv") for name in ("a-no", "b-bird", "d-night")])
    events = Search(gallery, Settings(pack=pack.location, packets=True), media.sources, media.locations).events()
    found = sorted((event.source, event.sighting.case) for event in events if isinstance(event, Completed))
    assert found == [(0, "a"), (1, "b")]
    assert gallery.value("SELECT count(*) FROM evidence WHERE kind = 'scene'") == 2


def test_a_camera_is_watched_from_packets(enrol, data, gallery, pack, mediamtx, tmp_path):
    enrol("a")
    settings = Settings(pack=pack.location, packets=True)
    with (
        rtsp.server(tmp_path) as address,
        rtsp.Publisher(data / "clips" / "person-a-no.mkv", f"rtsp://{address}/gate"),
        closing(Watch(gallery, settings, [Source("gate", "camera")], [f"rtsp://{address}/gate"]).events()) as events,
    ):
        first = itertools.islice(events, 1000)
        assert next(event for event in first if isinstance(event, Alert)).sighting.case == "a"
