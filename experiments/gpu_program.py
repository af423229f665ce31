"""Write the program that an H100 would be given for a full batch, as `jax.export` serialises it."""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from swiftjax.engine.device_batch import ROW_LENGTHS, empty_batch, shapes_of
from swiftjax.engine.program import program_of
from swiftjax.engine.search import Search
from swiftjax.engine.tuning import for_accelerator, prefers_bfloat16
from swiftjax.storage.models import BUNDLED, Model, load_model
from swiftjax.support.files import write_bytes

H100_BYTES = 85 * 10**9 * 3 // 4
"""What JAX allows itself of the card."""


def exported(
    function: Callable[..., Any], *arguments: Any, platform: str = "cuda"
) -> jax.export.Exported:
    """Export with flat arguments and results, which a reader needs none of our types for."""
    leaves, tree = jax.tree.flatten(arguments)
    flat = jax.jit(lambda *some: jax.tree.leaves(function(*jax.tree.unflatten(tree, some))))
    shapes = (jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    return jax.export.export(flat, platforms=[platform])(*shapes)


def parsing_program(
    model: Model, beam: int = 1, platform: str = "cuda"
) -> tuple[jax.export.Exported, dict[str, int]]:
    tuning = for_accelerator(model, H100_BYTES, streams=1)
    search = Search(beam, unroll=tuning.unroll, bfloat16=prefers_bfloat16(model, "gpu"))
    shape = shapes_of(ROW_LENGTHS[0], tuning, beam)[0]
    batch = empty_batch(shape, shape.feature_rows[0], len(model.config.features), keeps=False)
    program = exported(program_of(model, search), model.weights, batch, platform=platform)
    return program, {"words": shape.rows * shape.time, "moves_per_turn": search.unroll}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", type=Path, default=BUNDLED)
    parser.add_argument("--beam", type=int, default=1)
    arguments = parser.parse_args(argv)
    program, facts = parsing_program(load_model(arguments.model), arguments.beam)
    write_bytes(arguments.file, bytes(program.serialize()))
    print(json.dumps(facts))


if __name__ == "__main__":
    main()
