"""Settings of the whole process. The command line makes them; the library leaves its host alone."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    """Set allocators as the command line does. Call it before the first matrix product."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS then repeats exactly.
    # torch keeps scratch space for each of the last 1,024 shapes that it gave to oneDNN. With
    # batches of many shapes, that would be gigabytes.
    os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
    # Its compiled kernels are small, and TDBSR's steps use more than the 1,024 that it keeps.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")
    # glibc would hand large blocks back, and page faults on fresh tensors can triple a step's time.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
