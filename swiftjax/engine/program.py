"""The JAX function that is compiled for each stage of a parse: `encode`, `find_trees` and `tag`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from swiftjax.config import TAG_COLUMNS
from swiftjax.decoding.agreement import Agreeing
from swiftjax.decoding.beam_search import BeamSearch
from swiftjax.decoding.greedy_search import GreedySearch
from swiftjax.decoding.kept_tags import favouring_kept
from swiftjax.decoding.loop import Searcher, decode_rows
from swiftjax.decoding.once_only import OnceOnly
from swiftjax.decoding.scoring import WORST, Choices
from swiftjax.engine.search_settings import SearchSettings
from swiftjax.engine.tuning import LONGEST, unrolled
from swiftjax.model.columns import Filled
from swiftjax.model.encoders import TagInputs
from swiftjax.model.layers import WordVectors, first_best
from swiftjax.model.matmul import precision
from swiftjax.model.network import Network, build_network, fill
from swiftjax.model.registry import own_classes
from swiftjax.model.scorers import Locate, locator
from swiftjax.storage.models import Model
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.systems.base import MoveScores, System
from swiftjax.trees.kept_arcs import Kept
from swiftjax.trees.sentence import base_label, plain

Grid = Int[Array, "3 rows time"]
"""As in `DeviceBatch`."""


def with_network(
    model: Model, bfloat16: bool, stage: Callable[..., Iterable[Any]], settings: Any
) -> Callable[..., list[Array]]:
    """Return a function of weights and arrays, which puts the weights in a network and runs a stage.

    The stage is called with the network, the vocabulary, its settings and the arrays.
    """
    unread: Any = dict.fromkeys(model.weights)

    def function(weights: dict[str, Array], *inputs: Array) -> list[Array]:
        with precision(bfloat16):
            structure = model.structure, own_classes(model.config)
            network = nnx.clone(
                _blank_network(_ByStructure(structure, replace(model, weights=unread)))
            )
            fill(network, unread | weights)
            return list(stage(network, model.vocabulary, settings, *inputs))

    return function


@dataclass(frozen=True)
class _ByStructure:
    """A model as a cache key, equal to any other whose network has the same layers."""

    structure: object
    model: Model = field(compare=False)


@lru_cache(1)
def _blank_network(key: _ByStructure) -> Network:
    """Return a network with no weights. It is kept, since building one takes as long as a trace."""
    return build_network(key.model.config, key.model.vocabulary, key.model.weights)


def unpacked(
    grid: Grid, unroll: int = 1
) -> tuple[Int[Array, "time rows"], Bool[Array, "time rows"], Filled]:
    """Return each slot's row of features, where a sentence or padding begins, and how far words go."""
    places, lengths, is_word = grid
    filled = Filled.of(lengths, unrolled(unroll, grid.shape[-1]))
    return places.T, ((lengths > 0) | (is_word == 0)).T, filled


def encode(
    network: Network, _: Vocabulary, unroll: int, features: Array, grid: Grid
) -> tuple[WordVectors, TagInputs]:
    """Return the vectors that the parser's scorer reads, and those that the taggers read."""
    return network.encode_distinct(features, *unpacked(grid, unroll))


def tag(
    network: Network,
    vocabulary: Vocabulary,
    wanted: tuple[str, ...],
    x: TagInputs,
    grid: Grid,
    labels: Int[Array, "trees rows time"],
    kept_columns: Int[Array, "columns rows time"] | None = None,
) -> list[Int[Array, "rows time"]]:
    """Return the best tag in each wanted column, among those that agree with the best tree's labels.

    A column's tags are the same whichever other columns are wanted.
    """
    agreeing = _agreeing(vocabulary)
    columns = list(vocabulary.tags)
    needed = columns[: columns.index(wanted[-1]) + 1] if agreeing else wanted

    def best(
        x: TagInputs, roles: Int[Array, "time rows"], *kept: Int[Array, "time rows"]
    ) -> list[Int[Array, "time rows"]]:
        scores = {column: network.encoder.taggers[column](x) for column in needed}
        if kept:
            scores = favouring_kept(vocabulary, scores, kept)
        tags = agreeing.best_tags(scores, roles) if agreeing else jax.tree.map(first_best, scores)
        return [tags[column] for column in wanted]

    _, begins, filled = unpacked(grid)
    roles = agreeing.roles(labels[0].T.clip(0), begins) if agreeing else labels[0].T
    kept = () if kept_columns is None else _kept_tags(kept_columns)
    # A whole batch's scores would be its largest array, and mapping that memory afresh for each
    # batch costs a CPU more than the product does.
    return [tags.T for tags in filled.in_blocks(best, x, roles, *kept)]


def _kept_tags(kept_columns: Int[Array, "columns rows time"]) -> list[Int[Array, "time rows"]]:
    return [column.T for column in kept_columns[-len(TAG_COLUMNS) :]]


def _agreeing(vocabulary: Vocabulary) -> Agreeing | None:
    return Agreeing(vocabulary, vocabulary.agreement) if vocabulary.agreement else None


def find_trees(
    network: Network,
    vocabulary: Vocabulary,
    search: SearchSettings,
    vectors: WordVectors,
    tag_inputs: TagInputs,
    grid: Grid,
    kept_columns: Int[Array, "columns rows time"] | None = None,
) -> list[Array]:
    """Decode every sentence, and return the arrays of `search.outputs`, as [trees, rows, time]."""
    system, lengths = network.system, grid[1]
    rows, time = lengths.shape
    _, begins, _ = unpacked(grid)
    columns: Any = kept_columns
    kept: Any = Kept(columns[0], columns[1] > 0, columns[2]) if search.keeps_arcs else None
    batch_scorer = network.batch_scorer(vectors)
    once_only = OnceOnly(vocabulary) if vocabulary.once_only else None
    score = batch_scorer.with_labels if search.ranks_labels else batch_scorer
    labels_last = network.labels_last and not search.ranks_labels
    fits = None  # How well each label fits the tagger's view of each word.
    if agreeing := _agreeing(vocabulary):
        tags = {"upos": network.encoder.taggers["upos"](tag_inputs)}
        if search.keeps_tags:
            tags = favouring_kept(vocabulary, tags, _kept_tags(columns))
        fits = agreeing.label_scores(tags["upos"])

    def scorer(choices: Choices, columns: Int[Array, " states"]) -> MoveScores:
        locate = locator(choices.sentence * time + columns, time, rows)
        moves = choices.moves
        if search.unroll == 1:
            # A CPU would work out each index again, in scalar code, inside the lookup that uses it.
            # An accelerator, whose loops are unrolled, gains more from fusing the two.
            moves = jax.tree.map(lax.optimization_barrier, moves)
            locate = _materialised(locate)
        scores = score(locate, moves, choices.context)
        words = choices.sentence[:, None], columns[:, None] + jnp.arange(choices.state.capacity)
        given = kept and Kept(*(column[words] for column in kept))
        if fits is not None and not labels_last:
            by_slot = fits.reshape(time * rows, -1)
            of_dependents = by_slot.at[locate(moves.dependent)].get(mode="clip")
            scores += jnp.where(moves.is_arc[..., None], of_dependents, 0)
        if once_only and not labels_last:
            scores = once_only.masked(scores, choices, given)
        return _keeping(system, scores, choices, given) if given else scores

    searcher: Searcher = (
        BeamSearch(system, search.beam, network.is_local, search.length_normalize)
        if search.beam > 1 or search.keep_beam
        else GreedySearch(system)
    )
    decoded = decode_rows(
        searcher, scorer, lengths, min(time, LONGEST), unrolled(search.unroll, time)
    )
    found = {
        name: array[:, : search.beam if search.keep_beam else 1].swapaxes(0, 1)
        for name, array in decoded._asdict().items()
    }
    if labels_last:
        heads = found["heads"].T
        scores = batch_scorer.label_words(heads, begins)
        scores += 0 if fits is None else fits[:, :, None]
        labels = (
            once_only.best_labels(scores, heads, begins, jax.tree.map(jnp.transpose, kept))
            if once_only
            else first_best(scores)
        )
        found |= {"labels": labels.T, "label_shares": _shares(vocabulary, scores, labels).T}
    return [found[name] for name in search.outputs]


def _materialised(locate: Locate) -> Locate:
    return lambda words: lax.optimization_barrier(locate(words))


def _shares(
    vocabulary: Vocabulary, scores: Float[Array, "*words labels"], labels: Int[Array, "*words"]
) -> Float[Array, "*words"]:
    """Return the probability of each word's label, summed over all the subtypes of that label."""
    names = [base_label(plain(label)) for label in vocabulary.labels]
    bases = jnp.asarray(np.unique(names, return_inverse=True)[1], jnp.int32)
    return jnp.where(bases == bases[labels][..., None], jax.nn.softmax(scores), 0).sum(-1)


def _keeping(system: System, scores: MoveScores, choices: Choices, kept: Kept) -> MoveScores:
    """Rule out the moves that would lose a kept arc. `kept` has a row for each state."""
    moves = choices.moves
    allowed = jax.vmap(system.keeps)(choices.state, kept.heads, jnp.asarray(moves.index))
    # A kept label replaces the model's, so more than one would only fill a beam with copies.
    is_settled = jnp.take_along_axis(kept.has_label, (moves.dependent - 1).clip(0), 1)
    is_spare = is_settled[..., None] & (scores < scores.max(-1, keepdims=True))
    return jnp.where(allowed[..., None] & ~(is_spare & moves.is_arc[..., None]), scores, WORST)
