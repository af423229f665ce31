"""Read a run's trees, hold some out, and set aside those that it cannot use."""

import hashlib
import logging
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from swiftjax.config import Config
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.vocabulary import NO_LABEL
from swiftjax.systems.base import ROOT, System
from swiftjax.systems.derivation import derivable, derive
from swiftjax.systems.registry import checked, configured
from swiftjax.training.data.examples import Candidates, add_paths, in_chunks
from swiftjax.training.data.spools import RowSpool, TreeSpool
from swiftjax.trees.kept_arcs import FREE
from swiftjax.trees.lifting import lift, lifted, non_projective, without_rare_marks
from swiftjax.trees.partial import without_crossings
from swiftjax.trees.sentence import MAX_WORDS, Sentence

_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 2000

log = logging.getLogger(__name__)


def read_splits(
    train_files: Sequence[Path], dev_file: Path | None, verbatim: bool = False
) -> tuple[Callable[[], Iterator[Sentence]], list[Sentence]]:
    """The training trees are read afresh at each call, as they are asked for."""

    def train() -> Iterator[Sentence]:
        return chain.from_iterable(map(_trees_with_words, train_files))

    if next(train(), None) is None:
        raise SwiftjaxError(f"{train_files[0]}: there are no trees to train on")
    if dev_file is not None:
        if not (dev := list(_trees_with_words(dev_file, MAX_WORDS))):
            raise SwiftjaxError(f"{dev_file}: there are no trees to score")
        return train, dev
    # Only distinct files are split, so that no copy of a held-out tree is trained on.
    names, files = [], {}
    for number, path in enumerate(train_files):
        digest, tree_lengths = _survey(path)
        names.append(number if verbatim else digest)
        files[names[-1]] = path, tree_lengths
    paths, by_file = zip(*files.values(), strict=True)
    lengths = np.concatenate(by_file)
    # The choice ignores the run's seed, so that all runs on a treebank are scored alike.
    order = np.random.default_rng(0).permutation(total := len(lengths))
    count = min(max(1, round(_HELD_OUT_SHARE * total)), _MAX_HELD_OUT, total - 1)
    is_held = np.zeros(total, bool)
    is_held[order[:count]] = lengths[order[:count]] <= MAX_WORDS
    if not is_held.any():
        log.info(
            "No dev set, and too few trees to hold any out: the scores below are on the training trees."
        )
        return train, [tree for tree in train() if len(tree) <= MAX_WORDS]
    log.info(f"No dev set: holding out {is_held.sum():,} of the {total:,} training trees.")
    marks = dict(zip(files, np.split(is_held, np.cumsum([*map(len, by_file)])[:-1]), strict=True))
    held = compress(chain.from_iterable(map(_trees_with_words, paths)), is_held)
    is_kept = ~np.concatenate([marks[name] for name in names])
    return lambda: compress(train(), is_kept), list(held)


def _survey(path: Path) -> tuple[bytes, Int[np.ndarray, " trees"]]:
    """Return a digest of a file's words, which a compressed copy shares, and its trees' lengths."""
    digest, lengths = hashlib.sha256(), []
    for tree in _trees_with_words(path):
        digest.update("\t".join([*tree.forms, "\n"]).encode())
        lengths.append(len(tree))
    return digest.digest(), np.array(lengths, np.int32)


def _trees_with_words(path: Path, max_words: int | None = None) -> Iterator[Sentence]:
    has_trees = has_words = False
    for tree in read_trees(path, max_words, partial=True):
        has_trees, has_words = True, has_words or any(form != "_" for form in tree.forms)
        yield tree
    if has_trees and not has_words:
        raise SwiftjaxError(
            f"{path}: every FORM is _, as in a treebank that is shipped without its text; "
            "its README should say how to add the words"
        )


def require_columns(config: Config, trees: Callable[[], Iterable[Sentence]]) -> None:
    """Refuse trees that have no head at all, or no value in a column that the model reads."""
    first = next(iter(trees()))
    if all(head == FREE for tree in trees() for head in tree.heads):
        raise InputError(first.source, first.lines[0], "HEAD is '_', here and on every other word")
    for column in config.given_columns:
        if all(value == "_" for tree in trees() for value in tree.column(column)):
            cause = f"{column.upper()} is '_' on every word, and --features {column} reads it"
            raise InputError(first.source, first.lines[0], cause)


def usable_trees(
    config: Config, trees: Iterable[Sentence], verbatim: bool = False
) -> tuple[TreeSpool, RowSpool[Candidates] | None]:
    """Keep the trees that the system can derive, once lifted, and say what was left out.

    There are paths only if they are known beforehand, and do not depend on the model.
    """
    system = checked(config)
    is_static = config.share_of_local_loss and not (config.explore or system.has_set_oracle)
    usable = TreeSpool("lemma" in config.given_columns)
    paths = RowSpool[Candidates]() if is_static else None
    left_out: Counter[str] = Counter()
    labels: Counter[str] = Counter()
    source, lifts, longest, partial = "", 0, 0, 0
    for chunk in in_chunks(trees):
        source, as_given = source or chunk[0].source, list(_well_formed(chunk, left_out))
        is_whole = [FREE not in tree.heads for tree in as_given]
        candidates = [
            (lifted(tree) if _lifts(config) else tree) if whole else _partial(config, system, tree)
            for tree, whole in zip(as_given, is_whole, strict=True)
        ]
        lifts += sum(compress(map(operator.is_not, as_given, candidates), is_whole))
        partial += is_whole.count(False)
        labels.update(chain.from_iterable(tree.deprels for tree in candidates))
        heads = [tree.heads for tree in compress(candidates, is_whole)]
        found = iter((derivable if paths is None else derive)(system, heads))
        derivations: list[Any] = [next(found) if whole else None for whole in is_whole]
        is_usable = [bool(a) or not b for a, b in zip(derivations, is_whole, strict=True)]
        if paths is not None:
            add_paths(paths, [*compress(derivations, is_usable)])
        usable.extend(kept := list(compress(candidates, is_usable)))
        longest = max([longest, *map(len, kept)])
        for tree in compress(candidates, map(operator.not_, is_usable)):
            crosses = system.is_projective and non_projective(tree.heads)
            left_out["with crossing arcs " * bool(crosses) + "that the oracle cannot derive"] += 1
    usable.renamed_labels = without_rare_marks(labels)

    if lifts:
        log.info(f"Lifted the crossing arcs of {lifts:,} trees.")
    if partial:
        log.info(f"Some heads are blank in {partial:,} trees, which teach the arcs that they have.")
    reasons = "".join(f"; left out {count:,} {reason}" for reason, count in left_out.items())
    if longest < 2:
        raise SwiftjaxError(f"{source}: no usable tree has two words or more{reasons}")
    log.info(f"Training on {len(usable):,} of {len(usable) + left_out.total():,} trees{reasons}.")
    return usable, paths if partial < len(usable) else None


def _partial(config: Config, system: System[Any], tree: Sentence) -> Sentence:
    if system.can_keep_arcs and config.objective == "local":
        return without_crossings(tree)
    cause = f"{config.system} learns only from whole trees; asw, aeS, aeR and ah take blank heads"
    if system.can_keep_arcs:
        cause = f"--objective {config.objective} needs whole trees"
    raise InputError(tree.source, tree.lines[tree.heads.index(FREE)], f"HEAD is '_', and {cause}")


def _well_formed(trees: Iterable[Sentence], left_out: Counter[str]) -> Iterator[Sentence]:
    for tree in trees:
        if NO_LABEL in tree.deprels:
            line = tree.lines[tree.deprels.index(NO_LABEL)]
            raise InputError(tree.source, line, "the DEPREL column is empty")
        if len(tree) > MAX_WORDS:
            left_out[f"longer than {MAX_WORDS:,} words"] += 1
        elif tree.heads.count(ROOT) > 1:
            left_out["with several roots"] += 1
        else:
            yield tree


def as_learnt(config: Config, trees: Sequence[Sentence]) -> list[Sentence]:
    """Return the trees that the system is to build, which are lifted ones if it is so set."""
    return lift(trees) if _lifts(config) else list(trees)


def _lifts(config: Config) -> bool:
    return config.pseudo_projective and configured(config).is_projective
