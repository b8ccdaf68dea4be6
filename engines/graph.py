"""Rewrites a pack's ONNX file into the one form that every back end runs.

That form has float weights, takes uint8 RGB pictures as (batch, height, width, 3), and has a free batch size
wherever that gives the same results as one picture at a time.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from stillyou.arrays import Array
from stillyou.engines.manifest import ModelSpec
from stillyou.engines.onnxruntime_runner import batches_faithfully

INPUT = "pixels"


def plain(path: Path, spec: ModelSpec) -> onnx.ModelProto:
    """The network with its original input and outputs, and its weights as plain floats."""
    model = onnx.load(path)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    nodes = []
    for node in graph.node:
        if node.op_type in ("Cast", "DequantizeLinear", "Reshape") and all(name in weights for name in node.input):
            feeds = {name: numpy_helper.to_array(weights[name]) for name in node.input}
            (value,) = ReferenceEvaluator(node, opsets=opsets).run(None, feeds)
            weights[node.output[0]] = numpy_helper.from_array(np.asarray(value), node.output[0])
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    inputs = [value for value in graph.input if value.name in used and value.name not in weights]
    kept = [tensor for name, tensor in weights.items() if name in used]
    model.graph.CopyFrom(helper.make_graph(nodes, spec.kind, inputs, graph.output, kept))
    return model


def prepare(path: Path, spec: ModelSpec) -> bytes:
    model = plain(path, spec)
    _take_pixels(model.graph, spec)
    single = model.SerializeToString()
    _free_batch(model.graph)
    batched = model.SerializeToString()
    return batched if batches_faithfully(single, batched, spec.size or (96, 128)) else single


def free_size(graph: onnx.GraphProto) -> None:
    """Let a network that declares one size of picture take any."""
    for axis, name in ((2, "height"), (3, "width")):
        graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    for output in graph.output:
        for axis, dimension in enumerate(output.type.tensor_type.shape.dim[:-1]):
            dimension.dim_param = f"{output.name}/{axis}"


def _take_pixels(graph: onnx.GraphProto, spec: ModelSpec) -> None:
    """Move the conversion of the picture into the network, where back ends fuse it."""
    steps: list[tuple[str, Array | None, dict[str, Any]]] = [("Transpose", None, {"perm": [0, 3, 1, 2]})]
    if spec.channels == "bgr" and not _swap_channels_in_weights(graph):
        steps.append(("Gather", np.array([2, 1, 0], np.int64), {"axis": 1}))
    if spec.mean:
        steps.append(("Sub", np.array(spec.mean, np.float32), {}))
    if spec.std != 1:
        steps.append(("Mul", np.array(1 / spec.std, np.float32), {}))
    nodes = [helper.make_node("Cast", [INPUT], [f"{INPUT}/float"], to=TensorProto.FLOAT)]
    for operator, operand, attributes in steps:
        inputs = [nodes[-1].output[0]]
        if operand is not None:
            inputs.append(f"{INPUT}/{operator}/operand")
            graph.initializer.append(numpy_helper.from_array(operand, inputs[-1]))
        nodes.append(helper.make_node(operator, inputs, [f"{INPUT}/{operator}"], **attributes))
    nodes[-1].output[0] = graph.input[0].name
    for node in reversed(nodes):
        graph.node.insert(0, node)

    free_size(graph)
    height, width = spec.size or ("height", "width")
    graph.input[0].CopyFrom(helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [1, height, width, 3]))


def _swap_channels_in_weights(graph: onnx.GraphProto) -> bool:
    """Make a network that starts with a convolution read its channels in reverse, at no cost when it runs."""
    first, *others = (node for node in graph.node if graph.input[0].name in node.input)
    for tensor in graph.initializer:
        if not others and first.op_type == "Conv" and tensor.name == first.input[1] and tensor.dims[1] == 3:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor)[:, ::-1], tensor.name))
            return True
    return False


def _free_batch(graph: onnx.GraphProto) -> None:
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for name in {node.input[1] for node in graph.node if node.op_type == "Reshape"} & weights.keys():
        shape = numpy_helper.to_array(weights[name]).copy()
        if shape.size and shape[0] == 1:
            shape[0] = 0  # Reshape reads 0 as "as in the input"
            weights[name].CopyFrom(numpy_helper.from_array(shape, name))
