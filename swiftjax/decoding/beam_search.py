"""Beam search over labelled moves.

The best `width` labelled moves lie among the `width` moves whose best labels score highest. So each
step first picks those moves, and only then ranks labels, over a far shorter list.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from swiftjax.decoding.loop import (
    ILLEGAL,
    Scorer,
    Scores,
    each_state,
    fold_chunks,
    repeat,
    score,
    start,
)
from swiftjax.systems.base import State, System

Tree = TypeVar("Tree")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Beam:
    """Each sentence's derivations, best first. Two may build the same tree.

    A slot with no derivation, as when there are fewer than the width, has the score -inf.
    """

    heads: Int[Array, "sentences width capacity"]
    labels: Int[Array, "sentences width capacity"]
    scores: Float[Array, "sentences width"]


class _Hypotheses(NamedTuple):
    states: State
    totals: Float[Array, "sentences width"]
    steps: Int[Array, "sentences width"]


class _BestMoves(NamedTuple):
    """Each hypothesis's best moves, scored by their best labels."""

    scores: Float[Array, "sentences width kept"]
    indices: Int[Array, "sentences width kept"]
    log_sum: Float[Array, "sentences width"]
    """The normalizer, over all the hypothesis's labelled moves."""


def beam(
    system: System[Any],
    scorer: Scorer,
    lengths: Int[ArrayLike, " sentences"],
    capacity: int,
    width: int,
    *,
    log_softmax: bool = True,
    length_normalize: bool = False,
    unroll: int = 1,
) -> Beam:
    """Search for the derivations with the highest total score.

    With `log_softmax`, the scores of each state's legal labelled moves are first turned into
    log-probabilities. With `length_normalize`, totals are divided by the number of moves. Ties go
    to the higher step score, then to the lower index. `unroll` is as for `greedy`.
    """
    if width < 1:
        raise ValueError(f"the beam width must be at least 1, not {width}")

    def ranking(totals: Array, steps: Array) -> Array:
        return totals / jnp.maximum(steps, 1) if length_normalize else totals

    def extend(
        old: _Hypotheses, raw: Float[Array, "sentences width n"], log_sum: Array
    ) -> tuple[Array, ...]:
        """Pick the best extensions. Return their parents, places in `raw`, totals and lengths."""
        # A finished hypothesis keeps its slot through one move that does nothing and scores 0.
        is_final = each_state(system.is_final)(old.states)[..., None]
        gain = jnp.where(is_final, 0, raw - log_sum[..., None] if log_softmax else raw)
        exists = jnp.where(is_final, jnp.arange(raw.shape[-1]) == 0, raw > ILLEGAL)
        totals = jnp.where(exists, old.totals[..., None] + gain, -jnp.inf)
        steps = old.steps[..., None] + ~is_final
        # Normalizing can round two scores of one state together. A beam of one has only that state,
        # and its raw scores keep it in step with greedy search.
        tie_break = raw if width == 1 else gain
        chosen = _top(_flat(ranking(totals, steps)), _flat(tie_break), width)
        parent, place = jnp.divmod(chosen, raw.shape[-1])
        return parent, place, _take(_flat(totals), chosen), _take(steps[..., 0], parent)

    def step(old: _Hypotheses) -> _Hypotheses:
        best = fold_chunks(
            system, scorer, old.states, partial(_summarize, width), partial(_merge, width)
        )
        parent, place, move_totals, _ = extend(old, best.scores, best.log_sum)
        index = _take(_flat(best.indices), parent * best.indices.shape[-1] + place)
        picked = _take(old, parent)
        picked = picked._replace(totals=jnp.where(move_totals > -jnp.inf, picked.totals, -jnp.inf))

        label_scores = score(system, scorer, picked.states, index[..., None])[..., 0, :]
        pick, label, totals, steps = extend(picked, label_scores, _take(best.log_sum, parent))
        states = each_state(system.step)(
            _take(old.states, _take(parent, pick)), _take(index, pick), label
        )
        return _Hypotheses(states, totals, steps)

    def is_done(now: _Hypotheses) -> Array:
        return (each_state(system.is_final)(now.states) | (now.totals == -jnp.inf)).all()

    states = start(system, lengths, capacity, width)
    zeros = jnp.zeros_like(states.length)
    first = _Hypotheses(
        states, jnp.where(jnp.arange(width) == zeros, jnp.float32(0), -jnp.inf), zeros
    )
    last = repeat(step, is_done, first, system.step_limit(capacity), unroll)
    return Beam(
        last.states.heads[..., 1:-1],
        last.states.labels[..., 1:-1],
        ranking(last.totals, last.steps),
    )


def _summarize(width: int, scores: Scores, first: Int[Array, ""]) -> _BestMoves:
    by_move = scores.max(-1)
    peak = by_move.max(-1)
    log_sum = peak + jnp.log(jnp.exp(scores - peak[..., None, None]).sum((-2, -1)))
    # Room for `width` moves, so that merging keeps the shape.
    padding = ((0, 0), (0, 0), (0, max(0, width - by_move.shape[-1])))
    by_move = jnp.pad(by_move, padding, constant_values=ILLEGAL)
    return _BestMoves(
        by_move, jnp.broadcast_to(first + jnp.arange(by_move.shape[-1]), by_move.shape), log_sum
    )


def _merge(width: int, old: _BestMoves, new: _BestMoves) -> _BestMoves:
    scores, places = lax.top_k(jnp.concatenate([old.scores, new.scores], -1), old.scores.shape[-1])
    indices = jnp.take_along_axis(jnp.concatenate([old.indices, new.indices], -1), places, -1)
    return _BestMoves(scores, indices, jnp.logaddexp(old.log_sum, new.log_sum))


def _top(
    keys: Float[Array, "sentences n"], tie_break: Float[Array, "sentences n"], count: int
) -> Int[Array, "sentences count"]:
    """Return the places of the best entries in order: by key, then tie-break, then lower place."""
    # A sort of everything is far slower than two `top_k`s and a sort of the winners.
    cutoff = lax.top_k(keys, count)[0].min(-1, keepdims=True)  # A slice would make it a sort.
    _, places = lax.top_k(
        jnp.where(keys > cutoff, jnp.inf, jnp.where(keys == cutoff, tie_break, -jnp.inf)), count
    )
    return lax.sort((-_take(keys, places), -_take(tie_break, places), places), num_keys=3)[2]


def _flat(array: Array) -> Array:
    return array.reshape(len(array), -1)


def _take(tree: Tree, places: Int[Array, "sentences count"]) -> Tree:
    """Pick along the second axis of every array, for each sentence."""
    return jax.tree.map(
        lambda array: jax.vmap(lambda row, at: row.at[at].get(mode="promise_in_bounds"))(
            array, places
        ),
        tree,
    )
