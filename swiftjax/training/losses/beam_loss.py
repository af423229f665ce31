"""Losses over a beam, with early update: the structured perceptron, and Andor et al. (2016).

A sentence's search stops when it ends, or when no derivation of the gold tree is left in the beam.
The loss then sets the gold derivations against all of them, by their summed raw scores.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from swiftjax.decoding.beam_search import BeamSearch, Hypotheses, Origins
from swiftjax.decoding.scoring import ILLEGAL, take
from swiftjax.systems.base import Move
from swiftjax.training.losses.lanes import Columns, Gold, Lanes
from swiftjax.training.losses.static_loss import ANY_LABEL


class _Links(NamedTuple):
    """The hypotheses after one step, each with its parent and its last move.

    There is one slot more than the beam has, for a gold hypothesis in case the beam loses them all.
    """

    parent: Int[Array, "*rows slots"]
    move: Move
    context: Int[Array, "*rows slots context"]
    label: Int[Array, "*rows slots"]
    competes: Bool[Array, "*rows slots"]
    is_gold: Bool[Array, "*rows slots"]


_Beam = tuple[Hypotheses, Bool[Array, " states"]]
"""The hypotheses, and a mark on each one that has made only correct moves."""


def beam_loss(lanes: Lanes, width: int, objective: str) -> Float[Array, ""]:
    """Return a batch's summed `perceptron` or `global` loss, with a beam of this width."""
    search = BeamSearch(lanes.system, width, log_softmax=False)

    def start(lengths: Int[Array, " rows"]) -> _Beam:
        first, _ = search.start(lengths, lanes.time)
        return first, first.totals == 0

    def step(beam: _Beam, columns: Columns, _: Array) -> tuple[_Beam, Array, _Links]:
        new, origins = search.step(lanes.scorer(columns), beam[0])
        links = _link(lanes, lanes.gold(columns), beam, origins, new.totals > -jnp.inf)
        is_lost = links.is_gold[:, -1]
        is_done = search.is_spent(new).reshape(-1, width)
        return (new, links.is_gold[:, :-1].ravel()), is_lost | is_done.all(1), links

    columns, ends, links = lanes.run(start, step)
    totals = _totals(lanes, columns, ends, links)
    pool = jnp.max if objective == "perceptron" else jax.nn.logsumexp
    every, gold = (
        pool(jnp.where(marks, totals, ILLEGAL), axis=-1)
        for marks in (links.competes, links.is_gold)
    )
    return jnp.where(ends, every - gold, 0).sum()


def _link(
    lanes: Lanes, gold: Gold, beam: _Beam, origins: Origins, is_alive: Bool[Array, " states"]
) -> _Links:
    """Record one step of the beam, and mark the hypotheses that are still gold."""
    system, rows = lanes.system, lanes.rows
    old, was_gold = beam
    width = len(was_gold) // len(rows)
    parent, index, label, is_alive = (a.reshape(-1, width) for a in (*origins, is_alive))

    # The beam is in order, so this continues the best of its gold hypotheses.
    best_gold = rows * width + was_gold.reshape(-1, width).argmax(1)
    gold_index = jax.vmap(system.oracle_move)(take(old.states, best_gold), gold.heads)
    parent, index = jnp.column_stack([parent, best_gold]), jnp.column_stack([index, gold_index])
    moves = jax.vmap(jax.vmap(system.checked_move))(take(old.states, parent), index)
    right_label = gold.labels_of(moves)
    label = jnp.column_stack([label, right_label[:, -1]])

    def is_correct(state: Any, heads: Array) -> Array:
        return system.oracle(state, heads) | system.is_final(state)

    correct = jax.vmap(is_correct)(old.states, jnp.repeat(gold.heads, width, axis=0))
    is_right_label = (label == right_label) | (right_label == ANY_LABEL)
    stays_gold = was_gold[parent] & correct[parent, index] & is_right_label
    is_gold = stays_gold[:, :-1] & is_alive
    is_lost = ~is_gold.any(1)
    competes = jnp.column_stack([is_alive, is_lost])
    is_gold = jnp.column_stack([is_gold, is_lost])
    context = jax.vmap(system.context)(old.states)[parent]
    return _Links(parent % width, moves, context, label, competes, is_gold)


def _totals(
    lanes: Lanes, columns: Int[Array, "steps rows"], ends: Bool[Array, "steps rows"], links: _Links
) -> Float[Array, "steps rows slots"]:
    """Return each hypothesis's total score, computed again so that it has a gradient."""
    steps, rows, slots = (axis.ravel() for axis in jnp.indices(links.label.shape))
    scores = lanes.score.singly(
        lanes.locate(rows, columns[steps, rows]),
        links.move,
        links.context.reshape(len(rows), -1),
        lanes.noise(rows, steps * links.label.shape[-1] + slots),
    )
    labels = links.label.reshape(-1, 1)
    labels = jnp.where(labels == ANY_LABEL, scores.argmax(-1, keepdims=True), labels)
    gains = jnp.take_along_axis(scores, labels, axis=1)
    gains = jnp.where(links.move.legal, gains.reshape(links.label.shape), 0)

    def add(before: Array, step: tuple[Array, ...]) -> tuple[Array, Array]:
        parent, gain, is_last = step
        totals = jnp.take_along_axis(before, parent, axis=1) + gain
        return jnp.where(is_last[:, None], 0, totals), totals

    return lax.scan(add, jnp.zeros_like(gains[0]), (links.parent, gains, ends))[1]
