"""Opens a model on a back end, at the lowest precision at which it agrees with the reference."""

import hashlib
from enum import StrEnum
from pathlib import Path
from typing import Any

from stillyou.engines.packs import Model
from stillyou.engines.runner import Runner
from stillyou.files import sha256, write_whole


class Backend(StrEnum):
    AUTO = "auto"  # for the commands to settle; by itself it means OpenVINO
    TENSORRT = "tensorrt"
    OPENVINO = "openvino"
    ONNXRUNTIME = "onnxruntime"


def open_runner(model: Model, backend: Backend = Backend.AUTO, threads: int = 0) -> Runner[Any]:
    """`threads=0` takes every core."""
    if backend == Backend.TENSORRT:
        from stillyou.engines.gpu import cache
        from stillyou.engines.gpu.tensorrt_runner import TensorRtRunner

        engine = cache.of_this_gpu().get(model)
        return TensorRtRunner(model, engine.path.read_bytes(), engine.precision, engine.path.with_suffix(".kernels"))

    if backend == Backend.ONNXRUNTIME:
        from stillyou.engines.onnxruntime_runner import OnnxRuntimeRunner

        return OnnxRuntimeRunner(model.prepared(), threads)

    from stillyou.engines.openvino_runner import OpenVinoRunner, has_bf16

    for precision, path in [("int8", model.quantised), *[("bf16", model.prepared())] * has_bf16()]:
        if path.exists() and _right_on_openvino(model, path, precision):
            return OpenVinoRunner(path, precision, threads)
    return OpenVinoRunner(model.prepared(), "fp32", threads)


def _right_on_openvino(model: Model, path: Path, precision: str) -> bool:
    """Checked once for each processor: without VNNI, for one, sums of INT8 products saturate."""
    import openvino

    from stillyou.engines.openvino_runner import OpenVinoRunner, processor

    facts = f"{openvino.__version__} {processor()} {sha256(path) if precision == 'int8' else ''}"
    verdict = path.with_suffix(f".{hashlib.sha256(facts.encode()).hexdigest()[:12]}.{precision}")
    if not verdict.exists():
        from stillyou.engines.agreement import disagreement

        with OpenVinoRunner(path, precision) as runner:
            write_whole(verdict, (disagreement(model, runner) or "").encode())
    return not verdict.read_text()
