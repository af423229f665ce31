"""Read a run's trees, hold some out, and set aside those that it cannot use."""

import logging
import operator
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from swiftjax.config import Config
from swiftjax.corpus.treebank import read_trees
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.features.vocabulary import NO_LABEL
from swiftjax.systems.base import ROOT
from swiftjax.systems.derivation import Derivation, derivable, derive
from swiftjax.systems.registry import checked, configured
from swiftjax.trees.lifting import lift, non_projective
from swiftjax.trees.sentence import MAX_WORDS, Sentence

_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 2000

log = logging.getLogger(__name__)


def read_splits(
    train_files: Sequence[Path], dev_file: Path | None
) -> tuple[list[Sentence], list[Sentence]]:
    train = [tree for path in train_files for tree in _trees_with_words(path)]
    if not train:
        raise SwiftjaxError(f"{train_files[0]}: there are no trees to train on")
    if dev_file is not None:
        if not (dev := _trees_with_words(dev_file, MAX_WORDS)):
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


def _trees_with_words(path: Path, max_words: int | None = None) -> list[Sentence]:
    trees = list(read_trees(path, max_words))
    if trees and all(form == "_" for tree in trees for form in tree.forms):
        raise SwiftjaxError(
            f"{path}: every FORM is _, as in a treebank that is shipped without its text; "
            "its README should say how to add the words"
        )
    return trees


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
