"""Rewrites a prepared network in FP16 or INT8. In a strongly typed build, the file sets each layer's type."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from stillyou.arrays import Pixels
from stillyou.engines.graph import INPUT

PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# Sums of squares overflow FP16. The last six are the steps into which exporters break a normalisation.
NORMALISING = {
    *("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization", "LpNormalization"),
    *("RMSNormalization", "Softmax"),
    *("Pow", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare", "Sqrt"),
}


def folded(path: Path) -> onnx.ModelProto:
    """With constants worked out, and batch normalisation merged into the convolution before it."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # standard ONNX still
        options.optimized_model_filepath = f"{folder}/folded.onnx"
        options.log_severity_level = 4
        onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        model = onnx.load(options.optimized_model_filepath)
    (standard,) = (opset.version for opset in model.opset_import if not opset.domain)
    del model.opset_import[:]
    model.opset_import.append(helper.make_opsetid("", standard))
    return model


def fp16(path: Path) -> bytes:
    """Products run in FP16 and normalisation in FP32. Any other node takes FP16 only if that is all it is given."""
    model = onnx.shape_inference.infer_shapes(folded(path))
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT}
    floats = {
        v.name
        for v in (*graph.input, *graph.value_info, *graph.output)
        if v.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    nodes: list[onnx.NodeProto] = []
    halves: set[str] = set()  # tensors that are computed in FP16, under the name `half(name)`
    made = set()

    def half(name: str) -> str:
        return f"{name}/fp16"

    def provide(name: str, *, as_half: bool) -> str:
        wanted = half(name) if as_half else name
        if as_half != (name in halves) and wanted not in made:
            made.add(wanted)
            if name in weights:
                values = numpy_helper.to_array(weights[name]).clip(-65504, 65504).astype(np.float16)
                graph.initializer.append(numpy_helper.from_array(values, wanted))
            else:
                source, to = (name, TensorProto.FLOAT16) if as_half else (half(name), TensorProto.FLOAT)
                nodes.append(helper.make_node("Cast", [source], [wanted], to=to))
        return wanted

    for node in graph.node:
        data = node.input[:1] if node.op_type == "Resize" else node.input  # its scales are always FP32
        computed = [name for name in data if name in floats]
        follows = bool(computed) and halves.issuperset(computed) and node.op_type not in {*NORMALISING, "Cast"}
        as_half = node.op_type in PRODUCTS or follows
        for index, name in enumerate(data):
            if name in floats or name in weights:
                node.input[index] = provide(name, as_half=as_half)
        for index, name in enumerate(node.output):
            if as_half and name in floats:
                halves.add(name)
                node.output[index] = half(name)
        nodes.append(node)
    for output in graph.output:
        provide(output.name, as_half=False)

    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    return model.SerializeToString()


def int8(path: Path, pictures: Sequence[Pixels]) -> bytes:
    """Symmetric Q/DQ pairs before each product, with ranges from the pictures. Depthwise convolutions gain little
    from INT8 and lose much, so they stay as they are, like the first convolution."""
    from onnxruntime import quantization

    model = folded(path)
    if model.opset_import[0].version < 13:  # scales per channel came with it
        model = onnx.version_converter.convert_version(model, 13)
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}/{number}"
    _, *products = (node for node in model.graph.node if node.op_type in PRODUCTS)
    dense = [node.name for node in products if not any(a.name == "group" and a.i > 1 for a in node.attribute)]
    feeds = ({INPUT: picture[None]} for picture in pictures)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Pixels] | None:
            return next(feeds, None)

    options = {
        "ActivationSymmetric": True,
        "CalibMovingAverage": True,  # the usual largest value, not the one outlier
        "QuantizeBias": False,
        "OpTypesToExcludeOutputQuantization": list(PRODUCTS),
    }
    with tempfile.TemporaryDirectory() as folder:
        logging.disable(logging.WARNING)  # it advises the folding that has been done
        try:
            quantization.quantize_static(
                model,
                f"{folder}/int8.onnx",
                Reader(),
                op_types_to_quantize=list(PRODUCTS),
                nodes_to_quantize=dense,
                per_channel=True,
                extra_options=options,
            )
        finally:
            logging.disable(logging.NOTSET)
        return Path(folder, "int8.onnx").read_bytes()
