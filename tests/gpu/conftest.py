"""These tests run on a GPU. Without one, `test_simulator.py` runs those that need no more in numba's simulator."""

import os

import pytest

from stillyou.engines.gpu import toolkit

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def has(part):
    try:
        part()
    except toolkit.Broken as problem:
        pytest.fail(str(problem))
    except toolkit.Missing as problem:
        pytest.skip(str(problem))


@pytest.fixture(autouse=True)
def _a_gpu_or_the_simulator():
    has(toolkit.numba_cuda)
    if not SIMULATED:
        has(toolkit.gpu)


@pytest.fixture
def tensorrt():
    has(toolkit.tensorrt)


@pytest.fixture
def nvdec():
    has(toolkit.nvdec)


@pytest.fixture
def device_runner():
    """Opens a model with real device buffers and streams, and ONNX Runtime in TensorRT's place."""
    from numba import cuda

    from stillyou.engines.gpu import builder, memory
    from stillyou.engines.gpu.device_runner import DeviceRunner
    from stillyou.engines.onnxruntime_runner import OnnxRuntimeRunner

    class RoundTrip(DeviceRunner):
        backend, precision = "onnxruntime", "fp32"

        def __init__(self, model, *_):
            self.host = OnnxRuntimeRunner(model.prepared())
            super().__init__(builder.profile(model.spec, batches=self.host.max_batch > 1)[2])

        def infer(self, pictures):
            return [cuda.to_device(output, memory.compute()) for output in self.host(memory.download(pictures))]

    return RoundTrip
