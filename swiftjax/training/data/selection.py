"""Choose the training trees that a transition system can learn from."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from swiftjax.config import Config
from swiftjax.errors import InputError, SwiftjaxError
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

log = logging.getLogger(__name__)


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
    config: Config, trees: Iterable[Sentence]
) -> tuple[TreeSpool, RowSpool[Candidates] | None]:
    """Return the trees that the system can derive, once lifted, and the oracle's paths to them.

    The paths are None if they depend on the model. What was left out is logged.
    """
    system = checked(config)
    is_static = config.share_of_local_loss and not (config.explore or system.has_set_oracle)
    usable = TreeSpool(keeps_lemmas="lemma" in config.given_columns)
    paths = RowSpool[Candidates]() if is_static else None
    left_out: Counter[str] = Counter()
    labels: Counter[str] = Counter()
    source = ""
    lifts = longest = partial = 0
    for chunk in in_chunks(trees):
        source = source or chunk[0].source
        prepared = []
        for tree in _well_formed(chunk, left_out):
            if FREE in tree.heads:
                partial += 1
                prepared.append(_partial(config, system, tree))
                continue
            prepared.append(lifted(tree) if _lifts(config) else tree)
            if prepared[-1] is not tree:
                lifts += 1
        labels.update(chain.from_iterable(tree.deprels for tree in prepared))
        kept = _derivable(system, prepared, paths, left_out)
        usable.extend(kept)
        longest = max([longest, *map(len, kept)])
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


def _derivable(
    system: System[Any],
    trees: Sequence[Sentence],
    paths: RowSpool[Candidates] | None,
    left_out: Counter[str],
) -> list[Sentence]:
    """Return the trees that are partial or that the oracle can derive, and add to their `paths`."""
    whole = [tree.heads for tree in trees if FREE not in tree.heads]
    found: Iterator[Any] = iter(
        derivable(system, whole) if paths is None else derive(system, whole)
    )
    kept, derivations = [], []
    for tree in trees:
        is_partial = FREE in tree.heads
        derivation = None if is_partial else next(found)
        if is_partial or derivation:
            kept.append(tree)
            derivations.append(derivation)
        elif system.is_projective and non_projective(tree.heads):
            left_out["with crossing arcs that the oracle cannot derive"] += 1
        else:
            left_out["that the oracle cannot derive"] += 1
    if paths is not None:
        add_paths(paths, derivations)
    return kept


def _partial(config: Config, system: System[Any], tree: Sentence) -> Sentence:
    """Return a tree with blank heads as it is to be learnt, or refuse it."""
    if system.can_keep_arcs and config.objective == "local":
        return without_crossings(tree)
    cause = f"{config.system} learns only from whole trees; asw, aeS, aeR and ah take blank heads"
    if system.can_keep_arcs:
        cause = f"--objective {config.objective} needs whole trees"
    raise InputError(tree.source, tree.lines[tree.heads.index(FREE)], f"HEAD is '_', and {cause}")


def _well_formed(trees: Iterable[Sentence], left_out: Counter[str]) -> Iterator[Sentence]:
    """Yield the trees that have one root and are not too long, and count the others."""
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
    """Return trees as the system is to build them: lifted, if the settings say so."""
    return lift(trees) if _lifts(config) else list(trees)


def _lifts(config: Config) -> bool:
    return config.pseudo_projective and configured(config).is_projective
