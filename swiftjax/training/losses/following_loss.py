"""The local loss on a path that the model chooses: among correct moves, or when exploring, any."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from swiftjax.decoding.scoring import ILLEGAL, score_moves
from swiftjax.model.network import BatchScorer
from swiftjax.systems.base import NO_WORD, Move, State
from swiftjax.training.data.examples import Candidates
from swiftjax.training.losses.lanes import Columns, Lanes
from swiftjax.training.losses.static_loss import ANY_LABEL, Oracle, candidate_losses

_CANDIDATES_PER_SLOT = 4
"""The size of a chunk of candidates, for each slot of the batch."""

_Allows = Callable[[Any, Array, Array], Bool[Array, " moves"]]
"""Marks the correct moves, given a state, the gold heads and the moves' indices."""


class _Seen(NamedTuple):
    """The record of one step: each state's moves, and which of them are correct."""

    moves: Move
    context: Int[Array, "*states context"]
    is_correct: Bool[Array, "*states moves"]
    labels: Int[Array, "*states moves"]


def following_loss(
    lanes: Lanes, explore_rate: ArrayLike | None, has_free_words: bool = False
) -> Float[Array, ""]:
    """Return a batch's summed local loss, over the states that the model's own choices lead to.

    With an `explore_rate`, the oracle is the dynamic one. Otherwise, where some heads are unknown,
    a move is correct if it keeps all those that are known.
    """
    system = lanes.system
    is_dynamic = explore_rate is not None
    allows: _Allows | None = system.keeps if has_free_words else None
    if is_dynamic:
        allows = lambda *given: system.costs(*given) == 0  # noqa: E731

    def step(states: State, columns: Columns, number: Array) -> tuple[State, Array, _Seen]:
        gold = lanes.gold(columns)
        moves = jax.vmap(system.moves)(states)
        labels = gold.labels_of(moves)
        best, on_target, is_allowed = _survey(lanes, columns, states, labels, allows)
        is_correct = (
            is_allowed & moves.legal if allows else jax.vmap(system.oracle)(states, gold.heads)
        )
        if lanes.shard.candidates is not None:  # A whole tree has its path among those.
            is_word = jnp.arange(lanes.time) < states.length[:, None]
            is_correct &= (is_word & (gold.heads == NO_WORD)).any(-1, keepdims=True)
        index = jnp.where(is_correct, on_target, ILLEGAL).argmax(-1)
        if explore_rate is not None:
            dice = lanes.dice._replace(key=jax.random.fold_in(lanes.dice.key, 1))
            noise = dice.noise(lanes.identities(lanes.rows, number))
            index = jnp.where(noise.uniform() < explore_rate, best.argmax(-1), index)
        after = jax.vmap(system.step)(states, index)
        seen = _Seen(moves, jax.vmap(system.context)(states), is_correct, labels)
        return after, jax.vmap(system.is_final)(after) | ~is_correct.any(-1), seen

    start = jax.vmap(lambda length: system.init(length, lanes.time))
    columns, _, seen = lanes.run(start, step)
    return _loss(lanes, columns, seen, "dynamic" if is_dynamic and not has_free_words else "set")


def _survey(
    lanes: Lanes,
    columns: Columns,
    states: State,
    labels: Int[Array, "rows moves"],
    allows: _Allows | None,
) -> tuple[Float[Array, "rows moves"], Float[Array, "rows moves"], Bool[Array, "rows moves"]]:
    """Return each move's score with its best label and with its gold one, and whether it is
    allowed.
    """
    system = lanes.system
    scorer = lanes.scorer(columns)
    gold = lanes.gold(columns)
    rows, count = labels.shape
    size = system.moves_at_once(states.capacity)

    def chunk(number: Array, found: tuple[Array, ...]) -> tuple[Array, ...]:
        first = jnp.minimum(number * size, count - size)
        indices = jnp.broadcast_to(first + jnp.arange(size), (rows, size))
        scores = score_moves(system, scorer, states, indices, width=1)
        wanted = lax.dynamic_slice_in_dim(labels, first, size, 1)
        best = scores.max(-1)
        on_target = jnp.take_along_axis(scores, wanted[..., None], -1)[..., 0]
        is_allowed = jax.vmap(allows)(states, gold.heads, indices) if allows else indices < 0
        pieces = best, jnp.where(wanted == ANY_LABEL, best, on_target), is_allowed
        return tuple(
            lax.dynamic_update_slice_in_dim(whole, piece, first, 1)
            for whole, piece in zip(found, pieces, strict=True)
        )

    nothing = jnp.full(labels.shape, ILLEGAL, jnp.float32)
    chunks = -(-jax.vmap(system.move_bound)(states).max() // size)
    return lax.fori_loop(0, chunks, chunk, (nothing, nothing, jnp.zeros(labels.shape, bool)))


def _loss(lanes: Lanes, columns: Int[Array, "steps rows"], seen: _Seen, oracle: Oracle) -> Array:
    """Return the loss of the recorded states.

    Their legal moves are scored again in chunks of whole states, since their number varies.
    """
    _, rows, count = seen.labels.shape
    is_candidate = (seen.moves.legal & seen.is_correct.any(-1, keepdims=True)).reshape(-1, count)
    sizes = is_candidate.sum(-1)
    every = jnp.arange(is_candidate.size)
    ends = jnp.cumsum(sizes)
    places = jnp.where(is_candidate.ravel(), jnp.cumsum(is_candidate) - 1, len(every))
    candidates_in_order = jnp.zeros_like(every).at[places].set(every, mode="drop")
    room = max(count, _CANDIDATES_PER_SLOT * rows * lanes.time)

    def chunk_loss(score: BatchScorer, first: Array) -> tuple[Array, Array]:
        numbers = first + jnp.arange(room)
        state, index = jnp.divmod(candidates_in_order[numbers], count)
        step, row = jnp.divmod(state, rows)
        is_real = (numbers < ends[-1]) & (ends[state] <= first + room)
        moves, is_correct, labels = jax.tree.map(
            lambda array: array[step, row, index], (seen.moves, seen.is_correct, seen.labels)
        )
        opens_state = numbers == (ends - sizes)[state]
        context = seen.context[step, row]
        locate = lanes.locate(row, columns[step, row])
        scores = score.singly(locate, moves, context, lanes.noise(row, step * count + index))
        candidates = Candidates._make((moves, context, opens_state, is_correct))
        losses = candidate_losses(scores, candidates, labels, is_real, oracle)
        return losses.sum(), first + is_real.sum()

    return _sum_of_chunks(chunk_loss, lanes.score, ends[-1])


def _sum_of_chunks(
    chunk_loss: Callable[[Any, Array], tuple[Array, Array]], weights: Any, end: Array
) -> Float[Array, ""]:
    """Return the sum of `chunk_loss` over the candidates up to `end`, with its gradient.

    JAX cannot differentiate a loop of unknown length, so the loop sums the gradient itself.
    """
    fixed = lax.stop_gradient(weights)

    def add(loop: tuple[Array, Any]) -> tuple[Array, Any]:
        first, sums = loop
        (loss, following), gradient = jax.value_and_grad(chunk_loss, has_aux=True)(fixed, first)
        return following, jax.tree.map(jnp.add, sums, (loss, gradient))

    zeros = jax.tree.map(jnp.zeros_like, (jnp.float32(0), fixed))
    _, (total, gradient) = lax.while_loop(lambda loop: loop[0] < end, add, (0 * end, zeros))
    # These terms are zero, and their gradient is the one that was summed.
    terms = jax.tree.map(lambda slope, x, at: (slope * (x - at)).sum(), gradient, weights, fixed)
    return total + sum(jax.tree.leaves(terms))
