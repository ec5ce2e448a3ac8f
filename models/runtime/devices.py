"""Choosing a device, and setting a process up to use it well."""

import ctypes
import logging
import math
import os
import platform
import warnings
from functools import cache
from pathlib import Path

import torch

from ...config.errors import UsageError

# Parameters of glibc's mallopt, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# By default glibc returns each large buffer to the kernel, and the next tile faults it in again.
_LARGEST_REUSED_BYTES = 96 << 20
_KEPT_FREE_BYTES = 256 << 20
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
GPU_REMEDY = "update the NVIDIA driver, or install a build of torch that supports this card"
log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    """`auto` (the first GPU that works, else the CPU), `cpu`, `cuda` or `cuda:N`."""
    if name == "cpu":
        return torch.device("cpu")
    gpus = list_gpus()
    if name == "auto":
        return _first_working(gpus)
    gpu = "cuda:0" if name == "cuda" else name
    if gpu not in gpus:
        choices = ", ".join(("auto", "cpu", *gpus))
        raise UsageError(f"device {name!r} is not available here; use {choices}")
    if fault := gpu_fault(gpu):
        raise UsageError(f"device {name!r} cannot be used: {fault}; use cpu, or {GPU_REMEDY}")
    return torch.device(gpu)


def list_gpus() -> tuple[str, ...]:
    """The cards that the driver lists, whether or not torch can use them."""
    return tuple(f"cuda:{index}" for index in range(torch.cuda.device_count()))


@cache
def gpu_fault(gpu: str) -> str | None:
    """Why torch cannot compute on `gpu`, or None if it can.

    A driver that is too old fails when CUDA starts, and a card that is too old at its first kernel.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # torch says the same, at length
            pixels = torch.ones(1, 1, 3, 3, device=gpu)
            torch.conv2d(pixels, pixels).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        first_line, _, _debugging_advice = str(error).strip().partition("\n")
        return first_line.rstrip(".") or type(error).__name__
    return None


@cache  # so that a process warns once
def _first_working(gpus: tuple[str, ...]) -> torch.device:
    for gpu in gpus:
        if gpu_fault(gpu) is None:
            return torch.device(gpu)
    if gpus:
        log.warning(
            "using the CPU, as the GPU cannot be used: %s; %s", gpu_fault(gpus[0]), GPU_REMEDY
        )
    return torch.device("cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is slower than float32."""
    return device.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def tune_process(threads: int | None = None) -> None:
    """Match threads to the usable cores, and let the allocator reuse tile-sized buffers.

    Both act on the whole process, so commands and workers call this and `denoise` does not.
    """
    torch.set_num_threads(threads or min(torch.get_num_threads(), _usable_cores()))
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)


def _usable_cores() -> int:
    """Torch counts the host's cores, not those that a container or `taskset` allows."""
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    if not _CPU_QUOTA.exists():
        return cores
    quota, period = _CPU_QUOTA.read_text().split()
    if quota == "max":
        return cores
    return min(cores, math.ceil(int(quota) / int(period)))
