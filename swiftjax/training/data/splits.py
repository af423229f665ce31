"""Read a run's training and dev trees. Without a dev file, some training trees are held out."""

import hashlib
import logging
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from jaxtyping import Bool, UInt32

from swiftjax.errors import SwiftjaxError
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import WEIGHTS, SeenSentences, load_model
from swiftjax.storage.runs import Data, Run
from swiftjax.support.files import sha256
from swiftjax.trees.sentence import MAX_WORDS, Sentence

_HELD_OUT_SHARE = 0.1
_MAX_HELD_OUT = 2000

Trees = Callable[[], Iterator[Sentence]]
"""Reads some trees afresh at each call, so that they need not fit in memory."""

log = logging.getLogger(__name__)


def read_splits(
    train_files: Sequence[Path], dev_file: Path | None, earlier: SeenSentences | None = None
) -> tuple[Trees, list[Sentence]]:
    """Return the training trees and the dev trees.

    `earlier` is what the starting model has seen. Nothing that it learnt from is held out.
    """
    every_tree = partial(_read_files, train_files)
    if next(every_tree(), None) is None:
        raise SwiftjaxError(f"{train_files[0]}: there are no trees to train on")
    if dev_file is not None:
        dev = list(_read_file(dev_file, MAX_WORDS))
        if not dev:
            raise SwiftjaxError(f"{dev_file}: there are no trees to score")
        return every_tree, dev
    train, held_out, total = _split(train_files, earlier)
    if not held_out:
        trees = "trees that are new to the --init model" if earlier else "trees"
        log.info(
            f"No dev set, and too few {trees} to hold any out: "
            "the scores below are on the training trees."
        )
        scored = [tree for tree in every_tree() if len(tree) <= MAX_WORDS]
        return every_tree, scored[:_MAX_HELD_OUT]
    log.info(f"No dev set: holding out {len(held_out):,} of the {total:,} training trees.")
    return train, held_out


class _Survey(NamedTuple):
    """What choosing the held-out trees needs to know of a file."""

    digest: bytes
    """A hash of its words, which a compressed copy shares."""
    keys: UInt32[np.ndarray, " trees"]
    is_too_long: Bool[np.ndarray, " trees"]


def _survey(path: Path) -> _Survey:
    digest, keys, is_too_long = hashlib.sha256(), [], []
    for tree in _read_file(path):
        digest.update("\t".join([*tree.forms, "\n"]).encode())
        keys.append(_key(tree))
        is_too_long.append(len(tree) > MAX_WORDS)
    return _Survey(digest.digest(), np.array(keys, np.uint32), np.array(is_too_long, bool))


def _split(
    files: Sequence[Path], earlier: SeenSentences | None
) -> tuple[Trees, list[Sentence], int]:
    """Return the trees to train on, those held out, and how many the distinct files have."""
    surveys = [_survey(path) for path in files]
    # Only distinct files are split, so that no copy of a held-out tree is trained on.
    distinct = {survey.digest: survey for survey in surveys}
    path_of = {survey.digest: path for survey, path in zip(surveys, files, strict=True)}
    is_held = _choose(np.concatenate([survey.keys for survey in distinct.values()]), earlier)
    is_held &= ~np.concatenate([survey.is_too_long for survey in distinct.values()])

    ends = np.cumsum([len(survey.keys) for survey in distinct.values()])
    held_in = dict(zip(distinct, np.split(is_held, ends[:-1]), strict=True))
    is_kept = ~np.concatenate([held_in[survey.digest] for survey in surveys])
    held_out = list(compress(_read_files(path_of.values()), is_held))
    return lambda: compress(_read_files(files), is_kept), held_out, len(is_held)


def _choose(
    keys: UInt32[np.ndarray, " trees"], earlier: SeenSentences | None
) -> Bool[np.ndarray, " trees"]:
    """Mark the trees to hold out: those that were held out before, and a share of the new ones."""
    # The order ignores the run's seed, so that all runs on a treebank are scored alike.
    order = np.random.default_rng(0).permutation(len(keys))
    earlier = earlier or SeenSentences.none()
    was_held = np.isin(keys[order], earlier.held_out)
    new = order[~was_held & ~np.isin(keys[order], earlier.trained)]
    chosen = np.concatenate([order[was_held], new[: _held_out_count(len(new))]])
    is_held = np.zeros(len(keys), bool)
    is_held[chosen[: _held_out_count(len(keys))]] = True
    return is_held


def _held_out_count(trees: int) -> int:
    if trees < 2:
        return 0
    return min(max(1, round(_HELD_OUT_SHARE * trees)), _MAX_HELD_OUT)


def _key(tree: Sentence) -> int:
    """Return a hash of a sentence's text, which a change to its tokens or its tree leaves alone."""
    return zlib.crc32(normalize("NFC", "".join(tree.forms)).encode())


def _keys(trees: Iterable[Sentence]) -> UInt32[np.ndarray, " trees"]:
    return np.fromiter(map(_key, trees), np.uint32)


def after_training(
    earlier: SeenSentences | None, train: Iterable[Sentence], held_out: Iterable[Sentence]
) -> SeenSentences:
    """Return what a model has seen once it has been trained on some more trees."""
    earlier = earlier or SeenSentences.none()
    trained = np.union1d(earlier.trained, _keys(train))
    held = np.union1d(earlier.held_out, _keys(held_out))
    return SeenSentences(trained, np.setdiff1d(held, trained))


def seen_by_init(data: Data) -> SeenSentences | None:
    """Return what the model that a run starts from has seen, if there is one and that is known."""
    return _seen_by(data.init, data.train) if data.init else None


def _seen_by(folder: Path, likely_files: Sequence[Path]) -> SeenSentences | None:
    """Return a model's own record or, if it has none, one made from the files of its run.

    Those are known by their checksums, so they may have moved to be among `likely_files`.
    """
    if seen := load_model(folder).seen:
        return seen
    try:
        run = Run.open(folder)
        at_hand = {
            sha256(path): path for path in [*run.data.train, *likely_files] if path.is_file()
        }
    except (OSError, SwiftjaxError):
        return None
    if not at_hand.keys() >= set(run.checksums["train"]):
        return None
    files = [at_hand[digest] for digest in run.checksums["train"]]
    earlier = None
    with suppress(OSError, SwiftjaxError):
        if run.data.init and [sha256(run.data.init / WEIGHTS)] == run.checksums["init"]:
            earlier = _seen_by(run.data.init, likely_files)
    if run.data.dev:
        return after_training(earlier, _read_files(files), [])
    train, held_out, _ = _split(files, None)
    return after_training(earlier, train(), held_out)


def warn_if_dev_was_seen(
    data: Data, dev: Sequence[Sentence], earlier: SeenSentences | None
) -> None:
    """Say so if the starting model has learnt from the dev trees, or may have."""
    if earlier and data.dev:
        count = np.isin(_keys(dev), earlier.trained).sum()
        if count > len(dev) / 10:  # Any two sets of sentences share a few short ones.
            log.warning(
                f"The --init model was trained on {count:,} of the {len(dev):,} dev trees, "
                "so the scores below are too high."
            )
    elif data.init and not (earlier or data.dev):
        log.warning(
            "The --init model does not record its training trees. If they include some of these, "
            "the scores below are too high; give other trees with --dev."
        )


def _read_files(paths: Iterable[Path]) -> Iterator[Sentence]:
    return chain.from_iterable(map(_read_file, paths))


def _read_file(path: Path, max_words: int | None = None) -> Iterator[Sentence]:
    """Yield a file's trees, and refuse it at the end if none had any words."""
    has_trees = has_words = False
    for tree in read_trees(path, max_words, partial=True):
        has_trees = True
        has_words = has_words or any(form != "_" for form in tree.forms)
        yield tree
    if has_trees and not has_words:
        raise SwiftjaxError(
            f"{path}: every FORM is _, as in a treebank that is shipped without its text; "
            "its README should say how to add the words"
        )
