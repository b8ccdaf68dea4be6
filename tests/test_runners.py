"""The runner contract, over every back end."""

import numpy as np
import pytest
import tiny_networks

from stillyou.engines.agreement import disagreement
from stillyou.engines.backends import open_runner
from stillyou.engines.packs import open_pack

pytestmark = pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])


@pytest.fixture(params=["opencv", "insightface"])
def any_pack(request, tmp_path):
    if request.param == "opencv":
        return request.getfixturevalue("pack")
    return open_pack(str(tiny_networks.insightface_pack(tmp_path)))


@pytest.fixture(params=["detector", "recogniser"])
def model(request, any_pack):
    return getattr(any_pack, request.param)


def pictures(model, count):
    return np.random.default_rng(0).integers(0, 256, (count, *(model.spec.size or (96, 128)), 3), np.uint8)


def test_a_batch_equals_one_by_one(model, backend):
    batch = pictures(model, 11)  # more than a runner takes at once
    with open_runner(model, backend) as run:
        together, singly = run(batch), [run(picture[None]) for picture in batch]
        tolerance = 1e-3 if run.precision == "fp32" else 0.1
    for index, output in enumerate(together):
        np.testing.assert_allclose(output, np.concatenate([outputs[index] for outputs in singly]), atol=tolerance)


def test_outputs_agree_with_the_reference(model, backend):
    with open_runner(model, backend) as run:
        assert disagreement(model, run) is None


def test_the_buffer_is_reused_and_results_are_the_callers(model, backend):
    first, second = pictures(model, 2)[:, None]
    with open_runner(model, backend) as run:
        kept = run(first)[0]
        copy = kept.copy()
        run(second)
        assert np.shares_memory(run.upload(first), run.buffer(first.shape))
    np.testing.assert_array_equal(kept, copy)


def test_the_opencv_models_take_batches_and_an_interleaving_detector_does_not(pack, tmp_path, backend):
    scrfd = open_pack(str(tiny_networks.insightface_pack(tmp_path))).detector
    assert [open_runner(model, backend).max_batch > 1 for model in (pack.detector, pack.recogniser, scrfd)] == [
        True,
        True,
        False,
    ]
