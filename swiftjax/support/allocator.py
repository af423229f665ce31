"""Keep glibc from handing freed memory back to the system, only to take page faults on it again.

XLA frees its scratch memory after every batch, and NumPy its temporaries after every chunk.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4


def keep_some_freed_memory() -> None:
    """Free one large block, after which glibc itself keeps blocks of that size. See mallopt(3)."""
    bytes(30 * 2**20)  # Its pages are never touched.


def keep_all_freed_memory() -> None:
    """For blocks past glibc's own limit of 32 MiB. Only a process that is all ours may do this."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in ((_M_MMAP_MAX, 0), (_M_TOP_PAD, 2**28), (_M_TRIM_THRESHOLD, -1)):
            ctypes.CDLL(None).mallopt(setting, value)


def release_freed_memory() -> None:
    """Between two stages. What one thread has freed is otherwise of no use to another."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
