"""Real engines, built without a GPU by TensorRT for RTX, and the cache that holds them."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import tiny_networks
from conftest import need

from stillyou.engines import precision
from stillyou.engines.agreement import disagreement, drawn_faces
from stillyou.engines.gpu import builder, toolkit
from stillyou.engines.gpu.builder import EngineError
from stillyou.engines.gpu.cache import EngineCache
from stillyou.engines.onnxruntime_runner import OnnxRuntimeRunner
from stillyou.engines.packs import open_pack
from stillyou.trainer.datasets import Dataset


@pytest.fixture(scope="module")
def trt():
    need(importlib.util.find_spec("tensorrt_rtx"), "the tensorrt-rtx package")
    return importlib.import_module("tensorrt_rtx")


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A pack of small networks, with a cache of its own."""
    monkeypatch.setenv("STILLYOU_CACHE", str(tmp_path / "cache"))
    return open_pack(str(tiny_networks.insightface_pack(tmp_path / "pack")))


@pytest.fixture
def no_gpu():
    if toolkit.has_gpu():
        pytest.skip("this machine has a GPU")


@pytest.mark.parametrize("role", ["detector", "recogniser"])
@pytest.mark.parametrize("name", ["opencv", "builtin", "insightface"])
@pytest.mark.parametrize("kind", ["fp32", "fp16", "int8"])
def test_every_model_builds_at_every_precision(trt, request, tmp_path, name, role, kind):
    pack = open_pack(name) if name == "builtin" else request.getfixturevalue("pack" if name == "opencv" else "small")
    model = pack.models[role]
    path, pictures = model.prepared(), drawn_faces(model.spec.size or (128, 160))
    network = {
        "fp32": path.read_bytes,
        "fp16": lambda: precision.fp16(path),
        "int8": lambda: precision.int8(path, pictures),
    }[kind]()
    if kind == "fp16":
        assert disagreement(model, OnnxRuntimeRunner(network)) is None
    assert kind != "int8" or any(node.op_type == "QuantizeLinear" for node in onnx.load_from_string(network).graph.node)
    assert len(builder.build(trt, network, model.spec, tmp_path / "timings")) > 1000
    assert (tmp_path / "timings").exists()
    assert kind != "fp16" or builder.build(trt, network, model.spec, tmp_path / "timings", turing=True)


@pytest.mark.parametrize("role", ["occlusion", "inpainter", "age", "progression"])
def test_the_models_of_every_pack_hold_in_fp16_and_build(trt, tmp_path, role):
    model = open_pack("builtin").models[role]
    network = precision.fp16(model.prepared())
    runner = OnnxRuntimeRunner(network)
    assert disagreement(model, runner) is None and runner.max_batch > 1
    assert len(builder.build(trt, network, model.spec, tmp_path / "timings")) > 1000


@pytest.mark.parametrize("decomposed", [False, True])
def test_normalisation_stays_in_fp32(trt, tmp_path, decomposed):
    tiny_networks.layer_normalised(tmp_path / "net.onnx", decomposed)
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(precision.fp16(tmp_path / "net.onnx")))
    types = {value.name: value.type.tensor_type.elem_type for value in (*model.graph.value_info, *model.graph.output)}
    halves = {node.op_type for node in model.graph.node if types[node.output[0]] == onnx.TensorProto.FLOAT16}
    assert "Conv" in halves and not halves & {"LayerNormalization", "ReduceMean", "Pow", "Add", "Sqrt", "Div"}


@pytest.mark.parametrize(
    ("role", "spoil", "objection"),
    [
        ("recogniser", lambda outputs: [outputs[0] + 0.1 * np.roll(outputs[0], 1, -1)], "cosine"),
        ("recogniser", lambda outputs: [outputs[0] * np.inf], "overflows"),
        ("detector", lambda outputs: [*outputs[:6], *(boxes + 0.2 for boxes in outputs[6:9]), *outputs[9:]], "px"),
        ("detector", lambda outputs: [*(scores * 0.8 for scores in outputs[:3]), *outputs[3:]], "score"),
        ("occlusion", lambda outputs: [np.roll(outputs[0], 4, 2), outputs[1]], "of pixels"),
        ("inpainter", lambda outputs: [outputs[0] + 0.03], "grey levels"),
        ("age", lambda outputs: [outputs[0], np.roll(outputs[1], 1, -1)], "years"),
    ],
)
def test_the_check_catches_drift(pack, role, spoil, objection):
    class Drifting(OnnxRuntimeRunner):
        def infer(self, pictures):
            return spoil(super().infer(pictures))

    assert objection in disagreement(pack.models[role], Drifting(pack.models[role].prepared()))


def test_an_engine_that_fails_its_check_is_built_at_higher_precision_once(trt, small):
    checked = []

    def objection(model, engine, kind):
        checked.append(kind)
        return "it overflows" if kind == "fp16" else None

    engines = EngineCache(trt, "a GPU", objection)
    assert [engines.get(small.recogniser).precision for _ in range(2)] == ["fp32"] * 2
    assert checked == ["fp16", "fp32"] and not engines.path(small.recogniser, "fp16").exists()
    with pytest.raises(EngineError, match="even its fp32 engine"):
        EngineCache(trt, "a faulty GPU", lambda *_: "it overflows").get(small.recogniser)


def test_an_engine_that_cannot_be_loaded_gives_way_and_a_passing_fault_is_not_remembered(trt, small):
    failing = {"fp16", "fp32"}

    def objection(model, engine, kind):
        if kind in failing:
            raise MemoryError("out of memory")

    engines = EngineCache(trt, "a GPU", objection)
    with pytest.raises(EngineError, match="out of memory"):
        engines.get(small.recogniser)
    failing = {"fp16"}
    assert engines.get(small.detector).precision == "fp32"
    failing = set()
    assert engines.get(small.recogniser).precision == "fp16"


def test_a_stale_or_damaged_engine_is_never_handed_out(trt, small, tmp_path):
    tiny_networks.arcface(tiny_networks.insightface_pack(tmp_path / "other") / "w600k_r50.onnx", seed=9)
    newer = SimpleNamespace(__name__=trt.__name__, __version__="99")
    paths = [
        EngineCache(library, gpu, None).path(model, kind)
        for library, gpu, model, kind in [
            (trt, "one", small.recogniser, "fp16"),
            (newer, "one", small.recogniser, "fp16"),
            (trt, "two", small.recogniser, "fp16"),
            (trt, "one", open_pack(str(tmp_path / "other")).recogniser, "fp16"),
            (trt, "one", small.recogniser, "fp32"),
        ]
    ]
    assert len(set(paths)) == len(paths)
    engines = EngineCache(trt, "one", lambda *_: None)
    engines.get(small.recogniser).path.write_bytes(b"cut short")
    assert engines.get(small.recogniser).path.stat().st_size > 1000


def test_two_builds_at_once_build_each_engine_once(trt, no_gpu, small, start):
    builds = [start("build", "--json", "--pack", small.location) for _ in range(2)]
    outputs, messages = zip(*(build.communicate() for build in builds), strict=True)
    assert [build.returncode for build in builds] == [0, 0] and outputs[0] == outputs[1]
    assert outputs[0].count('"checked":false') == "".join(messages).count("Building") == 6


def test_tensorrt_never_falls_back_and_auto_says_what_it_took(no_gpu, stillyou, enrol, photo):
    enrol("a")
    for command in ("search", "inspect"):
        refused = stillyou(command, "--backend", "tensorrt", photo["a"])
        assert refused.status == 2 and not refused.out and "--backend tensorrt: " in refused.err
    assert "on openvino" in stillyou("search", photo["a"]).err
    checks = {line["check"]: line for line in stillyou("doctor", "--json").lines}
    assert checks.keys() >= {"driver", "cuda", "tensorrt", "nvdec"} and not checks["driver"]["found"]
    assert stillyou("doctor", "--backend", "tensorrt").status == 1


def test_int8_is_used_only_where_it_holds_and_only_until_it_is_taken_back(stillyou, data, pack, tmp_path, monkeypatch):
    monkeypatch.setenv("STILLYOU_CACHE", str(tmp_path / "cache"))
    utkface, folder = Dataset(data, "utkface"), tmp_path / "faces"
    folder.mkdir()
    for row in utkface.table(split="val")[::25]:
        (folder / row["file"]).write_bytes(utkface.content(row["file"]))
    done = stillyou("build", "--json", "--backend", "openvino", "--precision", "int8", "--pictures", folder)
    assert done.status == 0 and pack.recogniser.quantised.exists()
    assert not pack.detector.quantised.exists() and "px from the reference" in done.err
    assert "int8" not in stillyou("build", "--backend", "openvino").out


def test_every_name_is_in_nvidias_bindings(tmp_path):
    need(
        importlib.util.find_spec("tensorrt_bindings") and importlib.util.find_spec("PyNvVideoCodec"),
        "NVIDIA's bindings",
    )
    need(shutil.which("cc") and shutil.which("readelf"), "a C compiler and binutils")
    script = Path(__file__).with_name("nvidia_names.py")
    for library in ("tensorrt_bindings", "PyNvVideoCodec", "cuda.bindings"):
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, script, library, tmp_path], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
