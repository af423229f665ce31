"""All that a user can ask of a parse, checked against the model, and the steps that use the device."""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from swiftjax.batch import Batch, Column, Labels
from swiftjax.config import TAG_COLUMNS, in_order
from swiftjax.engine.client import GIVEN_LABEL, Asking, Client, Parses
from swiftjax.engine.confidence import CALIBRATION, confidence_of, rival_search
from swiftjax.engine.k_best import best_trees
from swiftjax.engine.search import MAX_BEAM, Search, check_count
from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import Model
from swiftjax.trees.enhanced import enhanced

if TYPE_CHECKING:  # A task also runs in processes that do not import JAX.
    from swiftjax.engine.dispatch import Engine

LEMMA = "lemma"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    search: Search
    tags: tuple[str, ...] = ("upos",)
    """Those asked for. The search leaves out UPOS if the treebank had none, and lemmas need all."""
    k_best: int | None = None
    confidence: bool = False
    skips: bool = False
    """Whether a bad item is logged and passed over, or ends the stream."""
    given: tuple[str, ...] = ()
    """The columns that the model reads, and so leaves as they are."""
    enhanced: bool = False

    @classmethod
    def checked(
        cls,
        engine: "Engine",
        beam: int | None = None,
        *,
        length_normalize: bool = False,
        tags: str | Collection[str] | None = None,
        k_best: int | None = None,
        confidence: bool = False,
        enhanced: bool = False,
        keep_heads: bool = False,
        on_error: str = "stop",
    ) -> Self:
        """By default, the beam is the one that the model was trained for, and the tags are all."""
        from swiftjax.systems.registry import configured

        if on_error not in ("stop", "skip"):
            raise SwiftjaxError(f"on_error must be stop or skip, not {on_error!r}")
        model = engine.model
        beam = model.config.own_beam if beam is None else beam
        search = engine.search(beam, length_normalize)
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
        given = model.config.given_columns
        asked = _tag_columns(model, "all" if tags is None else tags)
        asked = tuple(name for name in asked if name not in given)
        needed = tuple(
            name
            for name, known in model.vocabulary.tags.items()
            if LEMMA in asked or enhanced or (name in asked and known != ["_"])
        )
        search = replace(search, tags=in_order(needed), keeps_arcs=keep_heads)
        return cls(
            search, asked, k_best, bool(confidence), on_error == "skip", given, bool(enhanced)
        )

    def searches(self, model: Model) -> list[Search]:
        """Its own, and then any that its confidence needs."""
        return [self.search, rival_search(model, self.search)] if self.confidence else [self.search]

    def find(self, client: Client, batch: Batch) -> Asking[list[Parses]]:
        own, *others = self.searches(client.model)
        # Only some inputs of a job may have arcs to keep.
        if own.keeps_arcs and "kept_head" not in batch.words:
            own, *others = (replace(one, keeps_arcs=False) for one in (own, *others))
        if self.k_best is None:
            return (yield from client.predict(batch, own, *others))
        best = yield from best_trees(client, batch, own, self.k_best)
        return [best, *((yield from client.predict(batch, *others)) if others else ())]

    def with_tags(self, batch: Batch, found: Mapping[str, Column]) -> Batch:
        """Leave out those that only other steps needed. UPOS stays for input that has none of its own."""
        wanted = {*self.tags, *{"upos"} - batch.words.keys()}
        shown = {name: column for name, column in found.items() if name in wanted}
        # A column that the treebank lacked has only `_`, which must not replace the input's.
        return batch.adding(**{n: c for n, c in shown.items() if getattr(c, "names", ()) != ["_"]})

    def with_trees(
        self,
        model: Model,
        batch: Batch,
        evidence: Mapping[str, Column],
        parses: Parses,
        rivals: Parses | None = None,
    ) -> Batch:
        """If the beam was kept, a sentence comes once for each of its trees."""
        names = model.vocabulary.labels
        columns = {"head": parses.heads, "deprel": parses.labels}
        if given := batch.words.get("kept_label"):
            is_given = parses.labels == GIVEN_LABEL
            columns["deprel"] = np.where(is_given, len(names) + given.numbers, parses.labels)
            names = [*names, *given.names]
        if rivals:
            columns["confidence"] = confidence_of(parses, rivals, model, batch)
        chosen: Any = 0
        if parses.scores is not None:
            sentences, ranks = np.isfinite(parses.scores.T).nonzero()
            chosen = ranks.repeat(batch.lengths[sentences]), batch.words_of(sentences)
            scores = parses.scores[ranks, sentences]
            evidence = {name: column.take(chosen[1]) for name, column in evidence.items()}
            batch = batch.take(sentences).adding_to_sentences(rank=ranks + 1, score=scores)
        found = {name: column[chosen] for name, column in columns.items()}
        batch = batch.adding(**found | {"deprel": Labels(names, found["deprel"])})
        if not self.enhanced:
            return batch
        words = {**batch.words, **evidence}
        graph = enhanced(
            lengths=batch.lengths,
            heads=words["head"],
            labels=words["deprel"],
            forms=words["form"],
            lemmas=words["lemma"],
            upos=words["upos"],
            feats=words["feats"],
            rules=model.vocabulary.enhanced_rules,
        )
        return batch.adding(deps=graph)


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
