"""What the device is good at."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.utils.deterministic

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is far slower than float32, so only native support counts."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # Older releases of torch cannot say.
    features: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))


def room(device: torch.device) -> int:
    """How many of a CPU's chunks of work to take at once. A GPU pays for each call, not by size."""
    if device.type != "cuda":
        return 1
    return int(min(32, 1 + (torch.cuda.get_device_properties(device).total_memory >> 31)))


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """A GPU adds scattered values in any order, unless it is told not to."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    # That mode would also fill each new tensor with NaN, which costs a quarter of a step.
    deterministic: Any = torch.utils.deterministic
    fills = deterministic.fill_uninitialized_memory
    deterministic.fill_uninitialized_memory = False
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        deterministic.fill_uninitialized_memory = fills


def tune_memory() -> None:
    """Two process-wide allocator settings, made before a run's first matrix product."""
    # oneDNN keeps a kernel, with scratch space, for each of the last 1,024 shapes. Our batches
    # seldom repeat a shape, so that would be gigabytes.
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "64")
    # glibc would hand large blocks back, and page faults on fresh tensors can triple a step's time.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
