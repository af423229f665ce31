"""The compiled program: packed features in, and a tag, head and label for each slot out."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from swiftjax import decoding
from swiftjax.decoding.loop import WORST, Scorer
from swiftjax.inference.engine.device_batch import LABEL_BITS, LONGEST, DeviceBatch
from swiftjax.inference.engine.search import Search
from swiftjax.model.matmul import precision
from swiftjax.model.network import Network
from swiftjax.model.scorers import locator
from swiftjax.systems.base import MoveScores


def parse_batch(
    network: Network, search: Search, batch: DeviceBatch
) -> Int[Array, "planes rows time"]:
    """Return each slot's tags and arc. A kept beam gives a plane of arcs for each tree, then of scores."""
    features, begins, first_slots, lengths = map(jnp.asarray, batch)
    rows, time = begins.shape
    positions = jnp.arange(min(time, LONGEST))
    if search.keep_heads:
        features, given = features[..., :-2], features[..., -2:].reshape(-1, 2)

    def decode_group(
        group: Int[Array, ""], found: Int[Array, "slots planes"]
    ) -> Int[Array, "slots planes"]:
        def scorer(choices: decoding.Choices) -> MoveScores:
            locate = locator(first_slots[group][choices.sentence], time, rows)
            scores = network.score(tables, locate, choices.moves, choices.context)
            if search.keep_heads:
                kept = given.at[first_slots[group, :, None] + positions].get(mode="clip")
                return _keeping(network, scores, choices, kept[choices.sentence])
            return scores

        planes = _decode(network, search, scorer, lengths[group], len(positions))
        slots = jnp.where(
            positions < lengths[group, :, None], first_slots[group, :, None] + positions, len(found)
        )
        return found.at[slots].set(planes.swapaxes(1, 2), mode="drop")

    found = jnp.zeros((rows * time, 2 * search.beam if search.keep_beam else 1), jnp.int32)
    with precision(search.bfloat16):
        tables, tags = network.encode(features.swapaxes(0, 1), begins.T)
        found = lax.fori_loop(0, jnp.count_nonzero(lengths[:, 0]), decode_group, found)
    best_tags = [tags[column].argmax(-1).T[None] for column in search.tags]
    return jnp.concatenate([*best_tags, found.T.reshape(-1, rows, time)])


def _keeping(
    network: Network,
    scores: MoveScores,
    choices: decoding.Choices,
    kept: Int[Array, "states capacity 2"],
) -> MoveScores:
    """Rule out the moves that would lose a kept arc."""
    moves, (heads, has_label) = choices.moves, jnp.moveaxis(kept, -1, 0)
    allowed = jax.vmap(network.system.keeps)(choices.state, heads, jnp.asarray(moves.index))
    # A kept label replaces the model's, so more than one would only fill a beam with copies.
    is_settled = jnp.take_along_axis(has_label, (moves.dependent - 1).clip(0), 1) > 0
    is_spare = is_settled[..., None] & (scores < scores.max(-1, keepdims=True))
    return jnp.where(allowed[..., None] & ~(is_spare & moves.is_arc[..., None]), scores, WORST)


def _decode(
    network: Network,
    search: Search,
    scorer: Scorer,
    lengths: Int[Array, " lanes"],
    capacity: int,
) -> Int[Array, "lanes planes capacity"]:
    if search.beam == 1 and not search.keep_beam:
        trees = decoding.greedy(network.system, scorer, lengths, capacity, unroll=search.unroll)
        return (trees.heads << LABEL_BITS | trees.labels)[:, None]
    found = decoding.beam(
        network.system,
        scorer,
        lengths,
        capacity,
        search.beam,
        log_softmax=network.is_local,
        length_normalize=search.length_normalize,
        unroll=search.unroll,
    )
    if not search.keep_beam:
        return found.heads[:, :1] << LABEL_BITS | found.labels[:, :1]
    arcs = found.heads << LABEL_BITS | found.labels
    # A tree's score travels beside each of its words, as the bits of an integer.
    scores = lax.bitcast_convert_type(found.scores, jnp.int32)
    return jnp.concatenate([arcs, jnp.broadcast_to(scores[..., None], arcs.shape)], axis=1)
