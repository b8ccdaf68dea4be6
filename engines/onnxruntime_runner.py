"""ONNX Runtime in fp32: the reference that the other back ends are checked against."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from stillyou.arrays import Floats, Pixels
from stillyou.engines.runner import MAX_BATCH, HostRunner


class OnnxRuntimeRunner(HostRunner):
    backend = "onnxruntime"

    def __init__(self, model: Path | bytes, threads: int = 0, precision: str = "fp32") -> None:
        self.precision = precision  # of the file
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # errors arrive as exceptions
        options.enable_mem_pattern = False  # a plan per input shape would pile up
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the decoder needs those cycles
        if precision == "int8":  # the arithmetic that the file describes, not this processor's shortcut to it
            options.add_session_config_entry("session.disable_quant_qdq", "1")
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        (pixels,) = self._session.get_inputs()
        self._input = pixels.name
        self.max_batch = 1 if pixels.shape[0] == 1 else MAX_BATCH

    def infer(self, pictures: Pixels) -> Sequence[Floats]:
        return self._session.run(None, {self._input: pictures})

    def close(self) -> None:
        del self._session


def batches_faithfully(single: bytes, batched: bytes, size: tuple[int, int]) -> bool:
    """Whether a network patched to take batches still gives each picture its own result.

    Some exports, insightface's SCRFD among them, interleave the pictures of a batch in their outputs.
    """
    pictures = np.random.default_rng(0).integers(0, 256, (3, *size, 3), np.uint8)
    expected = OnnxRuntimeRunner(single)(pictures)
    try:
        actual = OnnxRuntimeRunner(batched)(pictures)
    except (Fail, InvalidArgument, RuntimeException, ValueError):
        return False
    return all(a.shape == e.shape and np.allclose(a, e, 1e-3, 1e-4) for a, e in zip(actual, expected, strict=True))
