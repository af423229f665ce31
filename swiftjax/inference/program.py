"""The compiled program: packed features in, and a tag, head and label for each slot out."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from swiftjax import decoding
from swiftjax.decoding.loop import Scorer, Scores
from swiftjax.inference.batching import LABEL_BITS, Batch
from swiftjax.inference.search import Search
from swiftjax.model.network import Network
from swiftjax.model.products import precision
from swiftjax.model.scorers import locator


def parse_batch(network: Network, search: Search, batch: Batch) -> Int[Array, "2 rows time"]:
    """Return each slot's tag and arc."""
    features, begins, first_slots, lengths = map(jnp.asarray, batch)
    rows, time = begins.shape
    positions = jnp.arange(time)

    def decode_group(group: Int[Array, ""], arcs: Int[Array, " slots"]) -> Int[Array, " slots"]:
        def scorer(choices: decoding.Choices) -> Scores:
            locate = locator(first_slots[group][choices.sentence], time, rows)
            return network.score(tables, locate, choices.moves, choices.context)

        heads, labels = _decode(network, search, scorer, lengths[group], time)
        slots = jnp.where(
            positions < lengths[group, :, None], first_slots[group, :, None] + positions, len(arcs)
        )
        return arcs.at[slots].set(heads << LABEL_BITS | labels, mode="drop")

    with precision(search.bfloat16):
        tables, tags = network.encode(features.swapaxes(0, 1), begins.T)
        groups_in_use = jnp.count_nonzero(lengths[:, 0])
        arcs = lax.fori_loop(0, groups_in_use, decode_group, jnp.zeros(rows * time, jnp.int32))
    return jnp.stack([tags["upos"].argmax(-1).T, arcs.reshape(rows, time)])


def _decode(
    network: Network,
    search: Search,
    scorer: Scorer,
    lengths: Int[Array, " lanes"],
    capacity: int,
) -> tuple[Int[Array, "lanes capacity"], Int[Array, "lanes capacity"]]:
    if search.beam == 1:
        trees = decoding.greedy(network.system, scorer, lengths, capacity, unroll=search.unroll)
        return trees.heads, trees.labels
    found = decoding.beam(
        network.system,
        scorer,
        lengths,
        capacity,
        search.beam,
        length_normalize=search.length_normalize,
        unroll=search.unroll,
    )
    return found.heads[:, 0], found.labels[:, 0]
