"""The constraint that a head takes a once-only relation, such as a subject, at most once.

`trees/once_only.py` finds those relations in a treebank. A label is called limited if its relation
is one of them. `loop.py` defines rows and the axis `time`.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from swiftjax.decoding.scoring import WORST, Choices
from swiftjax.model.layers import first_best
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.systems.base import MoveScores
from swiftjax.trees.kept_arcs import Kept
from swiftjax.trees.once_only import relation, relation_key

_PLACES = 2048
"""A bound on a word's position in its sentence."""
_GRAIN = 256
"""A score margin is counted in 256ths, so that it fits in one integer with the word's position."""
_SUREST = 2**19
"""The margin of a label that the user gave, which beats every predicted one."""


class OnceOnly:
    """Enforces a model's once-only relations, during the search or when labelling after it.

    A set of such relations is a bit mask. A limited label has its relation's bit, and any other 0.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        names = vocabulary.once_only
        bits = {name: 1 << number for number, name in enumerate(names)}
        self._bits = np.array(
            [bits.get(relation(label), 0) for label in vocabulary.labels], np.int32
        )
        self._keys = np.array([relation_key(name) for name in names], np.int32)

    def masked(self, scores: MoveScores, choices: Choices, kept: Kept | None) -> MoveScores:
        """Return the scores, with WORST for each label whose relation the move's head has already.

        `kept` holds the arcs that the user gave, with a row for each state.
        """
        state, moves = choices.state, choices.moves
        heads = state.heads[:, 1:-1]
        bits = jnp.asarray(self._bits)[state.labels[:, 1:-1]]
        is_free = moves.is_arc & (moves.head > 0)
        if kept is not None:  # A given label counts even before its arc is built.
            heads = jnp.where(kept.has_label, kept.heads, heads)
            bits = jnp.where(kept.has_label, self._given(kept), bits)
            is_free &= ~jnp.take_along_axis(kept.has_label, (moves.dependent - 1).clip(0), 1)
        of_head = jnp.where(heads[:, None] == moves.head[..., None], bits[:, None], 0)
        used = jnp.where(is_free, lax.reduce(of_head, np.int32(0), lax.bitwise_or, (2,)), 0)
        return jnp.where(used[..., None] & self._bits != 0, WORST, scores)

    def best_labels(
        self,
        scores: Float[Array, "time rows trees labels"],
        heads: Int[Array, "time rows trees"],
        begins: Bool[Array, "time rows"],
        kept: Kept | None,
    ) -> Int[Array, "time rows trees"]:
        """Return a label for each word of finished trees, with no once-only relation repeated.

        Where several dependents of one head want the same relation, the one with the largest margin
        over its best other choice gets it. The others choose again from what their head has left,
        and any that lose again take their best unlimited label. Two fixed rounds need no loop for a
        device to wait on.

        `begins` marks each sentence's first word. `kept` has arrays of [time, rows].
        """
        time, rows, trees = heads.shape
        count = len(self._keys)
        columns = jnp.arange(time, dtype=jnp.int32)[:, None, None]
        first = lax.cummax(jnp.where(begins[..., None], columns, 0), axis=0)
        tree_numbers = jnp.arange(rows * trees, dtype=jnp.int32).reshape(rows, trees)
        # Each word's head as an index into the flattened arrays, and out of bounds for ROOT.
        head_indices = jnp.where(
            heads > 0, (first + heads - 1) * rows * trees + tree_numbers, heads.size
        )

        # Of the many unlimited labels only the best can matter. It takes place 0 of a short list.
        limited = np.flatnonzero(self._bits).astype(np.int32)
        listed_bits = jnp.asarray(np.append(np.int32(0), self._bits[limited]))
        unlimited = jnp.where(self._bits == 0, scores, WORST)
        listed = jnp.concatenate(
            [unlimited.max(-1)[None], jnp.moveaxis(scores[..., limited], -1, 0)]
        )

        def without(banned: Array) -> Float[Array, "listed time rows trees"]:
            """Return the short list's scores, with WORST for the relations in the mask `banned`."""
            return jnp.where(banned & listed_bits[:, None, None, None] != 0, WORST, listed)

        def contest(
            bits: Array,
        ) -> tuple[Bool[Array, "time rows trees"], Int[Array, "time rows trees"]]:
            """Give each head's relation to the highest of the `claims` on it.

            Return the words that lost, and a mask of the relations that each word's head gave out.
            """
            best = jnp.zeros((heads.size, count), jnp.int32)
            targets = jnp.where(bits != 0, head_indices, heads.size), (31 - lax.clz(bits)).clip(0)
            best = best.at[targets].max(claims, mode="drop")
            of_head = best.at[head_indices].get(mode="fill", fill_value=0)
            return _as_bits(of_head > claims[..., None]) & bits != 0, _as_bits(of_head > 0)

        place = first_best(listed, 0)
        bits = listed_bits[place]
        margin = (listed.max(0) - without(bits).max(0)) * _GRAIN
        ranks = margin.clip(1, _SUREST - 1).astype(jnp.int32)
        if kept is not None:
            bits = jnp.where(kept.has_label[..., None], self._given(kept)[..., None], bits)
            ranks = jnp.where(kept.has_label[..., None], _SUREST, ranks)
        # The word's position breaks ties, so that no two claims on a head are equal.
        claims = ranks * _PLACES + columns - first
        has_lost, used = contest(bits)
        second = first_best(without(used), 0)
        loses_again, _ = contest(jnp.where(has_lost, listed_bits[second], 0))
        place = jnp.where(loses_again, 0, jnp.where(has_lost, second, place))
        return jnp.where(
            place == 0, first_best(unlimited), jnp.asarray(np.append(np.int32(0), limited))[place]
        )

    def _given(self, kept: Kept) -> Int[Array, "*words"]:
        """Return the bit of each label that the user gave, or 0 if it is unlimited."""
        return _as_bits(jnp.asarray(kept.relations)[..., None] == self._keys)


def _as_bits(marks: Bool[Array, "*words relations"]) -> Int[Array, "*words"]:
    """Pack the last axis of a boolean array into bit masks."""
    bits = 1 << np.arange(marks.shape[-1], dtype=np.int32)
    return jnp.where(marks, bits, 0).sum(-1, jnp.int32)
