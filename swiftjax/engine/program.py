"""The program that is compiled for a search. Tags, a head and a label come out for each word."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from swiftjax.decoding.beam_search import BeamSearch
from swiftjax.decoding.greedy_search import GreedySearch
from swiftjax.decoding.loop import Searcher, decode_rows
from swiftjax.decoding.once_only import OnceOnly
from swiftjax.decoding.scoring import WORST, Choices, first_best
from swiftjax.engine.device_batch import LONGEST, DeviceBatch
from swiftjax.engine.search import Search
from swiftjax.model.matmul import precision
from swiftjax.model.network import Network, build_network
from swiftjax.model.scorers import locator
from swiftjax.storage.models import Model
from swiftjax.systems.base import MoveScores, System
from swiftjax.trees.kept_arcs import Kept


def program_of(model: Model, search: Search) -> Callable[..., dict[str, Array]]:
    """Return a function of the weights and a `DeviceBatch`."""
    config, vocabulary = model.config, model.vocabulary
    once_only = OnceOnly(vocabulary) if vocabulary.once_only else None

    def parse(weights: dict[str, Array], batch: DeviceBatch) -> dict[str, Array]:
        with precision(search.bfloat16):
            return _parse(build_network(config, vocabulary, weights), once_only, search, batch)

    return parse


def _parse(
    network: Network, once_only: OnceOnly | None, search: Search, batch: DeviceBatch
) -> dict[str, Array]:
    """Return the arrays of `search.outputs`: tags as [rows, time], the rest as [trees, rows, time]."""
    features, places, lengths, begins, kept = jax.tree.map(jnp.asarray, batch)
    (rows, time), system = places.shape, network.system
    batch_scorer, tag_inputs = network.encode_distinct(features, places.T, begins.T)
    score = batch_scorer.with_labels if search.ranks_labels else batch_scorer
    labels_last = network.labels_last and not search.ranks_labels

    def scorer(choices: Choices, columns: Int[Array, " states"]) -> MoveScores:
        locate = locator(choices.sentence * time + columns, time, rows)
        scores = score(locate, choices.moves, choices.context)
        words = choices.sentence[:, None], columns[:, None] + jnp.arange(choices.state.capacity)
        given = kept and Kept(*(column[words] for column in kept))
        if once_only and not labels_last:
            scores = once_only.masked(scores, choices, given)
        return _keeping(system, scores, choices, given) if given else scores

    searcher: Searcher = (
        BeamSearch(system, search.beam, network.is_local, search.length_normalize)
        if search.beam > 1 or search.keep_beam
        else GreedySearch(system)
    )
    decoded = decode_rows(searcher, scorer, lengths, min(time, LONGEST), search.unroll)
    found = {
        name: array[:, : search.beam if search.keep_beam else 1].swapaxes(0, 1)
        for name, array in decoded._asdict().items()
    }
    if labels_last:
        heads = found["heads"].T
        scores = batch_scorer.label_words(heads, begins.T)
        found["labels"] = (
            once_only.best_labels(scores, heads, begins.T, jax.tree.map(jnp.transpose, kept))
            if once_only
            else first_best(scores)
        ).T
    found |= {column: network.best_tags(column, tag_inputs).T for column in search.tags}
    return {name: found[name] for name in search.outputs}


def _keeping(system: System, scores: MoveScores, choices: Choices, kept: Kept) -> MoveScores:
    """Rule out the moves that would lose a kept arc. `kept` has a row for each state."""
    moves = choices.moves
    allowed = jax.vmap(system.keeps)(choices.state, kept.heads, jnp.asarray(moves.index))
    # A kept label replaces the model's, so more than one would only fill a beam with copies.
    is_settled = jnp.take_along_axis(kept.has_label, (moves.dependent - 1).clip(0), 1)
    is_spare = is_settled[..., None] & (scores < scores.max(-1, keepdims=True))
    return jnp.where(allowed[..., None] & ~(is_spare & moves.is_arc[..., None]), scores, WORST)
