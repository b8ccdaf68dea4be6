"""Chooses the back end, and the precision at which it agrees with the reference."""

import hashlib
from enum import StrEnum
from typing import Any

import cv2
import numpy as np

from stillyou.arrays import Pixels, unit
from stillyou.engines.packs import Model
from stillyou.engines.runner import Runner
from stillyou.errors import UsageError
from stillyou.files import write_whole

MIN_COSINE = 0.999
MAX_DETECTOR_ERROR = 1 / 32  # outputs count in strides, so this is a pixel at the coarsest one


class Backend(StrEnum):
    AUTO = "auto"
    TENSORRT = "tensorrt"
    OPENVINO = "openvino"
    ONNXRUNTIME = "onnxruntime"


def require(backend: Backend) -> None:
    if backend == Backend.TENSORRT:
        raise UsageError("--backend tensorrt: this version runs on CPUs only. Use openvino or onnxruntime.")


def open_runner(model: Model, backend: Backend = Backend.AUTO, threads: int = 0) -> Runner[Any]:
    """`threads=0` takes every core."""
    require(backend)
    if backend == Backend.ONNXRUNTIME:
        from stillyou.engines.onnxruntime_runner import OnnxRuntimeRunner

        return OnnxRuntimeRunner(model.prepared(), threads)

    from stillyou.engines.openvino_runner import OpenVinoRunner

    return OpenVinoRunner(model.prepared(), _openvino_precision(model), threads)


def agrees(model: Model, runner: Runner[Any]) -> bool:
    """Whether a runner's outputs are close enough to ONNX Runtime's in fp32."""
    pictures = _probe_pictures(model.spec.size or (128, 160))
    with open_runner(model, Backend.ONNXRUNTIME) as reference:
        pairs = list(zip(runner(pictures), reference(pictures), strict=True))
    if model.spec.kind == "embedding":
        return all((unit(actual) * unit(expected)).sum(-1).min() >= MIN_COSINE for actual, expected in pairs)
    return all(np.quantile(abs(actual - expected), 0.99) <= MAX_DETECTOR_ERROR for actual, expected in pairs)


def _openvino_precision(model: Model) -> str:
    import openvino

    from stillyou.engines.openvino_runner import OpenVinoRunner, has_bf16, processor

    if not has_bf16():
        return "fp32"
    machine = hashlib.sha256(f"{openvino.__version__} {processor()}".encode()).hexdigest()[:12]
    verdict = model.prepared().with_suffix(f".{machine}.precision")
    if not verdict.exists():
        with OpenVinoRunner(model.prepared(), "bf16") as runner:
            write_whole(verdict, b"bf16" if agrees(model, runner) else b"fp32")
    return verdict.read_text()


def _probe_pictures(size: tuple[int, int]) -> list[Pixels]:
    """Shapes and shading at several scales. A package cannot carry anybody's photo."""
    random = np.random.default_rng(0)
    return [
        cv2.resize(random.integers(0, 256, (cells, cells, 3), np.uint8), size[::-1], interpolation=cv2.INTER_CUBIC)
        for cells in (4, 6, 8, 12, 16, 24)
    ]
