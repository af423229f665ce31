"""Count this host's accelerators without taking them, and share them out among processes."""

import os
import subprocess
import sys
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import NamedTuple, Self

_PROBE = "import jax; d = jax.local_devices(); print(d[0].platform, len(d), d[0].client.platform_version)"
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
    kind: str = "cuda"
    names: tuple[str, ...] = ()
    """As the variable that makes them visible takes them."""

    @classmethod
    def here(cls) -> Self:
        """Another process looks, since a TPU would stay with the one that did."""
        has_plugin = find_spec("libtpu") or find_spec("jax_plugins")
        if os.getenv("JAX_PLATFORMS") == "cpu" or not (
            has_plugin or entry_points(group="jax_plugins")
        ):
            return cls()
        said = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True).stdout
        platform, count, *about = said.lower().split() or ("cpu", "0")
        if platform not in ("gpu", "tpu"):
            return cls()
        kind = platform if platform == "tpu" else "rocm" if "rocm" in about else "cuda"
        listed = os.getenv(_VISIBLE[kind], "").replace(",", " ").split()
        return cls(kind, tuple(listed or map(str, range(int(count)))))

    def most_processes(self, wanted: int) -> int:
        return min(wanted, len(self.names)) if self.kind == "tpu" else wanted

    def environment(self, process: int) -> dict[str, str]:
        """Show a process one of them. More processes than GPUs take them in turn."""
        if not self.names:
            return {}
        own = {_VISIBLE[self.kind]: self.names[process % len(self.names)]}
        return own | _ONE_CHIP if self.kind == "tpu" else own
