"""`stillyou search`, through the real processes."""

import select
import shutil
import socket
from datetime import datetime
from fractions import Fraction

import av
import numpy as np
import pytest
from conftest import ENROLLED_FROM
from PIL import Image

from stillyou.faces import photos
from stillyou.faces.picture import RgbPicture
from stillyou.gallery import sightings
from stillyou.trainer.datasets import clip_frames

KEYS = {"id", "case", "source", "seen_at", "start_s", "end_s", "score", "box", "age", "occluded"}


@pytest.mark.parametrize("enrolled", ["abd", "a", "b", "d"])
def test_each_clip_of_an_enrolled_person_is_one_sighting(stillyou, enrol, data, enrolled):
    enrol(enrolled)
    clips = (data / "clips").glob("person-*" if enrolled in "bd" else "*")  # the controls are long
    done = stillyou("search", "--json", *clips)
    expected = [(str(clip), case) for case in enrolled for clip in (data / "clips").glob(f"person-{case}-*")]
    assert done.status == 0
    assert sorted((line["source"], line["case"]) for line in done.lines) == sorted(expected)
    for line in done.lines:
        assert line.keys() >= KEYS and 15 < line["age"] < 70 and 0 <= line["occluded"] < 0.5
        assert line["start_s"] < 0.5 and line["end_s"] > 1


def test_strangers_leave_no_trace(stillyou, enrol, gallery, data):
    enrol("a")
    stillyou("search", data / "clips" / ENROLLED_FROM["b"])
    assert [gallery.value(f"SELECT count(*) FROM {table}") for table in ("sightings", "evidence")] == [0, 0]
    assert [row[0] for row in gallery.execute("SELECT action FROM audit")] == ["enrol", "search"]


def test_searching_again_doubles_nothing(stillyou, enrol, gallery, data):
    enrol("a")
    first, second = (stillyou("search", "--json", data / "clips" / "person-a-no.mkv").lines for _ in range(2))
    assert first == second and gallery.value("SELECT count(*) FROM sightings") == 1


def test_each_bad_file_gets_one_line_and_the_rest_is_searched(stillyou, enrol, data, tmp_path):
    enrol("a")
    good = data / "clips" / "person-a-no.mkv"
    bad = {
        "empty.mp4": (b"", "empty"),
        "text.mp4": (b"not a video\n" * 100, "not a video"),
        "cut.mkv": ((data / "clips" / "person-b-milk.mkv").read_bytes()[:30_000], "cut short"),
        "cut.mp4": ((data / "clips" / "control-bottles.mp4").read_bytes()[:30_000], "cut short"),
        "cut.png": (photos.encode(clip_frames(good)[0], lossless=True)[:5000], "cut short"),
        "list.m3u8": (f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{good}\n".encode(), "not a video"),
        "concat.mp4": (f"ffconcat version 1.0\nfile {good}\n".encode(), "not a video"),
        "missing.mp4": (None, "no such file"),
    }
    for name, (content, _) in bad.items():
        if content is not None:
            (tmp_path / name).write_bytes(content)
    done = stillyou("search", "--json", *(tmp_path / name for name in bad), good)
    assert done.status == 1 and [line["source"] for line in done.lines] == [str(good)]
    assert len(done.err.splitlines()) == len(bad) + 1
    for name, (_, cause) in bad.items():
        (line,) = (line for line in done.err.splitlines() if name in line)
        assert cause in line


def test_a_playlists_url_is_not_called(stillyou, enrol, tmp_path):
    enrol("a")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{url}\n#EXT-X-ENDLIST\n")
        assert "not a video" in stillyou("search", tmp_path / "a.m3u8").err
        assert not select.select([listener], [], [], 0)[0]


def test_a_photo_with_an_odd_name_is_enrolled_and_searched(stillyou, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(photo["a"], name := "-é 監視 %d:1.jpg")
    assert stillyou("enroll", "--case", "a", "--", name).status == 0
    assert [line["source"] for line in stillyou("search", "--json", "--", name).lines] == [name]


def test_a_folder_as_people_keep_it(stillyou, enrol, data, photo, tmp_path, monkeypatch):
    enrol("a")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in" / "day 2").mkdir(parents=True)
    media = ["in/day 2/-é 監視 %d:1.MKV", "in/still.JPG"]
    shutil.copy(data / "clips" / "person-a-no.mkv", media[0])
    shutil.copy(photo["a"], media[1])
    for clutter in (".DS_Store", "notes.txt", "._still.JPG"):
        (tmp_path / "in" / clutter).write_text("clutter")
    done = stillyou("search", "--json", "in")
    assert done.status == 0 and "3 other files" in done.err
    assert sorted(line["source"] for line in done.lines) == media


def recode(source, target, codec="libx264", pixel_format="yuv420p", first_s=0, metadata=(), change=lambda rgb: rgb):
    with av.open(target, "w") as container:
        container.metadata.update(metadata)
        frames = [change(frame) for frame in clip_frames(source)[:30]]
        stream = container.add_stream(codec, 30, {"preset": "ultrafast", "x265-params": "log-level=none"})
        stream.height, stream.width, stream.pix_fmt, stream.bit_rate = *frames[0].shape[:2], pixel_format, 4_000_000
        for index, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(rgb.copy(), "rgb24")
            frame.pts = 30 * first_s + index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def test_other_formats_give_the_same_person_place_and_time(stillyou, enrol, data, tmp_path):
    enrol("ab")
    formats = {
        "raw.h264": {},
        "late.ts": {"first_s": 5000},
        "hevc.mp4": {"codec": "libx265"},
        "deep.mkv": {"pixel_format": "yuv420p10le"},
        "odd.mkv": {"pixel_format": "yuv444p", "change": lambda rgb: rgb[:479, :639]},
        "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj422p"},
    }
    (tmp_path / "in").mkdir()
    for name, how in formats.items():
        recode(data / "clips" / "person-a-no.mkv", tmp_path / "in" / name, **how)
    done = stillyou("search", "--json", tmp_path / "in")
    assert done.status == 0 and [line["case"] for line in done.lines] == ["a"] * len(formats)
    for line in done.lines:
        assert line["box"] == pytest.approx(done.lines[0]["box"], abs=12)
        assert (line["start_s"], line["end_s"]) == pytest.approx((0, 0.9), abs=0.3)


def test_turned_squeezed_interlaced_and_uneven_recordings_give_the_same_upright_person(
    stillyou, enrol, gallery, models, data, photo, tmp_path
):
    enrol("a")
    frames = clip_frames(data / "clips" / "person-a-no.mkv")[:30]
    (folder := tmp_path / "in").mkdir()
    for name in ("plain", "turned-90", "turned-180", "turned-270", "squeezed", "interlaced", "uneven"):
        with av.open(folder / f"{name}.mp4", "w") as container:
            options = {"preset": "superfast", "x264-params": f"interlaced={name == 'interlaced':d}"}
            stream, turns = container.add_stream("libx264", 30, options), int(name.partition("-")[2] or 0) // 90
            stored = [np.rot90(rgb[:, :: 1 + (name == "squeezed")], -turns).copy() for rgb in frames]
            stream.height, stream.width = stored[0].shape[:2]
            stream.codec_context.sample_aspect_ratio = Fraction(1 + (name == "squeezed"))
            stream.set_display_rotation(90 * turns)
            for index, rgb in enumerate(stored):
                (frame := av.VideoFrame.from_ndarray(rgb, "rgb24")).pts = index
                container.mux([] if name == "uneven" and index < 20 and index % 9 else stream.encode(frame))
            container.mux(stream.encode())
    for degrees in (90, 180, 270):
        Image.fromarray(frames[0]).rotate(degrees, expand=True).save(folder / f"scan-{degrees}.png")
    done = stillyou("search", "--json", folder)
    assert done.status == 0 and len(done.lines) == len(list(folder.iterdir()))
    for line in done.lines:
        assert line["box"] == pytest.approx(done.lines[0]["box"], abs=12), line["source"]
        assert line["end_s"] == pytest.approx(0 if "scan" in line["source"] else 0.9, abs=0.3)
        view = RgbPicture(photos.decode(sightings.evidence_of(gallery, sightings.find(gallery, line["id"])).faces[0]))
        left_eye, right_eye, _, mouth, _ = models.find(view).sure[0].landmarks
        assert left_eye[0] < right_eye[0] and left_eye[1] + 10 < mouth[1]
    scans = stillyou("inspect", "--json", *folder.glob("scan-*")).lines
    assert [line["box"] for line in scans] == [pytest.approx(done.lines[0]["box"], abs=12)] * 3


def test_the_time_is_the_users_else_the_files_else_unknown(stillyou, enrol, data, photo, tmp_path):
    enrol("a")
    recode(data / "clips" / "person-a-no.mkv", tmp_path / "a.mp4", metadata={"creation_time": "2024-03-01T10:00:00Z"})

    def seen_at(*arguments):
        lines = sorted(
            stillyou("search", "--json", tmp_path / "a.mp4", *arguments).lines, key=lambda s: s["source"][-3:]
        )
        return [line["seen_at"] and datetime.fromisoformat(line["seen_at"]) for line in lines]

    assert seen_at(photo["a"]) == [datetime.fromisoformat("2024-03-01T10:00Z"), None]
    assert seen_at("--recorded", "14 March 2025 17:30+02:00") == [datetime.fromisoformat("2025-03-14T15:30Z")]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["a.mp4", "--report", "b.mp4"],
        ["a.mp4", "--false-alert-rate", "nan"],
        ["a.mp4", "--recorded", "soon"],
        ["a.mp4", "--nope"],
    ],
    ids=str,
)
def test_a_wrong_call_exits_2(stillyou, enrol, arguments):
    enrol("a")
    done = stillyou("search", *arguments)
    assert (done.status, done.out) == (2, "") and done.err


def test_odd_stills_are_searched_and_what_is_not_is_named(stillyou, enrol, photo, tmp_path):
    enrol("a")
    exif, person = Image.Exif(), Image.open(photo["a"])
    exif.get_ifd(0x8769)[0x9003] = "0001:01:01 00:00:00"
    person.save(tmp_path / "unset-clock.jpg", exif=exif)
    person.save(tmp_path / "scan.tif", save_all=True, append_images=[person])
    done = stillyou("search", "--json", tmp_path / "unset-clock.jpg", tmp_path / "scan.tif")
    assert [line["seen_at"] for line in done.lines] == [None, None]
    assert done.status == 1 and "scan.tif: only the first of its 2 pages" in done.err


def test_a_second_search_without_the_time_keeps_the_firsts(stillyou, enrol, gallery, photo):
    enrol("a")
    stillyou("search", "--recorded", "2025-03-14", photo["a"])
    stillyou("search", photo["a"])
    assert gallery.value("SELECT seen_at FROM sightings").startswith("2025-03-14")
