"""Write what an H100 would run for a full batch, as one program that `jax.export` has serialised."""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from swiftjax.engine.device_batch import empty_batch
from swiftjax.engine.search import Search
from swiftjax.engine.tuning import SHORTEST, for_accelerator, prefers_bfloat16
from swiftjax.storage.models import BUNDLED, Model, load_model
from swiftjax.support.files import write_bytes

H100_BYTES = 85 * 10**9 * 3 // 4
"""The memory that JAX takes by default on an H100: three quarters of the card's."""


def exported(
    function: Callable[..., Any], *arguments: Any, platform: str = "cuda"
) -> jax.export.Exported:
    """Export a function for a platform, at the shapes of some arguments.

    Its arguments and results become flat lists of arrays, so loading it needs none of our types.
    """
    leaves, tree = jax.tree.flatten(arguments)
    flat = jax.jit(lambda *some: jax.tree.leaves(function(*jax.tree.unflatten(tree, some))))
    shapes = (jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    return jax.export.export(flat, platforms=[platform])(*shapes)


def parsing_program(
    model: Model, beam: int = 1, platform: str = "cuda"
) -> tuple[jax.export.Exported, dict[str, int]]:
    """Return all the stages of a parse as one program, with its batch's words and moves per turn."""
    tuning = for_accelerator(model, H100_BYTES)
    search = Search(beam, unroll=tuning.unroll, bfloat16=prefers_bfloat16(model, "gpu"))
    shape = tuning.shapes(SHORTEST, beam)[0]
    features, grid, _ = empty_batch(shape, tuning.table_sizes(shape)[0], len(model.config.features))

    def whole(weights: dict[str, Any], arrays: dict[str, Any]) -> list[Any]:
        for stage in search.stages:
            results = stage.function(model)(weights, *(arrays[name] for name in stage.inputs))
            arrays = arrays | dict(zip(stage.outputs, results, strict=True))
        return [arrays[name] for name in search.outputs]

    program = exported(
        whole, model.weights, {"features": features, "grid": grid}, platform=platform
    )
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
