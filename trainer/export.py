"""Writes a trained network as ONNX, and checks that the pipeline gets PyTorch's answers from it."""

import logging
import warnings
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from stillyou.engines.agreement import trial_pictures
from stillyou.engines.manifest import ModelSpec
from stillyou.engines.onnxruntime_runner import OnnxRuntimeRunner
from stillyou.engines.packs import Model
from stillyou.errors import StillyouError, UsageError
from stillyou.files import sha256
from stillyou.trainer.cards import licence
from stillyou.trainer.recipe import infer
from stillyou.trainer.run import RECIPES, Checkpoint, Run
from stillyou.trainer.unfolding import PAST, STORED

OPSET = 18
MAX_WEIGHTS = 500_000_000  # in FP32, they must fit protobuf's 2 GB
MAX_ERROR = 0.01  # as a share of an output's size; storing weights in FP16 accounts for a tenth of it


def export(run: Run, state: Checkpoint, folder: Path) -> Model:
    network = run.finished(state)
    if (count := sum(weights.numel() for weights in network.parameters())) > MAX_WEIGHTS:
        raise UsageError(
            f"{run.folder}: {count // 10**6} million weights are too many for an ONNX file. Measure it with "
            '`stillyou evaluate age --run`, or make it the "teacher" of a smaller model.'
        )
    path, facts = folder / f"{run.config.model}.onnx", RECIPES[run.config.model].spec
    graph = _compact(_traced(network, facts.get("size")))
    helper.set_model_props(graph, {PAST: msgspec.json.encode(state.past).decode()})
    onnx.save(graph, path)
    model = Model(path, ModelSpec(path.name, sha256(path), mean=127.5, std=127.5, licence=licence(state), **facts))
    if not (error := _error(model, network)) <= MAX_ERROR:
        raise StillyouError(f"{run.folder}: the exported network is {error:.1%} away from PyTorch's answers.")
    return model


def _traced(network: nn.Module, size: tuple[int, int] | None) -> onnx.ModelProto:
    axes = {0: torch.export.Dim("batch")}
    if size is None:
        axes |= {2: 32 * torch.export.Dim("rows", min=2), 3: 32 * torch.export.Dim("columns", min=2)}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # about the exporter's own insides
        program = torch.onnx.export(
            network,
            (torch.zeros(2, 3, *(size or (128, 160))),),
            input_names=["input"],
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            verbose=False,
        )
    assert program
    return program.model_proto


def _compact(model: onnx.ModelProto) -> onnx.ModelProto:
    """With its weights stored in FP16, and without the exporter's notes, which hold this machine's paths."""
    graph = model.graph
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    del graph.value_info[:]
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and len(tensor.dims) > 1:
            name = tensor.name
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), name + STORED))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))
    return model


@torch.no_grad()
def _error(model: Model, network: nn.Module) -> float:
    """At a batch size and a picture size other than those traced."""
    pictures = np.array(trial_pictures(model.spec, (192, 96)))
    answers = infer(network, pictures)
    expected = [answer.numpy() for answer in (answers if isinstance(answers, list) else [answers])]
    with OnnxRuntimeRunner(model.prepared()) as runner:
        pairs = zip(runner(pictures), expected, strict=True)
    return float(np.max([np.linalg.norm(a.ravel() - b.ravel()) / (np.linalg.norm(b) + 1) for a, b in pairs]))
