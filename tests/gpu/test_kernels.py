"""Each kernel against its twin on the CPU, and the buffers and streams around them. No TensorRT is needed."""

import cv2
import numpy as np
import pytest
import tiny_networks

from stillyou.arrays import unit
from stillyou.engines.agreement import drawn_faces
from stillyou.engines.onnxruntime_runner import OnnxRuntimeRunner
from stillyou.engines.packs import open_pack
from stillyou.faces import align
from stillyou.faces.detect import Detector
from stillyou.faces.picture import YuvPicture
from stillyou.gallery.calibration import Calibration, Tail
from stillyou.gallery.templates import Templates

pytestmark = pytest.mark.gpu


def yuv(rgb, **colours):
    y, v, u = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    half = (rgb.shape[1] + 1) // 2, (rgb.shape[0] + 1) // 2
    return YuvPicture(y, *(cv2.resize(plane, half, interpolation=cv2.INTER_AREA) for plane in (u, v)), **colours)


def shading(width, height, **colours):
    cells = np.random.default_rng(0).integers(40, 216, (6, 8, 3), np.uint8)
    return yuv(cv2.resize(cells, (width, height), interpolation=cv2.INTER_CUBIC), **colours)


def resident(picture):
    from stillyou.faces.gpu.picture import DevicePicture

    return DevicePicture.upload(picture)


@pytest.mark.parametrize("size", [(64, 48), (65, 47)])
def test_frames_come_back_as_they_went_and_their_memory_is_used_again(size):
    pictures = [shading(*size), shading(*size, bt709=True)]
    pictures[1].y[:] = 7
    there = [resident(picture) for picture in pictures]
    for picture, back in zip(pictures, (each.on_host() for each in there), strict=True):
        assert all(np.array_equal(getattr(back, plane), getattr(picture, plane)) for plane in ("y", "u", "v", "bt709"))
    memory = there.pop().nv12
    assert resident(pictures[0]).nv12 is memory


@pytest.mark.parametrize(
    ("rect", "colours"),
    [
        ((40, 20, 72, 44), {}),
        ((0, 0, 320, 240), {"bt709": True}),
        ((-40, -20, 88, 76), {"full_range": True}),
        ((280, 200, 344, 248), {"bt709": True, "full_range": True}),
        ((100, 100, 116, 112), {}),
    ],
)
def test_letterboxing(rect, colours):
    from numba import cuda

    from stillyou.engines.gpu import memory

    picture, batch = shading(320, 240, **colours), cuda.to_device(np.ones((2, 24, 32, 3), np.uint8))
    resident(picture).letterbox(rect, batch, 1)
    untouched, actual = memory.download(batch).astype(int)
    assert (untouched == 1).all()
    assert np.quantile(abs(actual - picture.rgb(rect, (32, 24))), 0.99) <= 4  # the twin rounds at each halving


def test_a_fine_pattern_does_not_alias():
    stripes = np.tile(np.uint8([[[0] * 3, [255] * 3]]), (64, 32, 1))
    reduced = resident(yuv(stripes, full_range=True)).rgb((0, 0, 63, 63), (9, 9))
    assert abs(reduced.astype(int) - 128).max() <= 16


@pytest.mark.parametrize("kind", ["yunet", "scrfd", "scrfd with five strides", "too many for the device"])
def test_boxes_and_suppression(kind, request, device_runner, tmp_path, monkeypatch):
    from stillyou.faces.gpu import models

    if kind == "yunet":
        model = request.getfixturevalue("pack").detector
        pictures = [np.hstack(drawn_faces((128, 128))[:2]), np.zeros((128, 256, 3), np.uint8)]
    else:
        strides = (8, 16, 32, 64, 128) if "five" in kind else (8, 16, 32)
        model = open_pack(str(tiny_networks.insightface_pack(tmp_path, strides=strides))).detector
        pictures = [shading(256, 128).rgb((0, 0, 256, 128), (256, 128))]
    if "too many" in kind:
        monkeypatch.setattr(models, "MAX_CANDIDATES", 3)
    runner = device_runner(model)
    twin = Detector(runner.host, model.spec)
    actual = models.GpuDetector(runner, model.spec).decode(runner.infer(runner.upload(pictures)), 256)
    assert len(actual[0][0]) >= 2
    for picture, faces in zip(pictures, actual, strict=True):
        expected = twin._suppressed([output[0] for output in runner.host([picture])], 256)
        for ours, theirs in zip(faces, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=0.01)


def test_overlapped_copies_keep_batches_apart(device_runner, tmp_path):
    model = open_pack(str(tiny_networks.insightface_pack(tmp_path))).recogniser
    chips = np.random.default_rng(0).integers(0, 256, (100, 112, 112, 3), np.uint8)
    with device_runner(model) as runner:
        np.testing.assert_allclose(runner(chips)[0], OnnxRuntimeRunner(model.prepared())(chips)[0], atol=1e-3)


def test_searching_a_gallery():
    from stillyou.gallery.gpu_search import GpuRows

    random = np.random.default_rng(0)
    faces, roots = unit(random.normal(size=(310, 16))).astype("f4"), random.normal(0, 0.06, (3, 16, 16)).astype("f4")
    calibration = Calibration("", 0, faces[:3] / 3, roots @ roots.swapaxes(1, 2), (0.02, 0.25), Tail(0, 1, 1))
    ours, twin = (Templates(calibration, faces[:300], *kind) for kind in ([GpuRows], []))
    for face in faces[300:]:
        np.testing.assert_allclose(ours.strengths(face), twin.strengths(face), atol=1e-3)
        np.testing.assert_allclose(ours.aged_strengths(face), twin.aged_strengths(face), atol=1e-3)


def test_a_face_is_found_aligned_and_embedded_as_on_the_cpu(pack, models, device_runner, monkeypatch):
    from numba.cuda.core import config

    from stillyou.faces.gpu.models import GpuModels

    monkeypatch.setattr("stillyou.faces.models.open_runner", device_runner)
    turn = cv2.getRotationMatrix2D((64, 64), 12, 0.9)
    picture = yuv(cv2.warpAffine(drawn_faces((128, 128))[0], turn, (128, 128)), full_range=True)
    with GpuModels(pack) as gpu:
        if not config.ENABLE_CUDASIM:  # it would take a minute there
            gpu.warm_up()
        there = gpu.resident(picture)
        (face, *_), (expected, *_) = (
            each.detector.detect([each.detector.close_up(where, (0, 0, 128, 128), 128)])[0]
            for each, where in ((gpu, there), (models, picture))
        )
        (chip,), (embedding,) = gpu.recognise([(there, face)])
    np.testing.assert_allclose(
        np.r_[face.box, face.landmarks.ravel()], np.r_[expected.box, expected.landmarks.ravel()], atol=1
    )
    assert abs(chip.astype(int) - align.align(picture, face.landmarks)).mean() < 1.5
    assert embedding @ models.recognise([(picture, face)])[1][0] > 0.99
