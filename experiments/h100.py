"""Compile a program for an H100, with no GPU, and count what it would launch and wait for."""

import re
from dataclasses import dataclass, field
from typing import Any

import jax
from jax.experimental import topologies

# An H100 SXM with 80 GB, under the names that XLA's GpuDeviceInfoProto has for its figures.
_CARD = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 85_049_802_752,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "shared_memory_per_core": 228 * 2**10,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{ major: 9 }",
}
_TARGET = (
    f"gpu_device_info {{ {' '.join(f'{name}: {value}' for name, value in _CARD.items())} }} "
    'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" '
    "runtime_version { major: 13 } dnn_version_info { major: 9 minor: 10 }"
)
_FREE = ("bitcast", "constant", "get-tuple-element", "opt-barrier", "parameter", "tuple")
"""The HLO operations that launch no kernel."""


@dataclass
class Count:
    """The kernel launches of a program or a loop's body, and the places where the host waits."""

    launches: int = 0
    """The number of launches outside any loop of unknown length."""
    waits: list["Count"] = field(default_factory=list)
    """A count for the body of each loop of unknown length, and an empty one for each conditional.

    The host waits for the device at each turn of such a loop, and at each conditional.
    """


def count_launches(hlo: str) -> Count:
    """Count the launches and waits in the text of a compiled HLO module."""
    # The text of each computation by its name, which is empty for the entry.
    bodies = {
        "" if entry else name: body
        for entry, name, body in re.findall(r"(?ms)^(ENTRY )?%([\w.-]+) [^\n]*\{$(.*?)^\}", hlo)
    }

    def walk(name: str) -> Count:
        total = Count()
        for opcode, rest in re.findall(r"(?m)^ .*? = .*?[\])}] ([a-z][\w-]*)\((.*)", bodies[name]):
            if opcode == "conditional":
                total.waits.append(Count())
            elif opcode not in ("while", "call"):
                if opcode not in _FREE:
                    total.launches += 1
            else:
                inner = walk(re.findall(r"(?:body|to_apply)=%([\w.-]+)", rest)[0])
                known_trips = re.search(r"known_trip_count\D+(\d+)", rest)
                if opcode == "while" and not known_trips:
                    total.waits.append(inner)
                else:
                    trips = int(known_trips[1]) if known_trips else 1
                    total.launches += inner.launches * trips
                    total.waits += inner.waits
        return total

    return walk("")


def compiled_for_h100(program: jax.export.Exported) -> tuple[Count, float]:
    """Compile a program for an H100, and return its count and its scratch memory in GB."""
    (card,) = topologies.get_topology_desc(
        "h100", "cuda", target_config=_TARGET, topology="1x1x1"
    ).devices
    sharding = jax.sharding.NamedSharding(jax.sharding.Mesh([card], "card"), jax.P())
    shapes = (jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding) for a in program.in_avals)
    options: Any = {"xla_gpu_autotune_level": 0}
    compiled: Any = jax.jit(program.call).lower(*shapes).compile(options)
    return count_launches(compiled.as_text()), compiled.memory_analysis().temp_size_in_bytes / 1e9
