"""Keep glibc from handing freed memory back to the system, only to take page faults on it again.

XLA frees its scratch memory after every batch, and NumPy its temporaries after every chunk.
"""

import ctypes
import platform

# The parameters of mallopt(3).
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_MAX = -4


def keep_some_freed_memory() -> None:
    """Make glibc keep freed blocks of up to 30 MiB, by freeing one of that size. See mallopt(3)."""
    bytes(30 * 2**20)  # Its pages are never touched.


def keep_all_freed_memory() -> None:
    """Make glibc keep every freed block, even past its own limit of 32 MiB.

    This changes the whole process, so only a command or a worker may call it.
    """
    if platform.libc_ver()[0] == "glibc":
        for setting, value in ((_M_MMAP_MAX, 0), (_M_TOP_PAD, 2**28), (_M_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(setting, value)


def release_freed_memory() -> None:
    """Return freed memory to the system. What one thread has freed is otherwise of no use to another."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
