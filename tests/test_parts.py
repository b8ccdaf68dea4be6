"""Properties of the small parts."""

import os

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillyou.arrays import unit
from stillyou.faces import boxes
from stillyou.faces.detect import Face
from stillyou.faces.picture import RgbPicture, YuvPicture
from stillyou.gallery.fusion import BEST_VIEWS
from stillyou.gallery.strangers import looks_of
from stillyou.stream.analyse import joined
from stillyou.stream.inbox import MAX_WAITING, Inbox
from stillyou.stream.messages import Frame, Source, Stopped
from stillyou.stream.motion import MotionGate
from stillyou.stream.ring import FEW_SLOTS, Ring
from stillyou.stream.tracker import Tracker
from stillyou.tools.benchmarks.footage import backdrop

rects = st.builds(lambda x, y, w, h: (x, y, x + w, y + h), *[st.integers(-50, 300)] * 2, *[st.integers(8, 200)] * 2)


def frame(source=0, time_s=0.0, regions=None, size=(2, 2), slot=None):
    return Frame(source, time_s, None, 0, regions, size, False, False, slot)


@given(rects)
def test_any_part_of_a_yuv_picture_is_that_part_in_rgb(rect):
    rgb = cv2.GaussianBlur(backdrop((320, 240)), (0, 0), 3)
    planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
    yuv = YuvPicture(planes[:240], *planes[240:].reshape(2, 120, 160))
    assert abs(yuv.rgb(rect, (64, 48)).astype(int) - RgbPicture(rgb).rgb(rect, (64, 48))).mean() < 2


@given(st.lists(rects, min_size=1, max_size=8))
def test_joined_regions_cover_all_and_do_not_overlap(given_rects):
    apart = joined(given_rects)
    assert (boxes.intersections(given_rects, apart).max(1) == boxes.areas(given_rects)).all()
    assert np.count_nonzero(boxes.intersections(apart, apart)) == len(apart)


@given(st.integers(1, 99), st.integers(1, 99))
def test_the_ring_keeps_frames_apart_until_they_are_freed(width, height):
    ring, random = Ring.create(2), np.random.default_rng(0)
    shapes = [(height, width), *[((height + 1) // 2, (width + 1) // 2)] * 2]
    pictures = [YuvPicture(*(random.integers(0, 256, s, np.uint8) for s in shapes)) for _ in range(FEW_SLOTS)]
    frames = [frame(size=(width, height), slot=ring.put(1, picture)) for picture in pictures]
    assert ring.put(1, pictures[0]) is None and ring.put(0, pictures[0]) is not None
    for held, picture in zip(frames, pictures, strict=True):
        assert all(np.array_equal(getattr(ring.picture(held), plane), getattr(picture, plane)) for plane in "yuv")
    ring.free(frames[0])
    assert ring.put(1, pictures[0]) is not None
    os.close(ring.fd)


@given(st.lists(st.tuples(st.integers(0, 1), st.booleans()), max_size=20))
def test_a_file_loses_nothing_and_a_camera_its_oldest_frames(arrivals):
    inbox = Inbox({0: Source("file", "video"), 1: Source("camera", "camera")})
    sent = [
        frame(source, n, [(n, 0, n + 1, 1)]) if is_frame else Stopped(source)
        for n, (source, is_frame) in enumerate(arrivals)
    ]
    inbox.messages = list(sent)
    dropped, taken = inbox.drop_stale(), []
    while inbox.messages:
        notices, frames = inbox.take()
        assert len({f.source for f in frames}) == len(frames)
        taken += notices + frames
    assert dropped == [m for m in sent if isinstance(m, Frame) and m.source == 1][:-MAX_WAITING]
    for source in (0, 1):
        assert [m for m in taken if m.source == source] == [m for m in sent if m.source == source and m not in dropped]
    assert sum(len(m.regions) for m in taken if isinstance(m, Frame)) == sum(is_frame for _, is_frame in arrivals)


def test_noise_is_no_motion_and_a_small_thing_is():
    gate, random = MotionGate(), np.random.default_rng(0)
    scenes = [(120 + random.normal(0, 6, (1080, 1920))).astype(np.uint8) for _ in range(3)]
    scenes[2][500:532, 900:932] = 150
    first, quiet, (moved,) = (gate.look(scene, index / 8) for index, scene in enumerate(scenes))
    assert (first, quiet) == (None, [])
    assert boxes.intersections(moved, (900, 500, 932, 532)) == 32 * 32 and boxes.areas(moved) < 100 * 100


@given(st.floats(-400, 400), st.floats(-200, 200), st.sets(st.integers(2, 14), max_size=3))
def test_a_walker_keeps_one_track_through_missed_frames(across, down, missed):
    tracker, numbers = Tracker(0.7), set()
    for step in range(16):
        box = np.array([0, 0, 50, 64]) + np.tile([across, down], 2) * step / 8
        found, _ = tracker.update([] if step in missed else [Face(box, np.zeros((5, 2)), 0.9)], step / 8, [tuple(box)])
        numbers |= found.keys()
    assert numbers == {0}
    assert tracker.update([], 9, [(5000, 5000, 5001, 5001)]) == ({}, [])
    assert tracker.update([], 9, [tuple(box)]) == ({}, [0])


@pytest.mark.parametrize("seed", range(5))
def test_a_long_track_gets_hardly_more_chances_than_a_short_one(seed):
    random = np.random.default_rng(seed)
    views = [(unit(random.normal(size=16)), random.uniform(0.3, 0.6)) for _ in range(5000)]
    assert len(looks_of(views)) <= 3 * BEST_VIEWS
