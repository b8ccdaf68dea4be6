"""TensorRT: the default on NVIDIA GPUs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numba import cuda

from stillyou.engines.gpu import memory, toolkit
from stillyou.engines.gpu.builder import logger
from stillyou.engines.gpu.device_runner import DeviceRunner
from stillyou.engines.gpu.graphs import Graph
from stillyou.engines.gpu.memory import DeviceArray
from stillyou.engines.packs import Model
from stillyou.files import write_whole

MAX_PLANS = 32


@dataclass
class _Plan:
    """All that one shape of input needs. A graph records its context's state, so each has a context of its own."""

    context: Any
    outputs: list[DeviceArray]
    graph: Graph
    first: dict[int, list[DeviceArray]] = field(default_factory=dict)  # the outputs of the first n pictures


class TensorRtRunner(DeviceRunner):
    backend = "tensorrt"

    def __init__(self, model: Model, engine: bytes, precision: str, kernels: Path | None = None) -> None:
        """In `kernels`, TensorRT for RTX keeps what it compiles for each shape."""
        self.precision = precision
        self._stream = int(memory.compute())  # first: it makes the CUDA context that TensorRT then uses
        self._trt = trt = toolkit.tensorrt()
        self._log = logger(trt)
        self._runtime = trt.Runtime(self._log)
        self._engine = self._runtime.deserialize_cuda_engine(engine)
        if self._engine is None:
            raise self._log.failure("load an engine")
        graph = onnx.load(model.prepared()).graph  # an engine may list its outputs in another order
        self._input_name, self._output_names = graph.input[0].name, [output.name for output in graph.output]
        super().__init__(tuple(self._engine.get_tensor_profile_shape(self._input_name, 0)[2]))
        # Contexts take turns on one stream, so they share the memory for their intermediate results.
        self._workspace = cuda.device_array(max(self._engine.device_memory_size_v2, 1), np.uint8)
        self._config = self._engine.create_runtime_config()
        self._config.set_execution_context_allocation_strategy(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        self._kernels_file = kernels if toolkit.is_rtx(trt) else None
        if toolkit.is_rtx(trt):  # else it starts with general kernels, and a graph would keep those
            self._config.dynamic_shapes_kernel_specialization_strategy = (
                trt.DynamicShapesKernelSpecializationStrategy.EAGER
            )
            self._kernels = self._config.create_runtime_cache()
            if kernels and kernels.exists():
                self._kernels.deserialize(kernels.read_bytes())
            self._config.set_runtime_cache(self._kernels)
        self._plans: dict[tuple[int, ...], _Plan] = {}  # the one last used comes last

    def infer(self, pictures: DeviceArray) -> Sequence[DeviceArray]:
        """`pictures` is this runner's `buffer`. A batch is filled up to a power of two, to keep the graphs few."""
        count = pictures.shape[0]
        shape = (min(1 << (count - 1).bit_length(), self.max_batch), *pictures.shape[1:])
        plan = self._plans[shape] = self._plans.pop(shape) if shape in self._plans else self._plan(shape)
        if not plan.graph.launch():
            raise self._log.failure("run an engine")
        if count not in plan.first:
            plan.first[count] = [output[:count] for output in plan.outputs]
        return plan.first[count]

    def close(self) -> None:
        super().close()
        while self._plans:
            self._plans.popitem()[1].graph.close()

    def _plan(self, shape: tuple[int, ...]) -> _Plan:
        if len(self._plans) == MAX_PLANS:
            memory.compute().synchronize()
            self._plans.pop(next(iter(self._plans))).graph.close()
        context = self._engine.create_execution_context(self._config)
        if context is None or not context.set_input_shape(self._input_name, shape):
            raise self._log.failure(f"prepare for pictures of shape {shape}")
        context.set_device_memory(memory.address(self._workspace), self._workspace.size)
        context.set_tensor_address(self._input_name, memory.address(self._input))
        outputs = []
        for name in self._output_names:
            *rows, columns = context.get_tensor_shape(name)
            outputs.append(cuda.device_array((shape[0], math.prod(rows) // shape[0], columns), np.float32))
            context.set_tensor_address(name, memory.address(outputs[-1]))
        enqueue = partial(context.execute_async_v3, self._stream)
        if not enqueue():  # the first run at a shape does work that cannot be recorded
            raise self._log.failure("run an engine")
        memory.compute().synchronize()
        if self._kernels_file:
            write_whole(self._kernels_file, bytes(self._kernels.serialize()))
        return _Plan(context, outputs, Graph(enqueue, self._stream))
