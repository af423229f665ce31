"""Choose a word's label and its tags so that they go together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from swiftjax.model.layers import Boundaries, first_best, rows_at, sentence_ends
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.trees.agreement import ANY, JOINING, Agreement, role

_LEAST_SHARE = 1e-9
"""Keeps a label possible, since a kept arc or a once-only relation may leave no other."""
UNSEEN, NEVER = -1e4, -1e3
"""Penalties for tags that were not seen together, and for FEATS that a role rules out.

Where every tag gets one of them, it matters more that the tags fit each other.
"""


class Agreeing:
    """A model's `Agreement`, as tables that constrain its scores on the device."""

    def __init__(self, vocabulary: Vocabulary, agreement: Agreement) -> None:
        self._tags = vocabulary.tags
        self._labels = vocabulary.labels
        self._agreement = agreement
        self._roles = [role(label, joined) for joined in ("", *JOINING) for label in self._labels]
        self._upos_of_role = self._allowed_upos()

    def _allowed_upos(self) -> Bool[np.ndarray, "roles tags"]:
        pairs, tags = set(map(tuple, self._agreement["labels"])), self._tags["upos"]
        seen = np.array(
            [[(name, tag) in pairs or (name, ANY) in pairs for tag in tags] for name in self._roles]
        )
        # An unseen role falls back on its label alone, and an unseen label allows every tag.
        alone = seen[: len(self._labels)]
        alone = np.tile(alone | ~alone.any(1, keepdims=True), (1 + len(JOINING), 1))
        with_any_role = np.array([(ANY, tag) in pairs for tag in tags])
        return np.where(seen.any(1, keepdims=True), seen, alone) | with_any_role

    def roles(self, labels: Int[Array, "time rows"], begins: Boundaries) -> Int[Array, "time rows"]:
        """Return the number of each word's role, from its own label and the next word's."""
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
        upos = first_best(scores["upos"] + rows_at(_penalties(self._upos_of_role, UNSEEN), roles))
        best = {"upos": upos}
        # A prefix is the tags of the columns so far. Each word has the number of its own.
        prefixes: list[tuple[str, ...]] = [(tag,) for tag in self._tags["upos"]]
        prefix = upos
        for column in list(scores)[1:]:
            allowed = self._allowed_after(prefixes, column)
            penalties = rows_at(_penalties(allowed, UNSEEN), prefix)
            if column == "feats":
                penalties += self._role_penalties(roles, upos)
            best[column] = first_best(scores[column] + penalties)
            if len(best) < len(scores):
                numbers = (allowed.cumsum() - 1).reshape(allowed.shape)
                prefix = jnp.asarray(numbers, jnp.int32)[prefix, best[column]]
                tags = self._tags[column]
                prefixes = [(*prefixes[row], tags[tag]) for row, tag in np.argwhere(allowed)]
        return best

    def _allowed_after(
        self, prefixes: Sequence[tuple[str, ...]], column: str
    ) -> Bool[np.ndarray, "prefixes tags"]:
        """Mark the column's tags that were seen after each prefix, or all if none was."""
        length = len(prefixes[0])
        numbers = {tag: number for number, tag in enumerate(self._tags[column])}
        seen_after = defaultdict[tuple[str, ...], list[int]](list)
        for tags in self._agreement["tags"]:
            if tags[length] in numbers:
                seen_after[tuple(tags[:length])].append(numbers[tags[length]])
        allowed = np.zeros((len(prefixes), len(numbers)), bool)
        for row, prefix in zip(allowed, prefixes, strict=True):
            for pattern in product(*((tag, ANY) for tag in prefix)):
                if pattern in seen_after:
                    row[seen_after[pattern]] = True
        return allowed | ~allowed.any(1, keepdims=True)

    def _role_penalties(
        self, roles: Int[Array, "*words"], upos: Int[Array, "*words"]
    ) -> Float[Array, "*words feats"]:
        """Return a penalty for each FEATS that a word's role and UPOS rule out."""
        never = self._agreement["never"]
        pairs = dict.fromkeys((name, tag) for name, tag, _ in never)
        row_of = {pair: row for row, pair in enumerate(pairs, 1)}  # Row 0 rules nothing out.
        column_of = {feats: column for column, feats in enumerate(self._tags["feats"])}
        allowed = np.ones((1 + len(row_of), len(column_of)), bool)
        for name, tag, feats in never:
            if feats in column_of:
                allowed[row_of[name, tag], column_of[feats]] = False
        rows = [[row_of.get((name, tag), 0) for tag in self._tags["upos"]] for name in self._roles]
        return rows_at(_penalties(allowed, NEVER), jnp.array(rows, jnp.int32)[roles, upos])


def _penalties(allowed: Bool[np.ndarray, "rows tags"], penalty: float) -> Float[Array, "rows tags"]:
    return jnp.asarray(np.where(allowed, 0, penalty), jnp.float32)
