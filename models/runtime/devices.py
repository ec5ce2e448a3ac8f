"""Choosing a device, and setting a process up to use it well."""

import ctypes
import math
import os
import platform
from pathlib import Path

import torch

from ...config.errors import UsageError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(name: str) -> torch.device:
    """`auto` (a GPU where there is one), `cpu`, `cuda` or `cuda:N`."""
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    chosen = {"auto": present[:2][-1], "cuda": "cuda:0"}.get(name, name)
    if chosen not in present:
        raise UsageError(f"device {name!r} is not available here; use auto, {', '.join(present)}")
    return torch.device(chosen)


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
        mallopt(_M_MMAP_THRESHOLD, 96 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def _usable_cores() -> int:
    """Torch counts the host's cores, not those that a container or `taskset` allows."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return cores if quota == "max" else min(cores, math.ceil(int(quota) / int(period)))
