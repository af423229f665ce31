"""The training trees as arrays, with the moves on the oracle's paths."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from swiftjax.features.vocabulary import featurizer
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


class OraclePaths:
    """The candidates of tree after tree, as yet without their labels."""

    def __init__(self) -> None:
        self.candidates: RowSpool[tuple[Any, ...]] = RowSpool()
        self.counts: list[Int[np.ndarray, " sentences"]] = []

    def extend(self, derivations: Sequence[Derivation]) -> None:
        fields = [
            (path.moves, path.context, np.diff(path.step, prepend=-1) != 0, path.taken)
            for path in derivations
        ]
        if fields:
            self.candidates.extend(jax.tree.map(lambda *parts: np.concatenate(parts), *fields))
            self.counts.append(np.array([len(path.step) for path in derivations]))


@dataclass(frozen=True)
class Examples:
    """The training set, sentence after sentence. Only the sizes are in memory."""

    lengths: Int[np.ndarray, " sentences"]
    widths: Int[np.ndarray, " sentences"]
    """The slots of each sentence: one for each word, or for each subword and marker."""
    candidate_counts: Int[np.ndarray, " sentences"]
    features: RowSpool[Int[np.ndarray, "slots features"]]
    words: RowSpool[GoldWords]
    candidates: RowSpool[tuple[Any, ...]] | None


def in_chunks(trees: Iterable[Sentence]) -> Iterator[list[Sentence]]:
    return gathered(trees, _CHUNK_WORDS, len)


def make_examples(
    trees: Iterable[Sentence],
    paths: OraclePaths | None,
    vocabulary: Vocabulary,
    verbatim: bool = False,
) -> Examples:
    lookup, sizes = featurizer(vocabulary), []
    features: RowSpool[np.ndarray] = RowSpool()
    words: RowSpool[GoldWords] = RowSpool()
    for chunk in in_chunks(trees):
        lengths = np.array([len(tree) for tree in chunk])
        forms = Spans.of([form for tree in chunk for form in tree.forms])
        slots = lookup.slots(
            forms if verbatim else clean_words(forms, vocabulary.normal_form), lengths
        )
        features.extend(slots.features[slots.places])
        words.extend(
            GoldWords(
                {name: _numbered(chunk, name, tags) for name, tags in vocabulary.tags.items()},
                np.array([head for tree in chunk for head in tree.heads], np.int32),
                _numbered(chunk, "deprels", vocabulary.labels),
                np.repeat(lengths, lengths).astype(np.int32),
                np.repeat(slots.widths, lengths).astype(np.int32),
            )
        )
        sizes.append((lengths, slots.widths))
    lengths, widths = map(np.concatenate, zip(*sizes, strict=True))
    counts = np.concatenate(paths.counts) if paths else np.zeros_like(lengths)
    return Examples(lengths, widths, counts, features, words, paths.candidates if paths else None)


def _numbered(
    trees: Sequence[Sentence], column: str, values: Sequence[str]
) -> Int[np.ndarray, " words"]:
    numbers = {value: number for number, value in enumerate(values)}
    return np.array([numbers[value] for tree in trees for value in getattr(tree, column)], np.int32)
