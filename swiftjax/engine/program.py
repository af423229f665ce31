"""What is compiled for each stage of a parse: the encoder, the tagger and the search."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from swiftjax.decoding.agreement import Agreeing
from swiftjax.decoding.beam_search import BeamSearch
from swiftjax.decoding.greedy_search import GreedySearch
from swiftjax.decoding.loop import Searcher, decode_rows
from swiftjax.decoding.once_only import OnceOnly
from swiftjax.decoding.scoring import WORST, Choices
from swiftjax.engine.search import Encoding, Search, Tagging
from swiftjax.engine.tuning import LONGEST, unrolled
from swiftjax.model.columns import Filled
from swiftjax.model.encoders import TagInputs
from swiftjax.model.layers import WordVectors, first_best
from swiftjax.model.matmul import precision
from swiftjax.model.network import Network, build_network, fill
from swiftjax.model.registry import own_parts
from swiftjax.model.scorers import locator
from swiftjax.storage.models import Model
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.systems.base import MoveScores, System
from swiftjax.trees.kept_arcs import Kept
from swiftjax.trees.sentence import base_label, plain

Grid = Int[Array, "3 rows time"]


def program_of(model: Model, stage: Any) -> Callable[..., list[Array]]:
    """Return a function of a stage's weights and inputs."""
    run: Any = {Encoding: _encode, Tagging: _tag, Search: _find_trees}[type(stage)]
    unread: Any = dict.fromkeys(model.weights)

    def function(weights: dict[str, Array], *inputs: Array) -> list[Array]:
        with precision(stage.bfloat16):
            structure = model.structure, own_parts(model.config)
            network = nnx.clone(
                _blank_network(_ByStructure(structure, replace(model, weights=unread)))
            )
            fill(network, unread | weights)
            return list(run(network, model.vocabulary, stage, *inputs))

    return function


@dataclass(frozen=True)
class _ByStructure:
    structure: object
    model: Model = field(compare=False)


@lru_cache(1)
def _blank_network(key: _ByStructure) -> Network:
    """Building one takes as long as tracing a small stage."""
    return build_network(key.model.config, key.model.vocabulary, key.model.weights)


def unpacked(
    grid: Grid, unroll: int = 1
) -> tuple[Int[Array, "time rows"], Bool[Array, "time rows"], Filled]:
    """Return each slot's row of features, where a sentence or padding begins, and how far words go."""
    places, lengths, is_word = grid
    filled = Filled.of(lengths, unrolled(unroll, grid.shape[-1]))
    return places.T, ((lengths > 0) | (is_word == 0)).T, filled


def _encode(
    network: Network, _: Vocabulary, stage: Encoding, features: Array, grid: Grid
) -> tuple[WordVectors, TagInputs]:
    return network.encode_distinct(features, *unpacked(grid, stage.unroll))


def _tag(
    network: Network,
    vocabulary: Vocabulary,
    stage: Tagging,
    x: TagInputs,
    grid: Grid,
    labels: Int[Array, "trees rows time"],
) -> list[Int[Array, "rows time"]]:
    """The tags agree with the best tree, and are the same whichever of them are asked for."""
    agreeing, columns = _agreeing(vocabulary), list(vocabulary.tags)
    needed = columns[: columns.index(stage.outputs[-1]) + 1] if agreeing else stage.outputs

    def best(x: TagInputs, roles: Int[Array, "time rows"]) -> list[Int[Array, "time rows"]]:
        scores = {column: network.encoder.taggers[column](x) for column in needed}
        tags = agreeing.best_tags(scores, roles) if agreeing else jax.tree.map(first_best, scores)
        return [tags[column] for column in stage.outputs]

    _, begins, filled = unpacked(grid)
    roles = agreeing.roles(labels[0].T.clip(0), begins) if agreeing else labels[0].T
    # A whole batch's scores would be its largest array, and mapping that memory afresh for each
    # batch costs a CPU more than the product does.
    return [tags.T for tags in filled.in_blocks(best, x, roles)]


def _agreeing(vocabulary: Vocabulary) -> Agreeing | None:
    return Agreeing(vocabulary, vocabulary.agreement) if vocabulary.agreement else None


def _find_trees(
    network: Network,
    vocabulary: Vocabulary,
    search: Search,
    vectors: WordVectors,
    tag_inputs: TagInputs,
    grid: Grid,
    arcs: Grid | None = None,
) -> list[Array]:
    """Return the arrays of `search.outputs`, as [trees, rows, time]."""
    lengths, (_, begins, _), system = grid[1], unpacked(grid), network.system
    kept: Any = None if arcs is None else Kept(arcs[0], arcs[1] > 0, arcs[2])  # type: ignore[arg-type]
    (rows, time), batch_scorer = lengths.shape, network.batch_scorer(vectors)
    once_only = OnceOnly(vocabulary) if vocabulary.once_only else None
    score = batch_scorer.with_labels if search.ranks_labels else batch_scorer
    labels_last = network.labels_last and not search.ranks_labels
    agreeing = _agreeing(vocabulary)
    fits = agreeing.label_scores(network.encoder.taggers["upos"](tag_inputs)) if agreeing else None

    def scorer(choices: Choices, columns: Int[Array, " states"]) -> MoveScores:
        locate = locator(choices.sentence * time + columns, time, rows)
        scores = score(locate, choices.moves, choices.context)
        words = choices.sentence[:, None], columns[:, None] + jnp.arange(choices.state.capacity)
        given = kept and Kept(*(column[words] for column in kept))
        if fits is not None and not labels_last:
            moves, by_slot = choices.moves, fits.reshape(time * rows, -1)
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


def _shares(
    vocabulary: Vocabulary, scores: Float[Array, "*words labels"], labels: Int[Array, "*words"]
) -> Float[Array, "*words"]:
    """Sum the probabilities of the labels that differ from each word's only in their subtype."""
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
