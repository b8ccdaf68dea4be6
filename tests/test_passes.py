"""The stages as plain objects, on composed scenes: who is found, how often, and at what cost."""

import io
import time
from dataclasses import dataclass

import av
import cv2
import numpy as np
import pytest

from stillyou.faces import photos
from stillyou.faces.align import align
from stillyou.faces.picture import RgbPicture, YuvPicture
from stillyou.gallery import cases, clips, sightings
from stillyou.gallery.enrolment import Enroller
from stillyou.stream.analyse import Analyser
from stillyou.stream.decoding import Decoded
from stillyou.stream.glances import Glances
from stillyou.stream.ledger import Ledger
from stillyou.stream.messages import Alert, Completed, Frame, Settings, Sighted, Source
from stillyou.stream.parcels import frames_to_analyse
from stillyou.stream.relay import Relay
from stillyou.stream.watchlists import CHECK_EVERY_S, Follower
from stillyou.tools.benchmarks import footage
from stillyou.tools.benchmarks.footage import Walk

FPS = 15
MIDDLE = (0.5, 0.5)


@dataclass
class Played:
    alerts: list  # (time, case)
    sightings: list
    views: int


@pytest.fixture
def play(gallery, models, calibration):
    def play(walks, seconds, size=(960, 544), ignore=(), at=lambda time_s: None):
        def decoded():
            for index, planes in enumerate(footage.frames(walks, seconds, FPS, size)):
                u, v = planes[size[1] :].reshape(2, size[1] // 2, size[0] // 2)
                yield Decoded(index / FPS, None, 0, lambda planes=planes, u=u, v=v: YuvPicture(planes[: size[1]], u, v))

        sources, settings = [Source("staged", "camera", ignore=ignore)], Settings(pack="")
        watchlist = Follower(gallery, models.pack)
        analyser = Analyser(models, dict(enumerate(sources)), settings.min_face_px)
        relay = Relay(models.pack, known := watchlist(), dict(enumerate(sources)), settings)
        ledger, events, views = Ledger(gallery, calibration, sources), [], 0

        def store(time_s, messages):
            for message in messages:
                if isinstance(message, Sighted):
                    ledger.take(message)
            events.extend((time_s, event) for event in ledger.flush())

        for frame, picture in frames_to_analyse(0, decoded()):
            at(frame.time_s)
            if watchlist() is not known:
                analyser.look_again()
                store(frame.time_s, relay.notice(known := watchlist()))
            (analysed,) = analyser.step([(frame, picture)])
            views += len(analysed.views)
            store(frame.time_s, relay.frame(analysed, picture))
        store(seconds, relay.finish())
        alerts = [(time_s, event.sighting.case) for time_s, event in events if isinstance(event, Alert)]
        return Played(alerts, [event.sighting for _, event in events if isinstance(event, Completed)], views)

    return play


def spans(played):
    return sorted((s.case, s.start_s, s.end_s) for s in played.sightings)


def near(case, start_s, end_s, within=0.3):
    return case, pytest.approx(start_s, abs=within), pytest.approx(end_s, abs=within)


def test_a_pass_is_one_sighting_raised_at_once_from_a_few_views(play, enrol, cast):
    enrol()
    played = play([Walk("a", cast.poses("a"), 1, 5)], 6)
    assert spans(played) == [near("a", 1, 5)]
    assert played.alerts == [(pytest.approx(1, abs=0.5), "a")]
    assert played.views <= 12


def test_few_views_are_aged_and_a_track_that_slides_to_another_person_is_aged_anew(
    play, enrol, cast, models, monkeypatch
):
    enrol()
    estimate, estimates = models.examiner.estimate, []
    monkeypatch.setattr(models.examiner, "estimate", lambda chips: estimates.extend(new := estimate(chips)) or new)
    walks = [
        Walk("a", cast.poses("a")[:1], 0, 1, (0.4, 0.5), MIDDLE),
        Walk("b", cast.poses("b")[:1], 1, 2, MIDDLE, (0.6, 0.5)),
    ]
    played = play(walks, 2)
    assert [s.age for s in sorted(played.sightings, key=lambda s: s.case)] == [age.years for age in estimates]
    assert len(estimates) == 2 < played.views


def test_a_short_gap_is_the_same_pass_and_a_long_one_is_not(play, enrol, cast):
    enrol()
    poses = cast.poses("b")
    played = play([Walk("b", poses, 0, 1), Walk("b", poses, 2.5, 3.5), Walk("b", poses, 9, 10)], 10)
    assert spans(played) == [near("b", 0, 3.5), near("b", 9, 10)]


def test_someone_who_stands_still_is_one_sighting(play, enrol, cast):
    enrol()
    played = play([Walk("d", cast.poses("d")[:1], 0, 12, MIDDLE, MIDDLE)], 12)
    assert spans(played) == [near("d", 0, 12, 1.1)]


@pytest.mark.parametrize("enrolled", ["a", "b", "ab"])
def test_a_track_that_slides_to_another_person_does_not_carry_the_match(play, enrol, cast, enrolled):
    enrol(enrolled)
    truth = [("a", 0, 2), ("b", 2, 8)]
    played = play([Walk(case, cast.poses(case), start, end, MIDDLE, MIDDLE) for case, start, end in truth], 8)
    assert spans(played) == [near(*span, 1.0) for span in truth if span[0] in enrolled]


def test_two_people_who_cross_keep_their_own_cases(play, enrol, cast):
    enrol()
    played = play([Walk("a", cast.poses("a"), 0, 4), Walk("b", cast.poses("b"), 0, 4, (0.9, 0.4), (0.1, 0.5))], 4)
    assert spans(played) == [near("a", 0, 4), near("b", 0, 4)]


def test_a_small_face_and_a_fast_one_are_found_in_1080p(play, enrol, cast):
    enrol()
    walks = [Walk("a", cast.poses("a", 32), 0.3, 2.3, (0.7, 0.2), (0.5, 0.2)), Walk("b", cast.poses("b"), 1.2, 2.2)]
    assert [case for case, *_ in spans(play(walks, 2.5, (1920, 1080)))] == ["a", "b"]


def test_a_zone_is_ignored(play, enrol, cast):
    enrol()
    walks = [Walk(case, cast.poses(case), 0, 1, (x, 0.5), (x, 0.5)) for case, x in (("a", 0.25), ("b", 0.75))]
    assert [case for case, *_ in spans(play(walks, 1, ignore=((0, 0, 0.5, 1),)))] == ["b"]


def test_a_case_closed_during_a_pass_leaves_nothing(play, enrol, cast, gallery):
    enrol("a")

    def close(time_s):
        if time_s > 1 and not (case := cases.get(gallery, "a")).closed_at:
            cases.close(gallery, case)

    played = play([Walk("a", cast.poses("a"), 0, 3)], 3, at=close)
    assert len(played.alerts) == 1 and not played.sightings
    assert gallery.value("SELECT count(*) FROM evidence") == 0


def assert_unrecognisable(photo, evidence, models):
    bystander = models.embed([models.central_chip(RgbPicture(photo))[1]])[0]
    filmed = []
    if evidence.clip:
        with av.open(io.BytesIO(clips.as_mp4(evidence.clip))) as clip:
            filmed = [frame.to_ndarray(format="rgb24") for frame in clip.decode()]
    for picture in map(RgbPicture, [*map(photos.decode, (evidence.scene, *evidence.faces)), *filmed[::3]]):
        chips = [align(picture, face.landmarks) for face in models.find(picture, 16).sure]
        assert chips and np.max(models.embed(chips) @ bystander) < 0.45


def test_a_bystander_cannot_be_recognised_in_the_evidence(play, enrol, cast, gallery, models):
    enrol("a")
    walks = [Walk(case, cast.poses(case, 64, 1.0), 0, 1, (x, 0.5), (x, 0.5)) for case, x in (("b", 0.58), ("a", 0.5))]
    (sighting,) = play(walks, 1).sightings
    assert_unrecognisable(cast.photos["b"], sightings.evidence_of(gallery, sighting), models)


def test_a_small_face_in_front_of_the_person_is_blurred_too(play, enrol, cast, gallery, models):
    enrol("a")
    big, small = cast.poses("a", 150)[:1], cast.poses("d", 60, 1.0)[:1]
    walks = [
        Walk("a", big, 0, 1, MIDDLE, MIDDLE),
        *(Walk("d", small, 0, 1, at, at) for at in [(0.57, 0.6), (0.5, 0.87)]),
    ]
    (sighting,) = play(walks, 0.5).sightings
    assert_unrecognisable(cast.photos["d"], sightings.evidence_of(gallery, sighting), models)


def test_a_brief_pass_on_a_strangers_track_is_found(play, enrol, cast):
    enrol("a")
    turns = [("b", 0, 1.3), ("a", 1.3, 1.9), ("b", 1.9, 3)]
    assert spans(play([Walk(c, cast.poses(c), s, e, MIDDLE, MIDDLE) for c, s, e in turns], 3)) == [
        near("a", 1.3, 1.7, 0.4)
    ]


def test_a_blurred_stranger_does_not_hold_the_sighting_open(play, enrol, cast):
    enrol("a")
    blurred = [cv2.GaussianBlur(pose, (0, 0), 2.5) for pose in cast.poses("d")]
    turns = [(cast.poses("a"), 0, 1), (blurred, 1, 10), (cast.poses("a"), 10, 11)]
    played = play([Walk(None, poses, start, end, MIDDLE, MIDDLE) for poses, start, end in turns], 11)
    assert spans(played) == [near("a", 0, 1, 1.0), near("a", 10, 11)]


def test_dropping_the_matched_photo_lets_another_photo_alert(play, enrol, cast, gallery, models, tmp_path):
    enrol("a")
    (tmp_path / "second.png").write_bytes(photos.encode(cast.photos["a"], lossless=True))
    enroller = Enroller(gallery, models)
    enroller.enrol(cases.Details("a"), [enroller.check(tmp_path / "second.png")])

    def drop(time_s):
        if time_s > 1 and (case := cases.get(gallery, "a")).photos == 2:
            cases.drop_photo(gallery, case, gallery.value("SELECT photo_id FROM sightings"))
            time.sleep(CHECK_EVERY_S)

    played = play([Walk("a", cast.poses("a"), 0, 4)], 4, at=drop)
    assert (len(played.alerts), len(played.sightings)) == (2, 1)


@pytest.mark.parametrize("blur", [0.1, 2.5])
def test_a_stranger_to_whom_the_track_slides_is_not_in_the_clip(play, enrol, cast, gallery, blur):
    enrol("a")
    stranger = [cv2.GaussianBlur(pose, (0, 0), blur) for pose in cast.poses("d")]
    turns = [(cast.poses("a"), 0, 1.4), (stranger, 1.4, 2.1)]
    (sighting,) = play([Walk(None, poses, start, end, MIDDLE, MIDDLE) for poses, start, end in turns], 3).sightings
    shown_s = [moment.time_s for moment in sightings.evidence_of(gallery, sighting).clip if moment.head]
    assert len(shown_s) > 2 and max(shown_s) < 1.4


def test_someone_who_is_enrolled_while_standing_still_is_raised_by_the_next_look(play, enrol, cast, gallery):
    def enrol_once(time_s):
        if time_s >= 1.9 and not cases.find(gallery, "d"):
            enrol("d")
            time.sleep(CHECK_EVERY_S)

    played = play([Walk("d", cast.poses("d")[:1], 0, 4, MIDDLE, MIDDLE)], 4, at=enrol_once)
    assert played.alerts == [(pytest.approx(2.5, abs=0.7), "d")]


def test_nobody_can_be_recognised_in_a_preview(cast, models):
    for face_px in (40, 200):
        (planes,) = footage.frames(
            [Walk("b", cast.poses("b", face_px), 0, 1, MIDDLE, MIDDLE)], 1, 1, size := (960, 544)
        )
        picture = RgbPicture(cv2.cvtColor(planes, cv2.COLOR_YUV2RGB_I420))
        frame, (face,) = Frame(0, 0, None, 0, None, size, False, False), models.find(picture).sure
        (analysed,) = Analyser(models, {0: Source("gate", "camera")}, 32).step([(frame, picture)])
        (glance,) = Glances(models.detector, 32).take(analysed, picture)
        preview = RgbPicture(cv2.resize(photos.decode(glance.preview), size, interpolation=cv2.INTER_CUBIC))
        seen, previewed = models.embed([align(each, face.landmarks) for each in (picture, preview)])
        assert seen @ previewed < 0.3 and glance.widths_px == [pytest.approx(face_px, rel=0.15)]
