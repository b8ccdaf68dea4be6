"""OpenVINO: the default on CPUs."""

from collections.abc import Sequence
from pathlib import Path

import openvino

from stillyou.arrays import Floats, Pixels
from stillyou.engines.runner import MAX_BATCH, HostRunner

# The first time, the binding lets go of the GIL here while it holds a C++ lock: two threads that infer would deadlock.
openvino.Type.u8.to_dtype()


def has_bf16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def processor() -> str:
    return openvino.Core().get_property("CPU", "FULL_DEVICE_NAME").strip()


class OpenVinoRunner(HostRunner):
    backend = "openvino"

    def __init__(self, model: Path, precision: str = "fp32", threads: int = 0) -> None:
        self.precision = precision
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # the other processes move between cores too
        }
        compiled = openvino.Core().compile_model(model, "CPU", settings)
        self.max_batch = MAX_BATCH if compiled.input().partial_shape[0].is_dynamic else 1
        self._request = compiled.create_infer_request()

    def infer(self, pictures: Pixels) -> Sequence[Floats]:
        return self._request.infer([pictures], share_inputs=True, share_outputs=True).to_tuple()

    def close(self) -> None:
        del self._request
