"""Settings of the whole process. The command line makes them; the library leaves its host alone."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    """Set allocators as the command line does. Call it before the first matrix product."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS then repeats exactly.
    # torch and oneDNN each keep memory for the last 1,024 shapes, up to a gigabyte if batches never
    # repeat a shape. Padded rows need oneDNN's kernels, and torch's copies gain nothing.
    os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
    # glibc would hand large blocks back, and page faults on fresh tensors can triple a step's time.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
