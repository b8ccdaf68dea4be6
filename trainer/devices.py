"""Where a process trains: on the CPU, on a GPU, or as one of several under `torchrun`."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import torch
from torch import distributed

from stillyou.engines.openvino_runner import has_bf16
from stillyou.errors import UsageError
from stillyou.machine import cores


@dataclass(frozen=True)
class Place:
    device: torch.device
    bf16: bool
    rank: int
    processes: int
    loaders: int  # processes that make batches for this one; none on a CPU, which they would only take cores from

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "the CPU"
        return f"{name} in {'bf16' if self.bf16 else 'fp32'}" + f", {self.processes} processes" * (self.processes > 1)

    def agreed(self, value: float) -> float:
        """The first process's value: its clock is the one that all follow."""
        if self.processes == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()


@contextmanager
def take_place() -> Iterator[Place]:
    processes, here = (int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"))
    rank, share = int(os.environ.get("RANK", 0)), max(1, cores() // here)
    if torch.cuda.is_available():
        if here > torch.cuda.device_count():
            raise UsageError(f"{here} processes, but {torch.cuda.device_count()} GPUs. Lower --nproc-per-node.")
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
        place = Place(device, torch.cuda.is_bf16_supported(including_emulation=False), rank, processes, share - 1)
    else:
        torch.set_num_threads(share)
        torch.set_flush_denormal(True)  # a softmax makes many, and each costs a hundred cycles
        _keep_freed_memory()
        place = Place(torch.device("cpu"), has_bf16(), rank, processes, 0)
    cv2.setNumThreads(0)
    if processes > 1:
        distributed.init_process_group("nccl" if place.device.type == "cuda" else "gloo")
    try:
        yield place
    finally:
        torch.set_flush_denormal(False)
        if processes > 1:
            distributed.destroy_process_group()


def _keep_freed_memory() -> None:
    """glibc hands large tensors back to the kernel after each step, and getting them again is slow."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for setting in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(setting, 1 << 30)
