"""What this machine has of a GPU and of NVIDIA's libraries. Each function names what is missing."""

import importlib
import importlib.util
from dataclasses import dataclass
from functools import cache
from typing import Any

from stillyou.errors import UsageError

INSTALL = "Install stillyou with its [gpu] extra, or with [rtx] for TensorRT for RTX."
TENSORRTS = ("tensorrt", "tensorrt_rtx")  # in order of preference


class Missing(UsageError):
    pass


class Broken(Missing):
    """Installed, but it does not load."""


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: tuple[int, int]
    cuda: str  # the newest version that the driver runs


def checked(results: tuple[Any, ...]) -> Any:
    """The value of a cuda-bindings call, which returns its status first."""
    status, *values = results
    if status:
        raise RuntimeError(status.name)
    return values[0] if values else None


@cache
def gpu() -> Gpu:
    """The first one that `CUDA_VISIBLE_DEVICES` leaves."""
    driver = _library("cuda.bindings.driver", "cuda-bindings")
    try:
        checked(driver.cuInit(0))
        device, version = checked(driver.cuDeviceGet(0)), checked(driver.cuDriverGetVersion())
    except RuntimeError as error:
        cause = str(error) if str(error).startswith("CUDA_") else "no driver is installed"
        raise Missing(f"there is no usable NVIDIA GPU ({cause}). Check `nvidia-smi`.") from None
    attributes = driver.CUdevice_attribute
    major = checked(driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
    minor = checked(driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))
    name = checked(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode()
    if version < 13000 or (major, minor) < (7, 5):
        raise Missing(
            f"{name} has compute capability {major}.{minor} and a driver for CUDA {version // 1000}; "
            "7.5 and 13 are needed. Update the driver, or use a newer GPU."
        )
    return Gpu(name, (major, minor), f"{version // 1000}.{version % 1000 // 10}")


def has_gpu() -> bool:
    try:
        gpu()
    except Missing:
        return False
    return True


def driver_version() -> str:
    nvml = _library("cuda.bindings.nvml", "cuda-bindings")
    gpu()
    try:
        nvml.init_v2()
        return nvml.system_get_driver_version()
    except (RuntimeError, nvml.NvmlError):
        raise Missing("the driver's management library, libnvidia-ml, cannot be loaded.") from None


def has_tensorrt() -> bool:
    return any(map(importlib.util.find_spec, TENSORRTS))


@cache
def tensorrt() -> Any:
    return _library(next(filter(importlib.util.find_spec, TENSORRTS), TENSORRTS[0]), "TensorRT")


def is_rtx(trt: Any) -> bool:
    """TensorRT for RTX builds portable engines, without a GPU, and finishes them on the one they run on."""
    return trt.__name__ == "tensorrt_rtx"


def numba_cuda() -> None:
    if not importlib.util.find_spec("numba_cuda"):
        raise Missing(f"numba-cuda is not installed. {INSTALL}")


@cache
def nvdec() -> Any:
    gpu()
    return _library("PyNvVideoCodec", "PyNvVideoCodec")


def nvdec_codecs() -> list[str]:
    nvc = nvdec()
    codecs = {"h264": nvc.cudaVideoCodec.H264, "hevc": nvc.cudaVideoCodec.HEVC}
    try:
        return [name for name, codec in codecs.items() if nvc.GetDecoderCaps(codec=codec)["supported"]]
    except (nvc.PyNvVCException, nvc.PyNvVCExceptionUnsupported, RuntimeError) as error:
        raise Broken(f"NVDEC does not answer ({str(error).strip().splitlines()[0]}).") from None


def require() -> None:
    """All that running engines needs."""
    problems = []
    for part in (gpu, numba_cuda, tensorrt):
        try:
            part()
        except Missing as problem:
            problems.append(str(problem))
    if problems:
        said = " ".join(problems)
        raise Missing(said.replace(f" {INSTALL}", "", max(said.count(INSTALL) - 1, 0)))


def _library(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise Missing(f"{name} is not installed. {INSTALL}") from None
    except (ImportError, OSError, RuntimeError) as error:
        raise Broken(f"{name} cannot be loaded ({str(error).strip().splitlines()[0]}).") from None
