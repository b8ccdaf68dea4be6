"""Decoding, alignment and embedding against the insightface package."""

import importlib.util

import cv2
import numpy as np
import pytest
import tiny_networks
from conftest import need

from stillyou.arrays import unit
from stillyou.engines.packs import open_pack
from stillyou.faces import align
from stillyou.faces.detect import Window
from stillyou.faces.models import FaceModels
from stillyou.faces.picture import RgbPicture


@pytest.fixture(scope="module")
def insightface():
    need(importlib.util.find_spec("insightface"), "the insightface package")
    return importlib.import_module("insightface")


def smooth_picture(width, height):
    cells = np.random.default_rng(0).integers(0, 256, (height // 20, width // 20, 3), np.uint8)
    return cv2.resize(cells, (width, height), interpolation=cv2.INTER_CUBIC)


def peer(insightface, path):
    return insightface.model_zoo.get_model(str(path), providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
@pytest.mark.parametrize(
    "layout", [{}, {"batched": True}, {"strides": (8, 16, 32, 64, 128)}, {"size": (256, 384)}], ids=str
)
def test_detections_are_insightfaces(insightface, tmp_path, backend, layout):
    folder = tiny_networks.insightface_pack(tmp_path, **layout)
    pixels = smooth_picture(384, 256)
    theirs = peer(insightface, folder / "det_10g.onnx")
    theirs.prepare(-1, input_size=(384, 256), det_thresh=0.5)
    boxes, landmarks = theirs.detect(np.ascontiguousarray(pixels[..., ::-1]))

    with FaceModels(open_pack(str(folder)), backend) as models:
        (faces,) = models.detector.detect([Window(RgbPicture(pixels), (0, 0, 384, 256), (384, 256))])
    faces = [face for face in faces if face.score >= 0.5]

    # insightface counts a box's last row and column into its area, which tips a few overlaps the other way.
    distances = abs(boxes[:, None, :4] - np.array([face.box for face in faces])).max(-1)
    same = np.argwhere(distances < 0.5)
    assert len(boxes) >= 10
    assert len(same) >= 0.85 * max(len(boxes), len(faces))
    for row, column in same:
        np.testing.assert_allclose(faces[column].landmarks, landmarks[row], atol=0.5)
        assert faces[column].score == pytest.approx(boxes[row, 4], abs=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_alignment_is_insightfaces(insightface, seed):
    random = np.random.default_rng(seed)
    move = cv2.getRotationMatrix2D((56, 56), random.uniform(-40, 40), random.uniform(0.4, 1.9))
    landmarks = align.TEMPLATE @ move[:, :2].T + move[:, 2] + random.normal(0, 2, (5, 2)) + random.uniform(60, 120, 2)
    pixels = smooth_picture(400, 400)
    theirs = insightface.utils.face_align
    np.testing.assert_allclose(align.similarity(landmarks), theirs.estimate_norm(landmarks), atol=1e-3)
    difference = align.align(RgbPicture(pixels), landmarks).astype(int) - theirs.norm_crop(pixels, landmarks)
    assert abs(difference).max() <= 2


@pytest.mark.parametrize("normalises_itself", [False, True])
def test_embeddings_are_insightfaces(insightface, tmp_path, normalises_itself):
    folder = tiny_networks.insightface_pack(tmp_path, normalises_itself)
    chip = smooth_picture(112, 112)
    theirs = unit(peer(insightface, folder / "w600k_r50.onnx").get_feat(np.ascontiguousarray(chip[..., ::-1])))
    with FaceModels(open_pack(str(folder))) as models:
        assert (models.embed([chip]) @ theirs.T).item() > 0.999
