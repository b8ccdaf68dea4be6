"""What only a real GPU can show: graphs, engines, NVDEC, and a whole search."""

import numpy as np
import pytest
import tiny_networks

from stillyou.engines.agreement import disagreement, drawn_faces
from stillyou.engines.backends import Backend, open_runner
from stillyou.engines.packs import open_pack

pytestmark = pytest.mark.gpu


def test_a_graph_replays_its_work_on_new_data():
    from numba import cuda

    from stillyou.engines.gpu import memory
    from stillyou.engines.gpu.graphs import Graph

    source, target = (cuda.device_array(4, np.int32) for _ in "ab")
    graph = Graph(lambda: target.copy_to_device(source, stream=memory.compute()) is None, int(memory.compute()))
    assert graph.recorded
    for value in (1, 2):
        source.copy_to_device(np.full(4, value, np.int32), stream=memory.compute())
        graph.launch()
        assert (memory.download(target) == value).all()
    graph.close()


@pytest.mark.parametrize("role", ["detector", "recogniser"])
@pytest.mark.parametrize("name", ["opencv", "insightface"])
def test_an_engine_agrees_with_the_reference_at_every_batch_size(tensorrt, request, tmp_path, name, role):
    pack = (
        request.getfixturevalue("pack")
        if name == "opencv"
        else open_pack(str(tiny_networks.insightface_pack(tmp_path)))
    )
    model = pack.models[role]
    with open_runner(model, Backend.TENSORRT) as runner:
        assert name != "opencv" or runner.precision == "fp16"
        for count, size in ((1, (128, 160)), (3, (544, 960)), (41, (128, 160)), (3, (128, 160))):
            pictures = (drawn_faces(model.spec.size or size) * 7)[:count]
            assert disagreement(model, runner, pictures) is None


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_nvdec_gives_the_cpus_frames(nvdec, tmp_path, codec):
    from test_packets import film, unpacked

    from stillyou.stream.nvdec import NvDecoder

    film(tmp_path / "a.mp4", codec, (1920, 1080), preset="ultrafast")
    (actual, notes), (expected, _) = (unpacked(tmp_path / "a.mp4", hardware) for hardware in (NvDecoder, None))
    assert not notes and len(actual) == len(expected) > 0
    for (time_s, pixels), (expected_s, expected_pixels) in zip(actual, expected, strict=True):
        assert time_s == pytest.approx(expected_s, abs=1e-3) and np.array_equal(pixels, expected_pixels)


def test_a_search_finds_whom_the_cpu_finds(tensorrt, nvdec, stillyou, enrol, data):
    enrol()
    gpu, cpu = (stillyou("search", "--json", "--backend", backend, data / "clips") for backend in ("auto", "openvino"))
    assert gpu.status == 0 and "on tensorrt" in gpu.err and "decoding on the CPU" not in gpu.err
    assert sorted((s["source"], s["case"]) for s in gpu.lines) == sorted((s["source"], s["case"]) for s in cpu.lines)
