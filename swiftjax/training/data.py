"""Read a run's trees, set aside those that it cannot use, and turn the rest into arrays."""

import logging
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from swiftjax.config import Config
from swiftjax.corpus.lifting import lift, non_projective
from swiftjax.corpus.reader import MAX_WORDS
from swiftjax.corpus.spans import Spans
from swiftjax.corpus.treebank import Sentence, read_trees
from swiftjax.corpus.vocabulary import NO_LABEL, Vocabulary
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.systems.base import ROOT, Move
from swiftjax.systems.derivation import Derivation, derivable, derive
from swiftjax.systems.registry import checked, configured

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
    config: Config, trees: Sequence[Sentence]
) -> tuple[list[Sentence], list[Derivation] | None]:
    """Keep the trees that the system can derive, once lifted, and say what was left out.

    There are derivations only if the path is known beforehand, and does not depend on the model.
    """
    system = checked(config)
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
    as_given, candidates = candidates, as_learnt(config, candidates)
    if lifted := sum(map(operator.is_not, as_given, candidates)):
        log.info(f"Lifted the crossing arcs of {lifted:,} trees.")

    heads = [tree.heads for tree in candidates]
    is_static = config.share_of_local_loss and not (config.explore or system.has_set_oracle)
    derivations = derive(system, heads) if is_static else None
    is_usable = derivable(system, heads) if derivations is None else list(map(bool, derivations))
    usable = list(compress(candidates, is_usable))
    for tree in compress(candidates, map(operator.not_, is_usable)):
        crosses = system.is_projective and non_projective(tree.heads)
        left_out["with crossing arcs " * bool(crosses) + "that the oracle cannot derive"] += 1
    reasons = "".join(f"; left out {count:,} {reason}" for reason, count in left_out.items())
    if all(len(tree) == 1 for tree in usable):
        raise SwiftjaxError(f"{trees[0].source}: no usable tree has two words or more{reasons}")
    log.info(f"Training on {len(usable):,} of {len(trees):,} trees{reasons}.")
    return usable, None if derivations is None else [one for one in derivations if one]


def as_learnt(config: Config, trees: Sequence[Sentence]) -> list[Sentence]:
    """Return the trees that the system is to build, which are lifted ones if it is so set."""
    is_lifted = config.pseudo_projective and configured(config).is_projective
    return lift(trees) if is_lifted else list(trees)


class Words(NamedTuple):
    tags: dict[str, Int[np.ndarray, "*words"]]
    heads: Int[np.ndarray, "*words"]
    labels: Int[np.ndarray, "*words"]
    sentence_lengths: Int[np.ndarray, "*words"]
    sentence_widths: Int[np.ndarray, "*words"]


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
    widths: Int[np.ndarray, " sentences"]
    """The slots of each sentence: one for each word, or for each subword and marker."""
    option_counts: Int[np.ndarray, " sentences"]
    features: Int[np.ndarray, "slots features"]
    words: Words
    options: Options | None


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
    features, widths = vocabulary.featurizer().slots(forms, lengths)
    words = Words(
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
        Options(moves, context, opens_state, is_correct, labels),
    )
