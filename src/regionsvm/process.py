"""Setting up and measuring the processes that are ours: the workflow's jobs and `predict`."""

import ctypes
import gc
import os
import platform
import resource
import sys
from pathlib import Path

_THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "VECLIB_MAXIMUM_THREADS",
)
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def use_one_core() -> None:
    """Call before importing NumPy. With one thread, sums also come out the same on any node."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    gc.set_threshold(100_000)  # collecting in the middle of large imports costs a tenth of a job
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each image's large arrays go back to the kernel and are faulted in again for
        # the next, which takes a quarter of the time of encoding.
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 256 << 20)


def peak_megabytes() -> float:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # Here `getrusage` would give no less than the size of the parent process.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10
