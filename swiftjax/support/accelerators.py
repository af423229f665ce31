"""Count this host's accelerators without taking them, and share them out among processes."""

import os
import subprocess
import sys
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import NamedTuple, Self

# Some generations of TPU show each of a chip's two cores as a device. The two share coordinates.
_PROBE = """
import jax
devices = jax.local_devices()
platform = devices[0].platform
chips = {tuple(device.coords) if platform == "tpu" else device.id for device in devices}
print(platform, len(chips), devices[0].client.platform_version)
"""
_VISIBLE = {
    "cuda": "CUDA_VISIBLE_DEVICES",
    "rocm": "ROCR_VISIBLE_DEVICES",
    "tpu": "TPU_VISIBLE_CHIPS",
}
_ONE_CHIP = {
    "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1",
    "TPU_PROCESS_BOUNDS": "1,1,1",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "true",
}


class Accelerators(NamedTuple):
    """The GPUs or TPU chips of a host."""

    kind: str = "cuda"
    """`cuda`, `rocm` or `tpu`."""
    names: tuple[str, ...] = ()
    """Their ids, as CUDA_VISIBLE_DEVICES or its like takes them. A host without any has none."""

    @classmethod
    def here(cls) -> Self:
        """Find this host's accelerators. Another process looks, since it would keep a TPU."""
        if os.getenv("JAX_PLATFORMS") == "cpu" or not _has_plugin():
            return cls()
        probe = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True)
        platform, count, *version = probe.stdout.lower().split() or ("cpu", "0")
        if platform == "tpu":
            kind = "tpu"
        elif platform == "gpu":
            kind = "rocm" if "rocm" in version else "cuda"
        else:
            return cls()
        listed = os.getenv(_VISIBLE[kind], "").replace(",", " ").split()
        return cls(kind, tuple(listed or map(str, range(int(count)))))

    def most_processes(self, wanted: int) -> int:
        """Return how many of the wanted processes can run at once. A TPU chip takes only one."""
        return min(wanted, len(self.names)) if self.kind == "tpu" else wanted

    def environment(self, process: int) -> dict[str, str]:
        """Return the variables that show a process just one of them. Processes take them in turn."""
        if not self.names:
            return {}
        own = {_VISIBLE[self.kind]: self.names[process % len(self.names)]}
        return own | _ONE_CHIP if self.kind == "tpu" else own


def _has_plugin() -> bool:
    """Tell whether JAX has any back end installed besides the CPU."""
    return bool(
        find_spec("libtpu") or find_spec("jax_plugins") or entry_points(group="jax_plugins")
    )
