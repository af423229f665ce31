"""Time three ways to get the first LSTM layer's inputs, to see what a lookup by word type can save."""

import argparse
import timeit
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from swiftjax.corpus.spans import Spans
from swiftjax.corpus.treebank import read_trees
from swiftjax.inference.engine import Engine
from swiftjax.model.network import build_network
from swiftjax.model.storage import BUNDLED, load_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", type=Path)
    engine = Engine(load_model(BUNDLED))
    model = engine.model
    network = build_network(model.config, model.vocabulary, jax.device_put(model.weights))
    forms = [form for tree in read_trees(parser.parse_args().trees) for form in tree.forms]
    size = engine.tuning.batch_words
    # Batches hold sentences of like length from all over a chunk, so a random draw stands for one.
    features = np.random.default_rng(0).permutation(
        engine.featurize.slots(Spans.of(forms), np.array([len(forms)]))[0]
    )
    encoder: Any = network.encoder
    first = encoder.layers[0]

    def project(rows: Int[Array, "words features"]) -> list[Float[Array, "words gates"]]:
        x = network.embedding(rows, None)
        return [first.forward[0].project(x), first.backward[0].project(x)]

    @jax.jit
    def by_type(types: Int[Array, "types features"], places: Int[Array, " words"]) -> list[Array]:
        return [table[places] for table in project(types)]

    batch_types, batch_places = np.unique(features[:size], axis=0, return_inverse=True)
    all_types, all_places = np.unique(features, axis=0, return_inverse=True)
    ways = {
        "every word": (jax.jit(project), features[:size]),
        "each type in a batch": (by_type, batch_types, batch_places),
        "a ready table of all types": (
            jax.jit(lambda tables, at: [table[at] for table in tables]),
            project(jnp.asarray(all_types)),
            all_places[:size],
        ),
    }
    for name, (function, *arguments) in ways.items():
        timer = timeit.Timer(
            "wait(function(*arguments))",
            globals={"wait": jax.block_until_ready, "function": function, "arguments": arguments},
        )
        print(f"{name}: {min(timer.repeat(20, 10)) / 10 / size * 1e6:.2f} µs a word")


if __name__ == "__main__":
    main()
