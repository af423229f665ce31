"""Compile our programs for an H100, with no GPU, and check how much they launch and wait.

These are the compiler's counts, with autotuning off. They are not timings.
"""

import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies

from experiments.gpu_program import exported, parsing_program
from swiftjax import systems
from swiftjax.config import PRESETS, Config
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import BUNDLED, load_model
from swiftjax.support.tables import Table
from swiftjax.systems.derivation import _follow_oracle
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.selection import usable_trees
from swiftjax.training.initial_model import new_model
from swiftjax.training.learner import Learner
from swiftjax.training.runs.request import SAMPLE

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
_MOVES_IN_A_ROW = 256


@dataclass
class Count:
    launches: int = 0
    """Outside the loops of unknown length."""
    waits: list["Count"] = field(default_factory=list)
    """The body of each such loop, or an empty count for a conditional. The host waits on both."""


def count_launches(hlo: str) -> Count:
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
                total.launches += opcode not in _FREE
            else:
                inner = walk(re.findall(r"(?:body|to_apply)=%([\w.-]+)", rest)[0])
                trips = re.findall(r"known_trip_count\D+(\d+)", rest) or ["1"] * (opcode == "call")
                total.launches += inner.launches * sum(map(int, trips))
                total.waits += inner.waits if trips else [inner]
        return total

    return walk("")


def compiled_for_h100(program: jax.export.Exported) -> tuple[Count, float]:
    """Return the counts, and the scratch memory in GB."""
    (card,) = topologies.get_topology_desc(
        "h100", "cuda", target_config=_TARGET, topology="1x1x1"
    ).devices
    sharding = jax.sharding.SingleDeviceSharding(card)
    shapes = (jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding) for a in program.in_avals)
    options: Any = {"xla_gpu_autotune_level": 0}
    compiled: Any = jax.jit(program.call).lower(*shapes).compile(options)
    return count_launches(compiled.as_text()), compiled.memory_analysis().temp_size_in_bytes / 1e9


def training_step() -> tuple[jax.export.Exported, int]:
    config = Config(**PRESETS["fast"], epochs=1)
    trees, derivations = usable_trees(config, list(read_trees(SAMPLE)))
    model = new_model(config, trees)
    batches = Batches(make_examples(trees, derivations, model.vocabulary), config, shards=1)
    layout, learner = batches.plan(0)[0], Learner(model, batches, jax.devices()[:1])
    batch, numbers = learner._host_batch(layout), (np.float32(1), np.int32(0))
    program = exported(learner._step, learner._progress, learner._frozen, *batch, *numbers)
    return program, layout.shape[0] * layout.shape[1]


@dataclass(frozen=True)
class Budget:
    name: str
    program: jax.export.Exported
    words: int
    most_fixed: int
    moves_per_turn: int = 0
    """0 for a program that must have no open loop."""
    most_per_move: int = 0


def budgets() -> Iterator[Budget]:
    model = load_model(BUNDLED)
    for name, beam, most_per_move in (("Greedy", 1, 10), ("Beam 8", 8, 26)):
        program, facts = parsing_program(model, beam)
        yield Budget(name, program, facts["words"], 3000, facts["moves_per_turn"], most_per_move)
    yield Budget("A training step of `fast`", *training_step(), 3500)
    system, gold = systems.get("asw"), np.zeros((256, 32), np.int32)
    states = jax.vmap(lambda length: system.init(length, 32))(gold[:, 0])
    follow = partial(_follow_oracle, system, steps=system.step_limit(32))
    yield Budget("The oracle's paths", exported(follow, states, gold), gold.size, 1500)


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    tools = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")  # It has `ptxas`.
    os.environ["PATH"] = f"{tools}{os.pathsep}{os.environ['PATH']}"
    rows, over = [], []
    for budget in budgets():
        count, scratch = compiled_for_h100(budget.program)
        per_move = sum(loop.launches for loop in count.waits) / (budget.moves_per_turn or 1)
        per_thousand = 1000 * (count.launches + _MOVES_IN_A_ROW * per_move) / budget.words
        is_flat = [loop.waits for loop in count.waits] == [[]] * (budget.moves_per_turn > 0)
        if not is_flat or count.launches > budget.most_fixed or per_move > budget.most_per_move:
            over.append(budget.name)
        counts = (f"{number:,}" for number in (budget.words, count.launches, len(count.waits)))
        rows.append(
            [budget.name, *counts, f"{per_move:g}", f"{per_thousand:,.1f}", f"{scratch:.2f}"]
        )
    header = ["Program", "Words", "Fixed launches", "Open loops", "Launches a move"]
    print(Table([*header, "Launches for 1,000 words", "Scratch, GB"], rows).text())
    if over:
        sys.exit(f"Over budget: {', '.join(over)}")


if __name__ == "__main__":
    main()
