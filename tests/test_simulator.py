"""The kernels without a GPU: compiled for one, and run in numba's simulator."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import need


@pytest.fixture(autouse=True)
def _numba_cuda():
    need(importlib.util.find_spec("numba_cuda"), "the numba-cuda package")


def test_the_kernel_tests_pass_in_the_simulator(pack):
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).parent / "gpu" / "test_kernels.py"]
    done = subprocess.run(command, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)], ids=str)
def test_every_kernel_compiles(capability, monkeypatch):
    from numba import cuda, float32, int32, int64, uint8
    from numba.cuda.types import UniTuple

    from stillyou.faces.gpu import kernels
    from stillyou.gallery.gpu_search import products

    # The functions that a kernel calls are compiled for "the current device".
    device = SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    cube, counts = float32[:, :, ::1], int32[:, ::1]
    signatures = {
        kernels.warp: (
            uint8[:, ::1],
            UniTuple(int64, 2),
            UniTuple(float32, 12),
            UniTuple(float32, 6),
            int64,
            uint8[:, :, :, ::1],
            int64,
        ),
        kernels.collect: (cube, cube, cube, cube, UniTuple(int64, 4), float32, cube, counts),
        kernels.suppress: (cube, counts, float32, counts, cube),
        products: (float32[:, ::1], float32[::1], float32[::1]),
    }
    assert {value for value in vars(kernels).values() if isinstance(value, type(products))} <= signatures.keys()
    for kernel, signature in signatures.items():
        ptx, _ = cuda.compile_ptx(kernel.py_func, signature, cc=capability)
        assert ".entry" in ptx
        assert kernel is not kernels.warp or ".f64" not in ptx  # most GPUs run doubles at 1/64 of the speed
