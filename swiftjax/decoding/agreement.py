"""Choose a word's label and its tags so that they go together."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from swiftjax.model.layers import Boundaries, first_best, rows_at, sentence_ends
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.trees.agreement import JOINING, Agreement, role

_LEAST_SHARE = 1e-9
"""Keeps a label possible, since a kept arc or a once-only relation may leave no other."""
_UNSEEN, _NEVER = -1e4, -1e3
"""Where no tag meets both tests, it matters more that the tags fit each other."""


class Agreeing:
    def __init__(self, vocabulary: Vocabulary, agreement: Agreement) -> None:
        self._tags, self._agreement = vocabulary.tags, agreement
        self._labels, seen = vocabulary.labels, set(map(tuple, agreement["labels"]))
        self._roles = [role(a, b) for b in ("", *JOINING) for a in self._labels]
        allowed = np.array([[(a, b) in seen for b in self._tags["upos"]] for a in self._roles])
        alone = allowed[: len(self._labels)]
        alone = np.tile(alone | ~alone.any(1, keepdims=True), (1 + len(JOINING), 1))
        self._upos_of_role = np.where(allowed.any(1, keepdims=True), allowed, alone)

    def roles(self, labels: Int[Array, "time rows"], begins: Boundaries) -> Int[Array, "time rows"]:
        kinds = [
            JOINING.index(name) + 1 if name in JOINING else 0 for name in map(role, self._labels)
        ]
        following = jnp.roll(jnp.array(kinds, jnp.int32)[labels], -1, axis=0)
        return labels + len(self._labels) * jnp.where(sentence_ends(begins), 0, following)

    def label_scores(self, upos: Float[Array, "*words tags"]) -> Float[Array, "*words labels"]:
        """Return the log of the tagger's probability that a word's UPOS can have each label."""
        of_labels = self._upos_of_role.reshape(-1, len(self._labels), upos.shape[-1]).any(0)
        allowed = of_labels.T.astype(np.float32)
        shares = jnp.matmul(jax.nn.softmax(upos), allowed, precision="highest")
        return jnp.log(shares + _LEAST_SHARE)

    def best_tags(
        self, scores: Mapping[str, Float[Array, "*words tags"]], roles: Int[Array, "*words"]
    ) -> dict[str, Int[Array, "*words"]]:
        """Choose each column's tag among those that fit the role and the columns before it."""
        fits = rows_at(_penalties(self._upos_of_role, _UNSEEN), roles)
        best = {"upos": (upos := first_best(scores["upos"] + fits))}
        known: list[tuple[str, ...]] = [(tag,) for tag in self._tags["upos"]]
        chosen = upos
        for column in list(scores)[1:]:
            names = self._tags[column]
            longer = sorted({tuple(tags[: len(best) + 1]) for tags in self._agreement["tags"]})
            following = _numbered([(tags[:-1], tags[-1]) for tags in longer], known, names)
            fits = rows_at(_penalties(following > 0, _UNSEEN), chosen)
            if column == "feats":
                fits += self._role_penalties(roles, upos)
            best[column] = first_best(scores[column] + fits)
            if len(best) < len(scores):
                chosen, known = jnp.asarray(following)[chosen, best[column]], [(), *longer]
        return best

    def _role_penalties(
        self, roles: Int[Array, "*words"], upos: Int[Array, "*words"]
    ) -> Float[Array, "*words feats"]:
        never = [((label, tag), feats) for label, tag, feats in self._agreement["never"]]
        pairs = {pair: row for row, pair in enumerate(dict(never), 1)}
        rows = [[pairs.get((a, b), 0) for b in self._tags["upos"]] for a in self._roles]
        is_never = _numbered(never, [(), *pairs], self._tags["feats"]) > 0
        return rows_at(_penalties(is_never == 0, _NEVER), jnp.array(rows, jnp.int32)[roles, upos])


def _numbered(
    cells: Sequence[tuple[tuple[str, ...], str]],
    rows: Sequence[tuple[str, ...]],
    columns: Sequence[str],
) -> Int[np.ndarray, "rows columns"]:
    """Number some cells of a table from 1, by the names of their rows and columns."""
    row_of = {name: place for place, name in enumerate(rows)}
    column_of = {name: place for place, name in enumerate(columns)}
    table = np.zeros((len(rows), len(columns)), np.int32)
    for number, (row, column) in enumerate(cells, 1):
        if row in row_of and column in column_of:
            table[row_of[row], column_of[column]] = number
    return table


def _penalties(allowed: Bool[np.ndarray, "rows tags"], penalty: float) -> Float[Array, "rows tags"]:
    return jnp.asarray(np.where(allowed, 0, penalty), jnp.float32)
