"""Read a run's trees, set aside those that it cannot use, and turn the rest into arrays."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from swiftjax.corpus.features import Featurizer
from swiftjax.corpus.reader import MAX_WORDS
from swiftjax.corpus.spans import Spans
from swiftjax.corpus.treebank import Sentence, read_trees
from swiftjax.corpus.vocabulary import NO_LABEL, Vocabulary
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.systems.base import ROOT, Move, System
from swiftjax.systems.derivation import Derivation, derive

_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 2000

log = logging.getLogger(__name__)


def read_splits(
    train_files: Sequence[Path], dev_file: Path | None
) -> tuple[list[Sentence], list[Sentence]]:
    train = [tree for path in train_files for tree in read_trees(path)]
    if not train:
        raise SwiftjaxError(f"{train_files[0]}: there are no trees to train on")
    if dev_file is not None:
        if not (dev := list(read_trees(dev_file, MAX_WORDS))):
            raise SwiftjaxError(f"{dev_file}: there are no trees to score")
        return train, dev
    # The choice ignores the run's seed, so that all runs on a treebank are scored alike.
    order = np.random.default_rng(0).permutation(len(train))
    count = min(max(1, round(_HELD_OUT_SHARE * len(train))), _MAX_HELD_OUT, len(train) - 1)
    held_out = {number for number in order[:count].tolist() if len(train[number]) <= MAX_WORDS}
    if not held_out:
        log.info(
            "No dev set, and too few trees to hold any out: the scores below are on the training trees."
        )
        return train, [tree for tree in train if len(tree) <= MAX_WORDS]
    log.info(f"No dev set: holding out {len(held_out):,} of the {len(train):,} training trees.")
    kept = [tree for number, tree in enumerate(train) if number not in held_out]
    return kept, [train[number] for number in sorted(held_out)]


def usable_trees(
    system: System[Any], trees: Sequence[Sentence]
) -> tuple[list[Sentence], list[Derivation]]:
    """Keep the trees that the system can derive, and say what was left out."""
    left_out: Counter[str] = Counter()
    candidates = []
    for tree in trees:
        if NO_LABEL in tree.deprels:
            raise InputError(
                tree.source, tree.lines[tree.deprels.index(NO_LABEL)], "the DEPREL column is empty"
            )
        if len(tree) > MAX_WORDS:
            left_out[f"longer than {MAX_WORDS:,} words"] += 1
        elif tree.heads.count(ROOT) > 1:
            left_out["with several roots"] += 1
        else:
            candidates.append(tree)
    usable, derivations = [], []
    for tree, derivation in zip(
        candidates, derive(system, [tree.heads for tree in candidates]), strict=True
    ):
        if derivation is None:
            left_out["with crossing arcs that the system cannot derive"] += 1
        else:
            usable.append(tree)
            derivations.append(derivation)
    reasons = "".join(f"; left out {count:,} {reason}" for reason, count in left_out.items())
    if all(len(tree) == 1 for tree in usable):
        raise SwiftjaxError(f"{trees[0].source}: no usable tree has two words or more{reasons}")
    log.info(f"Training on {len(usable):,} of {len(trees):,} trees{reasons}.")
    return usable, derivations


class Words(NamedTuple):
    features: Int[np.ndarray, "*words features"]
    tags: dict[str, Int[np.ndarray, "*words"]]


class Options(NamedTuple):
    """The legal moves of states on the oracle's paths. A state's moves lie side by side."""

    moves: Move
    context: Int[np.ndarray, "*options context"]
    opens_state: Bool[np.ndarray, "*options"]
    is_correct: Bool[np.ndarray, "*options"]
    label: Int[np.ndarray, "*options"]
    """The gold label of the move's dependent, or 0."""


@dataclass(frozen=True)
class Examples:
    """The training set, sentence after sentence."""

    lengths: Int[np.ndarray, " sentences"]
    option_counts: Int[np.ndarray, " sentences"]
    words: Words
    options: Options


def make_examples(
    trees: Sequence[Sentence], derivations: Sequence[Derivation], vocabulary: Vocabulary
) -> Examples:
    def numbered(values: Sequence[str], column: str) -> Int[np.ndarray, " words"]:
        numbers = {value: number for number, value in enumerate(values)}
        return np.array(
            [numbers[value] for tree in trees for value in getattr(tree, column)], np.int32
        )

    forms = Spans.of([form for tree in trees for form in tree.forms])
    features = Featurizer(vocabulary.features, vocabulary.pretrained)(forms)
    words = Words(
        features, {column: numbered(tags, column) for column, tags in vocabulary.tags.items()}
    )

    lengths = np.array([len(tree) for tree in trees])
    counts = np.array([len(derivation.step) for derivation in derivations])
    fields = (
        (one.moves, one.context, np.diff(one.step, prepend=-1) != 0, one.correct)
        for one in derivations
    )
    moves, context, opens_state, is_correct = jax.tree.map(
        lambda *parts: np.concatenate(parts), *fields
    )
    dependents = np.repeat(np.cumsum(lengths) - lengths, counts) + np.maximum(
        moves.dependent - 1, 0
    )
    labels = np.where(moves.is_arc, numbered(vocabulary.labels, "deprels")[dependents], 0)
    return Examples(
        lengths, counts, words, Options(moves, context, opens_state, is_correct, labels)
    )
