"""All that a user can ask of a parse, checked against the model, and the passes that provide it."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

import numpy as np
from jaxtyping import Int

from swiftjax.config import TAG_COLUMNS, in_order
from swiftjax.errors import SwiftjaxError
from swiftjax.inference.confidence import CALIBRATION, with_confidence
from swiftjax.inference.engine.dispatch import Engine
from swiftjax.inference.engine.search import MAX_BEAM, Search
from swiftjax.inference.k_best import best_trees
from swiftjax.model.storage import Model
from swiftjax.support.spans import Spans
from swiftjax.systems.registry import configured
from swiftjax.trees.kept_arcs import Kept
from swiftjax.trees.predictions import Predictions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    search: Search
    k_best: int | None = None
    confidence: bool = False
    keep_heads: bool = False

    @classmethod
    def checked(
        cls,
        engine: Engine,
        beam: int = 1,
        *,
        length_normalize: bool = False,
        tags: str | Collection[str] = "upos",
        k_best: int | None = None,
        confidence: bool = False,
        keep_heads: bool = False,
    ) -> Self:
        model, search = engine.model, engine.search(beam, length_normalize)
        if k_best is not None:
            if not isinstance(k_best, Integral) or not 1 <= k_best <= MAX_BEAM:
                raise SwiftjaxError(
                    f"the number of best trees must be from 1 to {MAX_BEAM}, not {k_best!r}"
                )
            search = engine.search(max(beam, k_best), length_normalize)
        if keep_heads and not configured(model.config).can_keep_arcs:
            raise SwiftjaxError(
                f"the system {model.config.system} cannot keep given heads; asw, aeS, aeR and ah can"
            )
        if confidence and CALIBRATION not in model.measures:
            log.warning(
                "This model's confidence is not calibrated, and will be too high. "
                "To calibrate it, run: swiftjax train --out MODEL --resume"
            )
        return cls(replace(search, tags=_tag_columns(model, tags)), k_best, confidence, keep_heads)

    def run(
        self,
        engine: Engine,
        words: Spans,
        lengths: Int[np.ndarray, " sentences"],
        kept: Kept | None = None,
    ) -> list[Predictions]:
        """Return the best trees of all the sentences, then the second best, and so on."""
        if self.k_best is None:
            ranked = [engine.predict(words, lengths, self.search, kept)]
        else:
            ranked = best_trees(engine, words, lengths, self.search, kept, self.k_best)
        return with_confidence(engine, words, lengths, kept, ranked) if self.confidence else ranked


def _tag_columns(model: Model, tags: str | Collection[str]) -> tuple[str, ...]:
    names = {name.strip().lower() for name in (tags.split(",") if isinstance(tags, str) else tags)}
    # A treebank with no UPOS gives a model that writes `_` there, as it must by default.
    learnt = [
        name for name, known in model.vocabulary.tags.items() if known != ["_"] or name == "upos"
    ]
    if names in ({"none"}, {"all"}):
        return in_order(learnt if names == {"all"} else ())
    if unknown := names.difference(TAG_COLUMNS):
        raise SwiftjaxError(
            f"the tags are none, all, or any of upos, xpos and feats, not {min(unknown)!r}"
        )
    for name in in_order(names.difference(learnt)):
        remedy = (
            f"train one with --tag-columns {' '.join(in_order({*model.vocabulary.tags, name}))}"
        )
        cause = "its treebank has none" if name in model.vocabulary.tags else remedy
        raise SwiftjaxError(f"this model cannot predict {name}; {cause}")
    return in_order(names)
