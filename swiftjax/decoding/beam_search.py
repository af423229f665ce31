"""Beam search over labelled moves.

The best `width` labelled moves lie among the `width` moves whose best labels score highest. So each
step first picks those moves, and only then ranks labels, over a far shorter list.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from swiftjax.decoding.loop import Turn, decode_sentences
from swiftjax.decoding.scoring import ILLEGAL, Scorer, score_moves, take, where
from swiftjax.systems.base import State, System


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


class _Survey(NamedTuple):
    """Each hypothesis's best moves so far, scored by their best labels."""

    scores: Float[Array, "states kept"]
    indices: Int[Array, "states kept"]
    log_sum: Float[Array, " states"]
    """The normalizer, over all the hypothesis's labelled moves."""
    scored: Int[Array, " states"]


_Carry = tuple[Hypotheses, _Survey]
_LEAST_CHUNK = 8
"""A lane waits for its deepest hypothesis, so it scores more moves in a turn than greedy search."""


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
    search = BeamSearch(system, width, log_softmax, length_normalize)
    heads, labels, scores = decode_sentences(search, scorer, lengths, capacity, unroll)
    return Beam(heads, labels, scores[..., 0])


@dataclass(frozen=True)
class BeamSearch:
    system: System[Any]
    width: int
    log_softmax: bool
    length_normalize: bool = False

    def chunk(self, capacity: int) -> int:
        wanted = max(self.system.moves_at_once(capacity), _LEAST_CHUNK)
        return min(wanted, self.system.move_count(capacity))

    def start(self, lengths: Int[Array, " lanes"], capacity: int) -> _Carry:
        lengths = jnp.repeat(lengths, self.width)
        states = jax.vmap(lambda length: self.system.init(length, capacity))(lengths)
        rows = jnp.arange(len(lengths), dtype=jnp.int32)
        totals = jnp.where(rows % self.width == 0, jnp.float32(0), -jnp.inf)
        return Hypotheses(states, totals, jnp.zeros_like(rows)), self._no_survey(states)

    def turn(self, scorer: Scorer, carry: _Carry) -> tuple[_Carry, Turn]:
        """Score one more chunk of moves, and step in the lanes that have then scored them all."""
        old, rows = carry[0], jnp.arange(len(carry[0].totals))
        survey, has_labels = self._surveyed(scorer, *carry)
        is_ready = self._is_ready(old, survey)
        waiting = Origins(rows, jnp.full_like(rows, -1), 0 * rows), old.totals, old.steps
        origins, totals, steps = where(
            is_ready, self._chosen(scorer, old, survey, has_labels), waiting
        )
        parents = take(old.states, origins.parent)
        move = jax.vmap(self.system.checked_move)(parents, origins.move)
        new = Hypotheses(jax.vmap(self.system.step)(parents, *origins[1:]), totals, steps)
        ends = self.is_spent(new).reshape(-1, self.width).all(1)
        made = Turn(origins.parent, move, origins.label, ends, self.ranking(totals, steps))
        return (new, where(is_ready, self._no_survey(new.states), survey)), made

    def step(self, scorer: Scorer, old: Hypotheses) -> tuple[Hypotheses, Origins]:
        """Step in every lane, however many chunks that takes, which is how training follows it."""
        survey, has_labels = self._surveyed(scorer, old, self._no_survey(old.states))
        if not self._is_one_chunk(old.states):
            survey = lax.while_loop(
                lambda survey: ~self._is_ready(old, survey).all(),
                lambda survey: self._surveyed(scorer, old, survey)[0],
                survey,
            )
        origins, totals, steps = self._chosen(scorer, old, survey, has_labels)
        states = jax.vmap(self.system.step)(take(old.states, origins.parent), *origins[1:])
        return Hypotheses(states, totals, steps), origins

    def is_spent(self, now: Hypotheses) -> Bool[Array, " states"]:
        return jax.vmap(self.system.is_final)(now.states) | (now.totals == -jnp.inf)

    def ranking(self, totals: Array, steps: Array) -> Array:
        return totals / jnp.maximum(steps, 1) if self.length_normalize else totals

    def _is_one_chunk(self, states: State) -> bool:
        return self.chunk(states.capacity) == self.system.move_count(states.capacity)

    def _no_survey(self, states: State) -> _Survey:
        count, moves = len(states.length), self.system.move_count(states.capacity)
        shape = count, moves if self._is_one_chunk(states) else min(self.width, moves)
        return _Survey(
            jnp.full(shape, ILLEGAL, jnp.float32),
            jnp.zeros(shape, jnp.int32),
            jnp.full(count, -jnp.inf, jnp.float32),
            jnp.zeros(count, jnp.int32),
        )

    def _surveyed(self, scorer: Scorer, now: Hypotheses, old: _Survey) -> tuple[_Survey, bool]:
        """Add the next chunk of moves. Also tell whether the scorer has several labels."""
        size = self.chunk(now.states.capacity)
        indices = old.scored[:, None] + jnp.arange(size, dtype=jnp.int32)
        scores = score_moves(self.system, scorer, now.states, indices, self.width)
        by_move = _one_zero(scores.max(-1))
        peak = by_move.max(-1)
        log_sum = peak + jnp.log(jnp.exp(scores - peak[:, None, None]).sum((1, 2)))
        if not self._is_one_chunk(now.states):
            by_move, places = lax.top_k(jnp.hstack([old.scores, by_move]), old.scores.shape[1])
            indices = jnp.take_along_axis(jnp.hstack([old.indices, indices]), places, 1)
            log_sum = jnp.logaddexp(old.log_sum, log_sum)
        return _Survey(by_move, indices, log_sum, old.scored + size), scores.shape[-1] > 1

    def _is_ready(self, now: Hypotheses, survey: _Survey) -> Bool[Array, " lanes"]:
        has_all = survey.scored >= jax.vmap(self.system.move_bound)(now.states)
        return (has_all | self.is_spent(now)).reshape(-1, self.width).all(1)

    def _chosen(
        self, scorer: Scorer, old: Hypotheses, survey: _Survey, has_labels: bool
    ) -> tuple[Origins, Float[Array, " states"], Int[Array, " states"]]:
        """Return the best labelled moves, with their totals and their numbers of steps."""
        parent, place, totals, steps = self._extend(old, survey.scores, survey.log_sum)
        index = survey.indices[parent, place]
        if not has_labels:
            return Origins(parent, index, 0 * index), totals, steps
        picked = take(old, parent)
        picked = picked._replace(totals=jnp.where(totals > -jnp.inf, picked.totals, -jnp.inf))
        scores = score_moves(self.system, scorer, picked.states, index[:, None], self.width)
        pick, label, totals, steps = self._extend(picked, scores[:, 0], survey.log_sum[parent])
        return Origins(parent[pick], index[pick], label), totals, steps

    def _extend(
        self, old: Hypotheses, raw: Float[Array, "states n"], log_sum: Array
    ) -> tuple[Array, ...]:
        """Pick the best extensions. Return their parents, places in `raw`, totals and lengths."""
        width, rows = self.width, jnp.arange(len(raw))
        # A finished hypothesis keeps its slot through one move that does nothing and scores 0.
        is_final, count = jax.vmap(self.system.is_final)(old.states), raw.shape[1]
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
