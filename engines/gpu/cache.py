"""The engine cache. An engine gets into it only by agreeing with the reference, on the GPU that it is for."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from stillyou.engines.gpu import builder, toolkit
from stillyou.engines.gpu.builder import EngineError
from stillyou.engines.packs import GRAPH_VERSION, Model
from stillyou.files import cache_folder, sha256, write_whole

RECIPE = 1  # raise it when `builder` or `precision` would make something else
NO_GPU = "portable"


@dataclass(frozen=True)
class Engine:
    path: Path
    precision: str


class EngineCache:
    def __init__(
        self, trt: Any, gpu: str, objection: Callable[[Model, bytes, str], str | None], *, turing: bool = False
    ) -> None:
        """`objection` says what is wrong with a model's engine of some precision, if anything is."""
        self._trt, self._gpu, self._objection = trt, gpu, objection
        self._turing = turing

    def get(self, model: Model, tell: Callable[[str], None] = lambda _: None) -> Engine:
        """The engine of the lowest precision that is right, built if need be."""
        for precision in self._precisions(model):
            path = self.path(model, precision)
            refusal = path.with_suffix(".refused")
            with FileLock(path.with_suffix(".lock")):  # a second process waits, and then finds the engine
                if not _intact(path) and not refusal.exists():
                    tell(f"Building {model.spec.file} in {precision}. This is done once, and can take minutes.")
                    content, objection = self._attempt(model, precision)
                    if objection:
                        tell(f"Not used: {objection}.")
                        write_whole(refusal, objection.encode())
                    else:
                        write_whole(path, content)
                        write_whole(path.with_suffix(".sha256"), sha256(path).encode())
                if not refusal.exists():
                    return Engine(path, precision)
        raise EngineError(
            f"{model.spec.file}: even its fp32 engine is wrong ({refusal.read_text()}). Use --backend openvino."
        )

    def forget_refusals(self, model: Model) -> None:
        for precision in self._precisions(model):
            self.path(model, precision).with_suffix(".refused").unlink(missing_ok=True)

    def path(self, model: Model, precision: str, gpu: str | None = None) -> Path:
        source = sha256(model.quantised)[:12] if precision == "int8" else GRAPH_VERSION
        return self._folder(gpu or self._gpu) / f"{model.key}-{source}-{RECIPE}-{precision}.engine"

    def _folder(self, gpu: str) -> Path:
        name = hashlib.sha256(gpu.encode()).hexdigest()[:12]
        return cache_folder() / "engines" / f"{self._trt.__name__}-{self._trt.__version__}-{name}"

    def _precisions(self, model: Model) -> Iterator[str]:
        yield from ["int8"] * model.quantised.exists()
        yield from ("fp16", "fp32")

    def _attempt(self, model: Model, precision: str) -> tuple[bytes, str | None]:
        try:
            content = self._build(model, precision)
            return content, self._objection(model, content, precision)
        except Exception as error:  # TensorRT, CUDA and numba each fail in their own way
            if precision != "fp32":
                return b"", str(error)
            self.forget_refusals(model)  # all failed alike, so the cause may pass: a full GPU, say
            raise EngineError(f"no engine could be made of {model.spec.file} ({error}).") from error

    def _build(self, model: Model, precision: str) -> bytes:
        if not self._turing and _intact(portable := self.path(model, precision, NO_GPU)):
            return portable.read_bytes()
        from stillyou.engines.precision import fp16

        source = model.quantised if precision == "int8" else model.prepared()
        onnx = fp16(source) if precision == "fp16" else source.read_bytes()
        return builder.build(
            self._trt, onnx, model.spec, self._folder(self._gpu) / "timings.cache", turing=self._turing
        )


def of_this_gpu() -> EngineCache:
    from stillyou.engines.agreement import disagreement
    from stillyou.engines.gpu.tensorrt_runner import TensorRtRunner

    def objection(model: Model, content: bytes, precision: str) -> str | None:
        with TensorRtRunner(model, content, precision) as runner:
            return disagreement(model, runner)

    gpu = toolkit.gpu()
    return EngineCache(
        toolkit.tensorrt(), f"{gpu.name} {gpu.capability} {gpu.cuda}", objection, turing=gpu.capability == (7, 5)
    )


def without_a_gpu() -> EngineCache:
    """For TensorRT for RTX. Nothing runs these engines before `of_this_gpu` has checked them."""
    return EngineCache(toolkit.tensorrt(), NO_GPU, lambda *_: None)


def _intact(path: Path) -> bool:
    digest = path.with_suffix(".sha256")
    return path.exists() and digest.exists() and digest.read_text() == sha256(path)
