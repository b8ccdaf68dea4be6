"""Recordings in pieces: every frame once, passes joined across the cuts, resuming, and what could not be read."""

import re
from contextlib import closing
from datetime import timedelta

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillyou.errors import InputError
from stillyou.gallery import cases
from stillyou.gallery.sightings import Evidence, Sighting
from stillyou.stream import gaps, recordings, videos
from stillyou.stream.collation import Collation
from stillyou.stream.decoding import Needs
from stillyou.stream.messages import Completed, Gap, Settings, Sighted, Source, Stopped
from stillyou.stream.search import Search
from stillyou.stream.supervisor import supervise
from stillyou.text import clock_time

FPS, SECONDS = 10, 20
MOVFLAGS = {"a.mp4": "faststart", "fragments.mp4": "frag_keyframe+empty_moov"}
FORMS = {
    "plain.mp4": ("libx264", {"x264-params": "keyint=13:bframes=0:scenecut=0"}, 0),
    "open-gop.mkv": ("libx264", {"x264-params": "keyint=18:bframes=3:b-adapt=0:open-gop=1:scenecut=0"}, 0),
    "late.mkv": ("libx264", {"x264-params": "keyint=20:scenecut=0"}, 5000),
    "rare-keys.mp4": ("libx264", {"x264-params": "keyint=75:scenecut=0"}, 0),
    "open-gop.mov": ("libx265", {"x265-params": "keyint=18:log-level=none", "preset": "ultrafast"}, 0),
}


def film(path, codec="libx264", options=FORMS["plain.mp4"][1], first_s=0, **container_options):
    scene = np.random.default_rng(0).integers(0, 255, (96, 128 + FPS * SECONDS, 3), np.uint8)
    with av.open(path, "w", container_options=container_options) as container:
        stream = container.add_stream(codec, FPS, options)
        stream.width, stream.height = 128, 96
        for index in range(FPS * SECONDS):
            frame = av.VideoFrame.from_ndarray(np.roll(scene[:, index : index + 128], index**2, 0), "rgb24")
            frame.pts = FPS * first_s + index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(path, piece_s, needs=Needs(every_frame=True)):  # noqa: B008
    """The frames' times, and what is said of the rest."""
    media, times, unread = recordings.collect([str(path)]), [], []
    pieces = videos.cut(media.sources[0], media.locations[0], piece_s)
    for piece in pieces:
        try:
            for item in recordings.read(piece, media.locations[0], None, needs):
                times.append(round(item.time_s, 2))
        except gaps.Unread as error:
            unread += error.gaps
    return len(pieces), times, unread


@pytest.mark.parametrize("name", FORMS)
def test_the_pieces_hold_every_frame_once(tmp_path, name):
    path, expected = film(tmp_path / name, *FORMS[name]), [n / FPS for n in range(FPS * SECONDS)]
    for piece_s in (2, 3.3, 7, 100):
        count, times, unread = read(path, piece_s)
        assert (times, unread) == (expected, []) and count == max(round(SECONDS / piece_s), 1)
        assert read(path, piece_s, Needs())[2] == [] == read(path, piece_s, Needs(packets=True))[2]


@pytest.mark.parametrize("name", ["a.mp4", "fragments.mp4", "a.mkv", "a.ts", "a.avi"])
@pytest.mark.parametrize("harm", ["cut", "zeros", "noise"])
def test_whatever_was_not_looked_at_is_named(tmp_path, name, harm):
    path = film(tmp_path / name, **{"movflags": MOVFLAGS[name]} if name in MOVFLAGS else {})
    content = bytearray(path.read_bytes())
    middle, length = len(content) // 2, len(content) // 8
    filling = {"zeros": bytes(length), "noise": np.random.default_rng(0).bytes(length), "cut": b""}[harm]
    content[middle : middle + length if filling else None] = filling
    path.write_bytes(content)
    for piece_s in (4, 100):
        _, times, unread = read(path, piece_s)
        if harm == "cut" and name == "a.ts":  # it does not say how long it was
            assert max(times) > SECONDS / 3
            continue
        if name == "fragments.mp4":  # nor does this, and nothing after a lost fragment can be found
            assert f"Searched up to {clock_time(max(times))}" in gaps.describe(name, unread)
            continue
        missed = {n / FPS for n in range(1, FPS * SECONDS)} - set(times)
        assert missed and len(missed) < FPS * SECONDS * (0.6 if harm == "cut" else 0.3)
        assert [t for t in missed if not any(gap.from_s - 0.3 <= t <= gap.to_s + 0.3 for gap in unread)] == []
        assert len(re.findall(r"\d:\d\d\.\d", gaps.describe(name, unread))) in (2, 4)


def test_damage_at_the_start_is_named_and_shifts_no_time(tmp_path):
    content = bytearray((path := film(tmp_path / "a.mkv", cluster_time_limit="1000")).read_bytes())
    content[1000 : len(content) // 4] = bytes(len(content) // 4 - 1000)
    path.write_bytes(content)
    for piece_s in (4, 100):
        _, times, unread = read(path, piece_s)
        assert times[-1] == SECONDS - 0.1 and (unread[0].from_s, unread[-1].to_s) == (0, pytest.approx(times[0]))


def test_a_long_header_before_a_late_first_frame_is_no_damage(tmp_path):
    _, times, unread = read(film(tmp_path / "a.mkv", first_s=5000, reserve_index_space="50000"), 4)
    assert (times, unread) == ([n / FPS for n in range(FPS * SECONDS)], [])


def test_a_hole_in_a_raw_stream_is_named(tmp_path):
    content = bytearray((path := film(tmp_path / "a.h264")).read_bytes())
    content[50_000:90_000] = bytes(40_000)
    path.write_bytes(content)
    assert read(path, 4)[2]


@pytest.mark.parametrize(
    ("name", "options", "first_s"),
    [
        ("segment.mp4", {"movflags": "frag_keyframe+empty_moov+frag_discont", "use_editlist": "0"}, 1000),
        ("trimmed.mp4", {}, -3),
        ("padded.ts", {"muxrate": "3000000"}, 0),
    ],
)
def test_what_recorders_and_editors_write_is_not_called_damaged(tmp_path, name, options, first_s):
    _, times, unread = read(film(tmp_path / name, first_s=first_s, **options), 4)
    assert not unread and len(times) == FPS * (SECONDS + min(first_s, 0))


def test_a_file_that_cannot_be_opened_is_one_piece_and_one_error(tmp_path):
    (tmp_path / "a.mp4").write_text("no video")
    with pytest.raises(InputError, match="not a video"):
        read(tmp_path / "a.mp4", 2)


@given(st.permutations(range(5)), st.sets(st.integers(0, 4)))
def test_pieces_give_the_same_passes_in_any_order_and_however_often_they_are_begun(calibration, order, begun_twice):
    embedding = np.eye(calibration.means.shape[1], dtype="<f4")[0].tobytes()
    spans = [[(1, 2), (8, 9.9)], [(10, 19.9)], [(20, 22), (27, 28)], [(35, 39.9)], []]

    def found(index):
        for start_s, end_s in spans[index]:
            facts = {"source": "", "seen_at": None, "score": 0, "chance": 0, "box": (0, 0, 1, 1), "photo": 1}
            sighting = Sighting(case="1", start_s=start_s, end_s=end_s, **facts)
            yield Sighted(index, f"{start_s}", sighting, Evidence([]), embedding, 9, 1, True, end_s % 10 > 7)

    collation, told = Collation(0, Source("a", "video"), 5, calibration), []
    for index in order:
        messages = list(found(index))
        if index in begun_twice:
            told += [out for message in messages[:1] for out in collation.take(index, message)]
            collation.begin_again(index)
        for message in [*messages, Stopped(index, reached_s=10 * index + 9.9)]:
            told += collation.take(index, message)
    passes = [(m.sighting.start_s, m.sighting.end_s) for m in told if isinstance(m, Sighted)]
    assert sorted(passes) == [(1, 2), (8, 22), (27, 28), (35, 39.9)] and told[-1] == Stopped(0)


def test_a_stopped_search_names_damaged_and_failed_pieces_among_those_that_are_left(enrol, gallery, pack, tmp_path):
    def crew(_):
        yield from (Stopped(0, gaps=[Gap(1, 2)]), Stopped(1, "it ended its workers."), Stopped(2))

    enrol("a")
    media = recordings.collect([str(film(tmp_path / "a.mp4"))])
    list((run := Search(gallery, Settings(pack=pack.location), media.sources, media.locations, crew, 4)).events())
    assert run.left() == {0: "between 0:01.0 and 0:02.0, and between 0:04.0 and 0:08.0, and between 0:12.0 and the end"}


def spans(lines):
    return [(line["case"], line["start_s"], line["end_s"]) for line in sorted(lines, key=lambda line: line["start_s"])]


def test_an_interrupted_search_resumes_and_finds_each_pass_once(stillyou, enrol, gallery, pack, archive):
    enrol()
    media, searched = recordings.collect([str(archive.path)]), []

    def search(stop_after):
        def crew(work):
            searched.append(len(work.sources))
            with closing(supervise(work)) as messages:
                for message in messages:
                    yield message
                    if gallery.value("SELECT count(*) FROM pieces") >= stop_after:
                        return

        run = Search(gallery, Settings(pack=pack.location), media.sources, media.locations, crew, 4)
        return [event.sighting for event in run.events() if isinstance(event, Completed)], run.left()

    found, left = search(stop_after=3)
    assert found and re.fullmatch(r"between 0:\d\d\.0 and .*the end", left[0])
    done = stillyou("search", "--json", "--piece-seconds", 4, archive.path)
    assert f"resuming: 3 of {searched[0]} pieces" in done.err and done.status == 0
    assert spans(done.lines) == archive.passes
    assert [gallery.value(f"SELECT count(*) FROM {table}") for table in ("sightings", "pieces")] == [len(done.lines), 0]

    search(stop_after=1)
    cases.amend(gallery, cases.Details("a", born=str(cases.dates.today() - timedelta(9000))))
    search(stop_after=2)
    assert searched == [searched[0]] * 3  # what was searched for other facts does not count
    cases.close(gallery, cases.get(gallery, "a"))
    assert not gallery.value("SELECT count(*) FROM pieces")
