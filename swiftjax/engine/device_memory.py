"""How much of an accelerator's memory is still free for this process."""

import ctypes
import sys
from typing import Any

_UNKNOWN_MEMORY = 16 * 2**30


def free_bytes(device: Any) -> int:
    """Return how many more bytes JAX can take on a device.

    JAX's own limit is a share of the whole card, whatever other processes hold. So for an NVIDIA card
    the driver is asked too.
    """
    statistics = device.memory_stats() or {}
    in_use = statistics.get("bytes_in_use", 0)
    limit = statistics.get("bytes_limit", _UNKNOWN_MEMORY)
    if "cuda" in device.client.platform_version.lower():
        unclaimed = _unclaimed_on_card(device.local_hardware_id)
        if unclaimed is not None:
            limit = min(limit, statistics.get("pool_bytes", in_use) + unclaimed)
    return int(max(0, limit - in_use))


def _unclaimed_on_card(ordinal: int) -> int | None:
    """Return the bytes of an NVIDIA card that no process holds, or None if the driver does not say."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    card, context = ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    # Each call returns 0 on success. XLA uses the primary context too, so no new one is made.
    if driver.cuDeviceGet(ctypes.byref(card), ordinal):
        return None
    if driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), card):
        return None
    try:
        if driver.cuCtxPushCurrent_v2(context):
            return None
        status = driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
        driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
    finally:
        driver.cuDevicePrimaryCtxRelease_v2(card)
    return None if status else free.value
