"""Beam search over labelled moves.

The best `width` labelled moves lie among the `width` moves whose best labels score highest. So each
step first picks those moves, and only then ranks labels, over a far shorter list.

A hypothesis is a parser state with the total score of the moves that led to it. `loop.py` defines
lanes, turns and chunks.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from swiftjax.decoding.exporting import exportable
from swiftjax.decoding.loop import Turn, decode_sentences
from swiftjax.decoding.scoring import ILLEGAL, Scorer, score_moves, take, where
from swiftjax.model.layers import best_score
from swiftjax.systems.base import State, System


@exportable
@dataclass(frozen=True)
class Beam:
    """The trees in each sentence's final beam, best first, with their scores.

    Two derivations may build the same tree. If there are fewer derivations than the width, the
    remaining entries have the score -inf.
    """

    heads: Int[Array, "sentences width capacity"]
    labels: Int[Array, "sentences width capacity"]
    scores: Float[Array, "sentences width"]


class Hypotheses(NamedTuple):
    """The beams of a batch, with `width` consecutive hypotheses for each sentence."""

    states: State
    totals: Float[Array, " states"]
    """The sum of the moves' scores, or -inf for an unused place in the beam."""
    steps: Int[Array, " states"]
    """The number of moves made."""


class Origins(NamedTuple):
    """Back-pointers: the hypothesis that each one extends, and the move and label that it adds."""

    parent: Int[Array, " states"]
    move: Int[Array, " states"]
    label: Int[Array, " states"]


class _Candidates(NamedTuple):
    """Each hypothesis's best moves among those scored so far, each with its best label's score."""

    scores: Float[Array, "states kept"]
    indices: Int[Array, "states kept"]
    log_sum: Float[Array, " states"]
    """The log of the softmax's denominator, over all the labelled moves scored so far."""
    scored: Int[Array, " states"]
    """How many of the hypothesis's moves have been scored."""


_Carry = tuple[Hypotheses, _Candidates]
_LEAST_CHUNK = 8
"""The smallest chunk. It is above greedy search's, as a lane waits for its slowest hypothesis."""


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
    """Return the `width` best derivations that beam search finds for each sentence.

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
    """Beam search as a `Searcher` for the decode loop. `beam` explains the fields."""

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
        rows = jnp.arange(lengths.shape[0], dtype=jnp.int32)
        totals = jnp.where(rows % self.width == 0, jnp.float32(0), -jnp.inf)
        return Hypotheses(states, totals, jnp.zeros_like(rows)), self._no_candidates(states)

    def turn(self, scorer: Scorer, carry: _Carry) -> tuple[_Carry, Turn]:
        """Score one more chunk of moves, and step in the lanes that have then scored them all."""
        old, candidates = carry
        rows = jnp.arange(old.totals.shape[0])
        candidates, has_labels = self._score_chunk(scorer, old, candidates)
        is_ready = self._is_ready(old, candidates)
        # In a lane that is not ready, each hypothesis is its own parent and makes no move.
        waiting = Origins(rows, jnp.full_like(rows, -1), 0 * rows), old.totals, old.steps
        origins, totals, steps = where(
            is_ready, self._chosen(scorer, old, candidates, has_labels), waiting
        )
        parents = take(old.states, origins.parent)
        move = jax.vmap(self.system.checked_move)(parents, origins.move)
        states = jax.vmap(self.system.step)(parents, origins.move, origins.label)
        new = Hypotheses(states, totals, steps)
        ends = self.is_spent(new).reshape(-1, self.width).all(1)
        made = Turn(origins.parent, move, origins.label, ends, self.ranking(totals, steps))
        return (new, where(is_ready, self._no_candidates(new.states), candidates)), made

    def step(self, scorer: Scorer, old: Hypotheses) -> tuple[Hypotheses, Origins]:
        """Advance every beam by one move, however many chunks that takes. Training uses this."""
        candidates, has_labels = self._score_chunk(scorer, old, self._no_candidates(old.states))
        if not self._is_one_chunk(old.states):
            candidates = lax.while_loop(
                lambda candidates: ~self._is_ready(old, candidates).all(),
                lambda candidates: self._score_chunk(scorer, old, candidates)[0],
                candidates,
            )
        origins, totals, steps = self._chosen(scorer, old, candidates, has_labels)
        parents = take(old.states, origins.parent)
        states = jax.vmap(self.system.step)(parents, origins.move, origins.label)
        return Hypotheses(states, totals, steps), origins

    def is_spent(self, now: Hypotheses) -> Bool[Array, " states"]:
        """Mark the hypotheses that cannot be extended, being finished or unused."""
        return jax.vmap(self.system.is_final)(now.states) | (now.totals == -jnp.inf)

    def ranking(self, totals: Array, steps: Array) -> Array:
        """Return the score by which hypotheses are ranked: the total, or its mean per move."""
        return totals / jnp.maximum(steps, 1) if self.length_normalize else totals

    def _is_one_chunk(self, states: State) -> bool:
        """Tell whether a single chunk holds all of a state's moves."""
        return self.chunk(states.capacity) == self.system.move_count(states.capacity)

    def _no_candidates(self, states: State) -> _Candidates:
        count = states.length.shape[0]
        moves = self.system.move_count(states.capacity)
        kept = moves if self._is_one_chunk(states) else min(self.width, moves)
        shape = count, kept
        return _Candidates(
            jnp.full(shape, ILLEGAL, jnp.float32),
            jnp.zeros(shape, jnp.int32),
            jnp.full(count, -jnp.inf, jnp.float32),
            jnp.zeros(count, jnp.int32),
        )

    def _score_chunk(
        self, scorer: Scorer, now: Hypotheses, old: _Candidates
    ) -> tuple[_Candidates, bool]:
        """Score the next chunk of moves, and merge them into the candidates.

        Also return whether the scorer gives more than one label.
        """
        size = self.chunk(now.states.capacity)
        indices = old.scored[:, None] + jnp.arange(size, dtype=jnp.int32)
        scores = score_moves(self.system, scorer, now.states, indices, self.width)
        by_move = best_score(scores)
        peak = by_move.max(-1)
        log_sum = peak + jnp.log(jnp.exp(scores - peak[:, None, None]).sum((1, 2)))
        if not self._is_one_chunk(now.states):
            by_move, places = lax.top_k(jnp.hstack([old.scores, by_move]), old.scores.shape[1])
            indices = jnp.take_along_axis(jnp.hstack([old.indices, indices]), places, 1)
            log_sum = jnp.logaddexp(old.log_sum, log_sum)
        return _Candidates(by_move, indices, log_sum, old.scored + size), scores.shape[-1] > 1

    def _is_ready(self, now: Hypotheses, candidates: _Candidates) -> Bool[Array, " lanes"]:
        """Mark the lanes in which every live hypothesis has had all its legal moves scored."""
        has_all = candidates.scored >= jax.vmap(self.system.move_bound)(now.states)
        return (has_all | self.is_spent(now)).reshape(-1, self.width).all(1)

    def _chosen(
        self, scorer: Scorer, old: Hypotheses, candidates: _Candidates, has_labels: bool
    ) -> tuple[Origins, Float[Array, " states"], Int[Array, " states"]]:
        """Choose the next beam. Return its back-pointers, totals and numbers of steps.

        The moves are chosen first. They are then scored again, to rank all their labels.
        """
        parent, place, totals, steps = self._extend(old, candidates.scores, candidates.log_sum)
        index = candidates.indices[parent, place]
        if not has_labels:
            return Origins(parent, index, 0 * index), totals, steps
        picked = take(old, parent)
        picked = picked._replace(totals=jnp.where(totals > -jnp.inf, picked.totals, -jnp.inf))
        scores = score_moves(self.system, scorer, picked.states, index[:, None], self.width)
        pick, label, totals, steps = self._extend(picked, scores[:, 0], candidates.log_sum[parent])
        return Origins(parent[pick], index[pick], label), totals, steps

    def _extend(
        self, old: Hypotheses, raw: Float[Array, "states n"], log_sum: Array
    ) -> tuple[Array, ...]:
        """Pick each sentence's `width` best extensions, given the scorer's `raw` score for each.

        Return their parents, their columns in `raw`, their totals and their numbers of steps.
        """
        width, rows = self.width, jnp.arange(raw.shape[0])
        count = raw.shape[1]
        # A finished hypothesis stays in the beam through one move that does nothing and scores 0.
        is_final = jax.vmap(self.system.is_final)(old.states)
        raw = jnp.where(
            is_final[:, None] & (jnp.arange(count) == 0), 0, _without_negative_zero(raw)
        )
        gain = raw - jnp.where(is_final, 0, log_sum)[:, None] if self.log_softmax else raw
        totals = jnp.where(raw > ILLEGAL, old.totals[:, None] + gain, -jnp.inf)
        steps = old.steps + ~is_final
        keys = self.ranking(totals, steps[:, None])
        # Normalizing can round two scores of one state together. A beam of one has only that state,
        # and its raw scores keep it in step with greedy search.
        tie_break = raw if width == 1 else gain
        chosen = _top(
            keys.reshape(-1, width * count), tie_break.reshape(-1, width * count), width
        ).ravel()
        parent = rows - rows % width + chosen // count
        place = chosen % count
        return parent, place, totals[parent, place], steps[parent]


def _without_negative_zero(scores: Array) -> Array:
    """Replace -0.0 with 0.0, since `top_k` ranks it lower where `argmax` sees a tie."""
    return jnp.where(scores == 0, 0, scores)


def _top(
    keys: Float[Array, "sentences n"], tie_break: Float[Array, "sentences n"], count: int
) -> Int[Array, "sentences count"]:
    """Return the indices of the `count` best entries in order: by key, tie-break, then lower index."""
    # Two `top_k`s and a sort of the winners are far faster than a sort of everything. The cutoff
    # comes from `min`, since XLA turns a `top_k` that is sliced into just such a sort.
    cutoff = lax.top_k(keys, count)[0].min(1, keepdims=True)
    contest = jnp.where(keys > cutoff, jnp.inf, jnp.where(keys == cutoff, tie_break, -jnp.inf))
    _, places = lax.top_k(contest, count)
    keys, tie_break = (jnp.take_along_axis(array, places, 1) for array in (keys, tie_break))
    return lax.sort((-keys, -tie_break, places), num_keys=3)[2]
