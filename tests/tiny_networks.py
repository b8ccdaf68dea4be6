"""Small networks with random weights, and the inputs and outputs of insightface's SCRFD and ArcFace."""

import shutil

import msgspec
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from stillyou.engines.manifest import Manifest, ModelSpec
from stillyou.files import sha256


class Builder:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights = [], []

    def node(self, operator, *inputs, **attributes):
        name = f"{operator}_{len(self.nodes)}"
        names = []
        for index, value in enumerate(inputs):
            if not isinstance(value, str):
                self.weights.append(numpy_helper.from_array(np.asarray(value), f"{name}.{index}"))
            names.append(value if isinstance(value, str) else self.weights[-1].name)
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def normal(self, *shape, mean=0.0, spread=1.0):
        return self.random.normal(mean, spread, shape).astype(np.float32)

    def save(self, path, input_shape, outputs, opset=11):
        def value(name, shape):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        graph = helper.make_graph(
            self.nodes, path.stem, [value("input.1", input_shape)], [value(*o) for o in outputs], self.weights
        )
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), path)


def scrfd(path, strides=(8, 16, 32), batched=False, size=("?", "?")):
    """The usual export has no batch axis in its outputs, and would interleave the pictures of a batch."""
    net = Builder(1)
    anchors = 2 if len(strides) == 3 else 1
    outputs = []
    for width, mean, spread in ((1, -3.0, 2.0), (4, 2.0, 0.2), (10, 0.0, 0.6)):
        for stride in strides:
            cells = net.node("AveragePool", "input.1", kernel_shape=[stride] * 2, strides=[stride] * 2)
            weights, bias = (
                net.normal(anchors * width, 3, 3, 3, spread=spread / 2),
                net.normal(anchors * width, mean=mean, spread=0.1),
            )
            head = net.node(
                "Transpose",
                net.node("Conv", cells, weights, bias, pads=[1] * 4),
                perm=[0, 2, 3, 1] if batched else [2, 3, 0, 1],
            )
            rows = net.node("Reshape", head, np.array([1, -1, width] if batched else [-1, width]))
            outputs.append((net.node("Sigmoid", rows) if width == 1 else rows, [1] * batched + [None, width]))
    net.save(path, [1, 3, *size], outputs)


def arcface(path, normalises_itself=False, seed=2):
    net = Builder(seed)
    pixels = "input.1"
    if normalises_itself:
        pixels = net.node("Mul", net.node("Sub", pixels, np.float32(127.5)), np.float32(1 / 128))
    features = net.node("Tanh", net.node("Conv", pixels, net.normal(8, 3, 16, 16, spread=0.05), strides=[16, 16]))
    embedding = net.node("Gemm", net.node("Flatten", features), net.normal(392, 512), net.normal(512))
    net.save(path, ["None", 3, 112, 112], [(embedding, [1, 512])])


def attributes(path):
    """Packs also hold networks that stillyou has no use for."""
    net = Builder(3)
    net.save(path, ["None", 3, 96, 96], [(net.node("Flatten", net.node("GlobalAveragePool", "input.1")), [1, 3])])


def insightface_pack(folder, normalises_itself=False, **detector):
    folder.mkdir(exist_ok=True)
    scrfd(folder / "det_10g.onnx", **detector)
    arcface(folder / "w600k_r50.onnx", normalises_itself)
    attributes(folder / "genderage.onnx")
    return folder


def with_other_recogniser(pack, folder):
    """A pack with a manifest: a real detector, and a recogniser that nobody has calibrated."""
    folder.mkdir()
    shutil.copyfile(pack.detector.path, folder / pack.detector.spec.file)
    arcface(folder / "own.onnx")
    recogniser = ModelSpec("own.onnx", sha256(folder / "own.onnx"), "embedding", "rgb", 127.5, 127.5, (112, 112))
    (folder / "pack.json").write_bytes(msgspec.json.encode(Manifest("own", pack.detector.spec, recogniser)))
    return folder


def layer_normalised(path, decomposed):
    """Activations in the hundreds, whose squares FP16 cannot hold."""
    net = Builder(4)
    features = net.node("Flatten", net.node("Conv", "input.1", net.normal(8, 3, 16, 16, spread=20), strides=[16, 16]))
    if decomposed:
        centred = net.node("Sub", features, net.node("ReduceMean", features, axes=[-1]))
        variance = net.node("ReduceMean", net.node("Pow", centred, np.float32(2)), axes=[-1])
        normalised = net.node("Div", centred, net.node("Sqrt", net.node("Add", variance, np.float32(1e-5))))
    else:
        normalised = net.node("LayerNormalization", features, net.normal(392))
    net.save(path, [1, 3, 112, 112], [(net.node("Gemm", normalised, net.normal(392, 8)), [1, 8])], opset=17)
