"""Beam search over labelled moves.

The best `width` labelled moves lie among the `width` moves whose best labels score highest. So each
step first picks those moves, and only then ranks labels, over a far shorter list.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from swiftjax.decoding.loop import ILLEGAL, Scorer, Scoring, repeat, take
from swiftjax.systems.base import MoveScores, State, System


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Beam:
    """Each sentence's derivations, best first. Two may build the same tree.

    A slot with no derivation, as when there are fewer than the width, has the score -inf.
    """

    heads: Int[Array, "sentences width capacity"]
    labels: Int[Array, "sentences width capacity"]
    scores: Float[Array, "sentences width"]


class Hypotheses(NamedTuple):
    """`width` rows for each sentence."""

    states: State
    totals: Float[Array, " states"]
    steps: Int[Array, " states"]


class Origins(NamedTuple):
    """How each hypothesis came from one of the step before."""

    parent: Int[Array, " states"]
    move: Int[Array, " states"]
    label: Int[Array, " states"]


class _BestMoves(NamedTuple):
    """Each hypothesis's best moves, scored by their best labels."""

    scores: Float[Array, "states kept"]
    indices: Int[Array, "states kept"]
    log_sum: Float[Array, " states"]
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
    search = BeamSearch(Scoring(system, scorer, width), log_softmax, length_normalize)
    last = repeat(
        lambda old: search.step(old)[0],
        lambda now: search.is_spent(now).all(),
        search.start(lengths, capacity),
        system.step_limit(capacity),
        unroll,
    )
    heads, labels = (
        array[:, 1:-1].reshape(-1, width, capacity)
        for array in (last.states.heads, last.states.labels)
    )
    return Beam(heads, labels, search.ranking(last.totals, last.steps).reshape(-1, width))


@dataclass(frozen=True)
class BeamSearch:
    """The search one step at a time, which is how training follows it."""

    scoring: Scoring
    log_softmax: bool
    length_normalize: bool = False

    def start(self, lengths: Int[ArrayLike, " sentences"], capacity: int) -> Hypotheses:
        states = self.scoring.start(lengths, capacity)
        rows = jnp.arange(len(states.length))
        totals = jnp.where(rows % self.scoring.width == 0, jnp.float32(0), -jnp.inf)
        return Hypotheses(states, totals, jnp.zeros_like(rows))

    def step(self, old: Hypotheses) -> tuple[Hypotheses, Origins]:
        scoring, rows = self.scoring, jnp.arange(len(old.totals))
        best = scoring.fold(old.states, partial(_summarize, scoring.width), _merge)
        parent, place, move_totals, _ = self._extend(old, best.scores, best.log_sum)
        picked, index = take(old, parent), best.indices[parent, place]
        picked = picked._replace(totals=jnp.where(move_totals > -jnp.inf, picked.totals, -jnp.inf))

        label_scores = scoring.score(picked.states, rows, index[:, None])[:, 0]
        pick, label, totals, steps = self._extend(picked, label_scores, best.log_sum[parent])
        origins = Origins(parent[pick], index[pick], label)
        states = jax.vmap(scoring.system.step)(take(old.states, origins.parent), *origins[1:])
        return Hypotheses(states, totals, steps), origins

    def is_spent(self, now: Hypotheses) -> Bool[Array, " states"]:
        return jax.vmap(self.scoring.system.is_final)(now.states) | (now.totals == -jnp.inf)

    def ranking(self, totals: Array, steps: Array) -> Array:
        return totals / jnp.maximum(steps, 1) if self.length_normalize else totals

    def _extend(
        self, old: Hypotheses, raw: Float[Array, "states n"], log_sum: Array
    ) -> tuple[Array, ...]:
        """Pick the best extensions. Return their parents, places in `raw`, totals and lengths."""
        width, rows = self.scoring.width, jnp.arange(len(raw))
        # A finished hypothesis keeps its slot through one move that does nothing and scores 0.
        is_final, count = jax.vmap(self.scoring.system.is_final)(old.states), raw.shape[1]
        raw = jnp.where(is_final[:, None] & (jnp.arange(count) == 0), 0, _one_zero(raw))
        gain = raw - jnp.where(is_final, 0, log_sum)[:, None] if self.log_softmax else raw
        totals = jnp.where(raw > ILLEGAL, old.totals[:, None] + gain, -jnp.inf)
        steps = old.steps + ~is_final
        # Normalizing can round two scores of one state together. A beam of one has only that state,
        # and its raw scores keep it in step with greedy search.
        keys, tie_break = self.ranking(totals, steps[:, None]), raw if width == 1 else gain
        chosen = _top(
            keys.reshape(-1, width * count), tie_break.reshape(-1, width * count), width
        ).ravel()
        parent, place = rows - rows % width + chosen // count, chosen % count
        return parent, place, totals[parent, place], steps[parent]


def _one_zero(scores: Array) -> Array:
    """`top_k` ranks -0.0 below 0.0, where `argmax` sees a tie."""
    return jnp.where(scores == 0, 0, scores)


def _summarize(width: int, scores: MoveScores, first: Int[Array, " states"]) -> _BestMoves:
    by_move = _one_zero(scores.max(-1))
    peak = by_move.max(-1)
    log_sum = peak + jnp.log(jnp.exp(scores - peak[:, None, None]).sum((1, 2)))
    # Room for `width` moves, so that merging keeps the shape.
    by_move = jnp.pad(
        by_move, ((0, 0), (0, max(0, width - by_move.shape[1]))), constant_values=ILLEGAL
    )
    return _BestMoves(by_move, first[:, None] + jnp.arange(by_move.shape[1]), log_sum)


def _merge(old: _BestMoves, new: _BestMoves) -> _BestMoves:
    scores, places = lax.top_k(jnp.hstack([old.scores, new.scores]), old.scores.shape[1])
    indices = jnp.take_along_axis(jnp.hstack([old.indices, new.indices]), places, 1)
    return _BestMoves(scores, indices, jnp.logaddexp(old.log_sum, new.log_sum))


def _top(
    keys: Float[Array, "sentences n"], tie_break: Float[Array, "sentences n"], count: int
) -> Int[Array, "sentences count"]:
    """Return the places of the best entries in order: by key, then tie-break, then lower place."""
    # Two `top_k`s and a sort of the winners are far faster than a sort of everything. The cutoff
    # comes from `min`, since XLA turns a `top_k` that is sliced into just such a sort.
    cutoff = lax.top_k(keys, count)[0].min(1, keepdims=True)
    contest = jnp.where(keys > cutoff, jnp.inf, jnp.where(keys == cutoff, tie_break, -jnp.inf))
    _, places = lax.top_k(contest, count)
    keys, tie_break = (jnp.take_along_axis(array, places, 1) for array in (keys, tie_break))
    return lax.sort((-keys, -tie_break, places), num_keys=3)[2]
