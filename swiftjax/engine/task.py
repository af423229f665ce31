"""All that a user can ask of a parse, checked against the model, and the passes that provide it."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

from swiftjax.config import TAG_COLUMNS, in_order
from swiftjax.engine.confidence import CALIBRATION, rival_search, with_confidence
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.k_best import best_trees
from swiftjax.engine.search import MAX_BEAM, Search, check_count
from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import Model
from swiftjax.systems.registry import configured
from swiftjax.trees.predictions import Predictions
from swiftjax.trees.word_batch import WordBatch

LEMMA = "lemma"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    search: Search
    tags: tuple[str, ...] = ("upos",)
    """Those asked for. The search leaves out UPOS if the treebank had none, and lemmas need all."""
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
            check_count(k_best, "the number of best trees", MAX_BEAM)
            search = engine.search(max(beam, k_best), length_normalize)
            search = replace(search, keep_beam=True, ranks_labels=True)
        if keep_heads and not configured(model.config).can_keep_arcs:
            raise SwiftjaxError(
                f"the system {model.config.system} cannot keep given heads; asw, aeS, aeR and ah can"
            )
        if confidence and CALIBRATION not in model.measures:
            log.warning(
                "This model's confidence is not calibrated, and will be too high. "
                "To calibrate it, run: swiftjax train --out MODEL --resume"
            )
        asked = _tag_columns(model, tags)
        needed = tuple(
            name
            for name, known in model.vocabulary.tags.items()
            if LEMMA in asked or (name in asked and known != ["_"])
        )
        return cls(
            replace(search, tags=in_order(needed)), asked, k_best, bool(confidence), keep_heads
        )

    def warm_up(self, engine: Engine, longest: int) -> None:
        for search in [self.search, *[rival_search(engine)] * self.confidence]:
            engine.warm_up(search, longest, self.keep_heads)

    def run(self, engine: Engine, words: WordBatch) -> list[Predictions]:
        """Return the best trees of all the sentences, then the second best, and so on."""
        if self.k_best is None:
            ranked = [engine.predict(words, self.search)]
        else:
            ranked = best_trees(engine, words, self.search, self.k_best)
        if self.confidence:
            ranked = with_confidence(engine, words, ranked)
        if LEMMA not in self.tags:
            return ranked
        lemmas, known = engine.lemmatize(words.forms, ranked[0].tags), engine.model.vocabulary.tags
        tags = {name: found for name, found in ranked[0].tags.items() if known[name] != ["_"]}
        return [replace(one, tags=tags, lemmas=lemmas) for one in ranked]

    def shown(self, found: Predictions, has_columns: bool) -> Predictions:
        """Drop the tags that only lemmas needed. UPOS stays for input that has none of its own."""
        wanted = self.tags if has_columns else (*self.tags, "upos")
        if found.tags.keys() <= {*wanted}:
            return found
        return replace(
            found, tags={name: found.tags[name] for name in found.tags if name in wanted}
        )


def _tag_columns(model: Model, tags: str | Collection[str]) -> tuple[str, ...]:
    listed = tags.split(",") if isinstance(tags, str) else tags
    listed = list(listed) if isinstance(listed, Iterable) else [listed]
    if not all(isinstance(name, str) for name in listed):
        raise SwiftjaxError(f"the tags must be a string or a list of strings, not {tags!r}")
    names = {name.strip().lower() for name in listed}
    # UPOS is the default, so asking for it is no mistake even where the treebank had none.
    learnt = [
        name for name, known in model.vocabulary.tags.items() if known != ["_"] or name == "upos"
    ]
    has_lemmas = "lemmas" in model.parts
    if names in ({"none"}, {"all"}):
        return in_order(learnt) + (LEMMA,) * has_lemmas if names == {"all"} else ()
    if unknown := names.difference(TAG_COLUMNS, [LEMMA]):
        raise SwiftjaxError(
            f"the tags are none, all, or any of upos, xpos, feats and lemma, not {min(unknown)!r}"
        )
    if LEMMA in names and not has_lemmas:
        cause = "its treebank has none" if model.config.lemmas else "train one with --lemmas"
        raise SwiftjaxError(f"this model cannot predict lemmas; {cause}")
    for name in in_order(names.difference(learnt)):
        remedy = (
            f"train one with --tag-columns {' '.join(in_order({*model.vocabulary.tags, name}))}"
        )
        cause = "its treebank has none" if name in model.vocabulary.tags else remedy
        raise SwiftjaxError(f"this model cannot predict {name}; {cause}")
    return in_order(names) + (LEMMA,) * (LEMMA in names)
