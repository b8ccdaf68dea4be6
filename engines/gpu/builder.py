"""Builds an engine from an ONNX network, with TensorRT or TensorRT for RTX."""

from functools import cache
from pathlib import Path
from typing import Any

from stillyou.engines.gpu.toolkit import is_rtx
from stillyou.engines.manifest import KINDS, ModelSpec
from stillyou.engines.runner import MAX_BATCH, MAX_SIDE
from stillyou.errors import StillyouError
from stillyou.files import write_whole

MAX_FACES = 32  # the batch of a network that takes chips
Shape = tuple[int, int, int, int]


class EngineError(StillyouError):
    pass


@cache
def logger(trt: Any) -> Any:
    """The process's one logger. TensorRT gives the cause of a failure only here, so it keeps the last errors."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.Severity.ERROR, trt.ILogger.Severity.INTERNAL_ERROR):
                self.errors = [*self.errors[-2:], " ".join(message.split())]

        def failure(self, doing: str) -> EngineError:
            causes, self.errors = self.errors, []
            return EngineError(f"TensorRT could not {doing}: {' '.join(causes) or 'it gave no reason'}")

    return Logger()


def profile(spec: ModelSpec, *, batches: bool) -> tuple[Shape, Shape, Shape]:
    """The smallest input, the one to tune for, and the largest."""
    most = 1 if not batches else MAX_BATCH if spec.kind in KINDS["detector"] else MAX_FACES
    sizes = [spec.size] * 3 if spec.size else [(32, 32), (544, 960), (MAX_SIDE, MAX_SIDE)]
    return (1, *sizes[0], 3), (max(most // 4, 1), *sizes[1], 3), (most, *sizes[2], 3)


def build(trt: Any, onnx: bytes, spec: ModelSpec, timings: Path, *, turing: bool = False) -> bytes:
    """`timings` holds what earlier builds measured on this GPU, and gains what this one does."""
    log = logger(trt)
    builder = trt.Builder(log)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, log)
    if not parser.parse(onnx):
        raise EngineError(f"TensorRT could not read {spec.file}: {parser.get_error(0).desc()}")

    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # what is kept in FP32 is kept so for its precision
    if is_rtx(trt):
        config.set_flag(trt.BuilderFlag.REQUIRE_USER_ALLOCATION)  # else it may allocate while a graph is recorded
        if turing:  # its portable engines start with the next generation
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.SM75, 0)
    pixels, shapes = network.get_input(0), builder.create_optimization_profile()
    shapes.set_shape(pixels.name, *profile(spec, batches=pixels.shape[0] < 0))
    config.add_optimization_profile(shapes)
    timing_cache = config.create_timing_cache(timings.read_bytes() if timings.exists() else b"")
    if timing_cache is None or not config.set_timing_cache(timing_cache, False):  # damaged
        timing_cache = config.create_timing_cache(b"")
        config.set_timing_cache(timing_cache, False)

    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise log.failure(f"build {spec.file}")
    write_whole(timings, bytes(timing_cache.serialize()))
    return bytes(engine)
