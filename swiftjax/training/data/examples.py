"""The training trees as arrays, with the moves on the oracle's paths."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from swiftjax.features.vocabulary import Vocabulary
from swiftjax.support.spans import Spans
from swiftjax.systems.base import Move
from swiftjax.systems.derivation import Derivation
from swiftjax.trees.sentence import Sentence


class GoldWords(NamedTuple):
    tags: dict[str, Int[np.ndarray, "*words"]]
    heads: Int[np.ndarray, "*words"]
    labels: Int[np.ndarray, "*words"]
    sentence_lengths: Int[np.ndarray, "*words"]
    sentence_widths: Int[np.ndarray, "*words"]


class Candidates(NamedTuple):
    """The legal moves of states on the oracle's paths. A state's moves lie side by side."""

    moves: Move
    context: Int[np.ndarray, "*candidates context"]
    opens_state: Bool[np.ndarray, "*candidates"]
    is_correct: Bool[np.ndarray, "*candidates"]
    label: Int[np.ndarray, "*candidates"]
    """The gold label of the move's dependent, or 0."""


@dataclass(frozen=True)
class Examples:
    """The training set, sentence after sentence."""

    lengths: Int[np.ndarray, " sentences"]
    widths: Int[np.ndarray, " sentences"]
    """The slots of each sentence: one for each word, or for each subword and marker."""
    candidate_counts: Int[np.ndarray, " sentences"]
    features: Int[np.ndarray, "slots features"]
    words: GoldWords
    candidates: Candidates | None


def make_examples(
    trees: Sequence[Sentence], derivations: Sequence[Derivation] | None, vocabulary: Vocabulary
) -> Examples:
    def numbered(values: Sequence[str], column: str) -> Int[np.ndarray, " words"]:
        numbers = {value: number for number, value in enumerate(values)}
        return np.array(
            [numbers[value] for tree in trees for value in getattr(tree, column)], np.int32
        )

    forms = Spans.of([form for tree in trees for form in tree.forms])
    lengths = np.array([len(tree) for tree in trees])
    features, places, widths = vocabulary.featurizer().slots(forms, lengths)
    features = features[places]
    words = GoldWords(
        {column: numbered(tags, column) for column, tags in vocabulary.tags.items()},
        np.array([head for tree in trees for head in tree.heads], np.int32),
        numbered(vocabulary.labels, "deprels"),
        np.repeat(lengths, lengths).astype(np.int32),
        np.repeat(widths, lengths).astype(np.int32),
    )
    if derivations is None:
        return Examples(lengths, widths, np.zeros_like(lengths), features, words, None)

    counts = np.array([len(derivation.step) for derivation in derivations])
    fields = (
        (one.moves, one.context, np.diff(one.step, prepend=-1) != 0, one.taken)
        for one in derivations
    )
    moves, context, opens_state, is_correct = jax.tree.map(
        lambda *parts: np.concatenate(parts), *fields
    )
    dependents = np.repeat(np.cumsum(lengths) - lengths, counts) + np.maximum(
        moves.dependent - 1, 0
    )
    labels = np.where(moves.is_arc, words.labels[dependents], 0)
    return Examples(
        lengths,
        widths,
        counts,
        features,
        words,
        Candidates(moves, context, opens_state, is_correct, labels),
    )
