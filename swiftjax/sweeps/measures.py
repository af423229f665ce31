"""Decode a model on a split, and measure all that a result records."""

import os
import platform
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version

import jax
import numpy as np

from swiftjax import __version__
from swiftjax.batch import Batch
from swiftjax.formats.objects import as_input, word_chunks
from swiftjax.metrics.attachment import PUNCTUATION, WRONG_ARC, outcomes_of, summarize
from swiftjax.metrics.error_kinds import confusions, errors_by_construction, errors_by_length
from swiftjax.metrics.non_projective import non_projective_scores
from swiftjax.parser import Parser
from swiftjax.pipeline.task import Task
from swiftjax.storage.models import Model
from swiftjax.storage.sweeps import Json, pack
from swiftjax.support.machine import core_count, processor_name
from swiftjax.support.spans import offsets
from swiftjax.sweeps.grid import DecodingOptions
from swiftjax.systems.derivation import derive
from swiftjax.systems.registry import configured
from swiftjax.training.data.selection import as_learnt
from swiftjax.training.losses.likelihood import gold_scores
from swiftjax.trees.sentence import Sentence
from swiftjax.trees.tree import Tree, ranked_trees_of

_ROUNDING = 1e-3
"""A tolerance. Two ways of summing the same log-probabilities agree more closely than this."""
_CONFUSIONS = 50
"""How many confusions a result keeps. A report shows fewer, but picks them over all the models."""
# Timing ends after so many passes, or once the warm ones have taken so long.
_PASSES = 5
_SECONDS_OF_PASSES = 0.2


class Split:
    """A model on a dev or test set, with what every way of decoding it shares."""

    def __init__(self, model: Model, trees: Sequence[Sentence]) -> None:
        self._model = model
        self._trees = trees
        self._chunks = list(
            word_chunks(as_input(tree, model.config.given_columns) for tree in trees)
        )
        self._lengths = np.array([len(tree) for tree in trees])
        trees = as_learnt(model.config, trees)
        derivations = derive(configured(model.config), [tree.heads for tree in trees])
        self._gold_scores = cache(partial(gold_scores, model, trees, derivations))
        self._gold_steps = np.array(
            [derivation.step[-1] + 1 if derivation else 1 for derivation in derivations]
        )
        derived = [derivation for derivation in derivations if derivation]
        self._oracle = {
            "sentences": len(derived),
            "moves": sum(int(derivation.step[-1]) + 1 for derivation in derived),
            "candidates": sum(len(derivation.step) for derivation in derived),
            "arc_candidates": sum(int(derivation.moves.is_arc.sum()) for derivation in derived),
        }

    def decode(self, options: DecodingOptions) -> tuple[list[Tree], Json]:
        """Parse the split, and return its best trees and the result to save."""
        parser = Parser(
            self._model, options.batch_words, options.precision, jax.local_devices()[:1]
        )
        task = parser.task(options.beam, length_normalize=options.length_normalize, tags="upos")
        search = replace(task.search, keep_beam=True, length_normalize=options.length_normalize)
        whole_beam = replace(task, search=search)
        # Greedy search is a program of its own, which is the one to time, but it keeps no scores.
        batches, seconds = self._timed(parser, task if options.beam == 1 else whole_beam)
        if options.beam == 1:
            batches = list(parser.stream(self._chunks, whole_beam))
        hypotheses = [trees for batch in batches for trees in ranked_trees_of(batch)]
        # Where a short sentence has too few derivations, its last fills the beam.
        beam = [[trees[: rank + 1][-1] for trees in hypotheses] for rank in range(options.beam)]
        scores = np.array([tree.score for tree in beam[0]])
        judged = np.stack([outcomes_of(zip(self._trees, trees, strict=True)) for trees in beam])
        pairs = list(zip(self._trees, beam[0], strict=True))
        steps = self._gold_steps if search.length_normalize else 1
        gold = self._gold_scores(search.bfloat16) / steps
        is_wrong = [(a.heads, a.deprels) != (b.heads, b.deprels) for a, b in pairs]

        def scores_of(punctuation: bool) -> Json:
            scored = summarize(judged[0], punctuation)
            right = (judged & WRONG_ARC == 0) & (punctuation | (judged & PUNCTUATION == 0))
            by_sentence = np.add.reduceat(right, offsets(self._lengths), axis=1, dtype=int)
            best = by_sentence.max(0).sum()
            return vars(scored) | {"best_las_in_beam": 100 * int(best) / scored.words}

        return beam[0], {
            "options": vars(options),
            "sentences": len(pairs),
            "with_punctuation": scores_of(True),
            "without_punctuation": scores_of(False),
            "mean_model_score": float(scores.mean()),
            "search_errors": int(((gold > scores + _ROUNDING) & is_wrong).sum()),
            "warm_seconds": seconds,
            "environment": environment(),
            "oracle": self._oracle,
            "errors_by_length": errors_by_length(pairs),
            "errors_by_construction": errors_by_construction(pairs),
            "confusions": confusions(pairs, _CONFUSIONS),
            "non_projective": non_projective_scores(pairs),
            "outcomes": pack(judged[0]),
        }

    def _timed(self, parser: Parser, task: Task) -> tuple[list[Batch], float]:
        """Return the parses, and the seconds of the quickest pass. The first may have to compile."""
        passes: list[float] = []
        while len(passes) < _PASSES and sum(passes[1:]) < _SECONDS_OF_PASSES:
            started = time.perf_counter()
            batches = list(parser.stream(self._chunks, task))
            passes.append(time.perf_counter() - started)
        return batches, min(passes)


def environment() -> Json:
    """Return the versions and the hardware that a result was measured with."""
    versions = {"swiftjax": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")}
    return {
        "versions": versions,
        "device": jax.local_devices()[0].device_kind,
        "processor": processor_name(),
        "cores": core_count(),
        "xla_flags": os.getenv("XLA_FLAGS", ""),
    }
