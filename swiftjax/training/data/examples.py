"""The training trees as arrays, with the moves on the oracle's paths."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from swiftjax.config import GIVEN_COLUMNS
from swiftjax.features.given import given_by
from swiftjax.features.vocabulary import featurizer, numbered
from swiftjax.formats.cleaning import clean_words
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.support.ordered_map import gathered
from swiftjax.support.spans import Spans
from swiftjax.systems.base import Move
from swiftjax.systems.derivation import Derivation
from swiftjax.training.data.spools import RowSpool
from swiftjax.trees.sentence import Sentence

_CHUNK_WORDS = 2**16


class GoldWords(NamedTuple):
    """The gold annotation of each word, as numbers."""

    tags: dict[str, Int[np.ndarray, "*words"]]
    heads: Int[np.ndarray, "*words"]
    labels: Int[np.ndarray, "*words"]
    sentence_lengths: Int[np.ndarray, "*words"]
    sentence_widths: Int[np.ndarray, "*words"]
    """The number of slots that the word's sentence takes."""


class Candidates(NamedTuple):
    """The legal moves of states on the oracle's paths. A state's moves lie side by side."""

    moves: Move
    context: Int[np.ndarray, "*candidates context"]
    opens_state: Bool[np.ndarray, "*candidates"]
    is_correct: Bool[np.ndarray, "*candidates"]


def add_paths(paths: RowSpool[Candidates], derivations: Sequence[Derivation | None]) -> None:
    """Append the candidates on some trees' oracle paths.

    A tree with blank heads has None, since its path depends on the model.
    """
    by_tree = [
        Candidates(path.moves, path.context, np.diff(path.step, prepend=-1) != 0, path.taken)
        for path in filter(None, derivations)
    ]
    joined = jax.tree.map(lambda *arrays: np.concatenate(arrays), *by_tree) if by_tree else None
    paths.extend(joined, np.array([len(path.step) if path else 0 for path in derivations], np.intp))


class Examples(NamedTuple):
    """The training set, sentence after sentence. Only the sizes are in memory."""

    features: RowSpool[Int[np.ndarray, "slots features"]]
    """A sentence has a slot for each word, or for each subword and marker."""
    words: RowSpool[GoldWords]
    candidates: RowSpool[Candidates] | None
    has_free_words: bool = False
    """Whether some words have no gold head."""


def in_chunks(trees: Iterable[Sentence]) -> Iterator[list[Sentence]]:
    """Yield trees in lists that are small enough to hold in memory."""
    return gathered(trees, _CHUNK_WORDS, len)


def make_examples(
    trees: Iterable[Sentence], paths: RowSpool[Candidates] | None, vocabulary: Vocabulary
) -> Examples:
    """Turn trees into arrays, by a model's vocabulary."""
    lookup = featurizer(vocabulary)
    examples = Examples(RowSpool(), RowSpool(), paths)
    given_columns = [name for name in vocabulary.features if name in GIVEN_COLUMNS]
    for chunk in in_chunks(trees):
        lengths = np.array([len(tree) for tree in chunk])
        forms = Spans.of(_column(chunk, "forms"))
        given = given_by(chunk, given_columns)
        slots = lookup.slots(clean_words(forms, vocabulary.normal_form), lengths, given)
        labels = numbered(_column(chunk, "deprels"), vocabulary.labels)
        labels[labels == len(vocabulary.labels)] = 0  # One that the model lacks counts as unknown.
        words = GoldWords(
            {name: numbered(_column(chunk, name), tags) for name, tags in vocabulary.tags.items()},
            np.array(_column(chunk, "heads"), np.int32),
            labels,
            np.repeat(lengths, lengths).astype(np.int32),
            np.repeat(slots.widths, lengths).astype(np.int32),
        )
        examples.features.extend(slots.features[slots.places], slots.widths)
        examples.words.extend(words, lengths)
        if words.heads.min() < 0:
            examples = examples._replace(has_free_words=True)
    return examples


def _column(trees: Sequence[Sentence], name: str) -> list[Any]:
    return [value for tree in trees for value in getattr(tree, name)]
