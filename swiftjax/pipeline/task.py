"""What a user asks of a parse, checked against the model."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from swiftjax.config import TAG_COLUMNS, in_order
from swiftjax.engine.confidence import CALIBRATION, rival_search
from swiftjax.engine.search import MAX_BEAM, Search, check_count
from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import Model

if TYPE_CHECKING:  # A task also goes to worker processes, which do not import JAX.
    from swiftjax.engine.dispatch import Engine

LEMMA = "lemma"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """The options of one call or command. `Task.checked` makes one."""

    search: Search
    tags: tuple[str, ...] = ("upos",)
    """The columns to fill. The search may predict others too, since lemmas depend on all the tags."""
    k_best: int | None = None
    confidence: bool = False
    skips: bool = False
    """Whether a bad item is logged and passed over, or ends the stream."""
    given: tuple[str, ...] = ()
    """The columns that the model reads from its input, and so leaves as they are."""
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
        keep_tags: bool = False,
        on_error: str = "stop",
    ) -> Self:
        """Return the task for a user's options, or refuse one that the model cannot meet.

        By default it fills every column, with the beam that the model was trained for.
        """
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
        search = replace(
            search, tags=in_order(needed), keeps_arcs=keep_heads, keeps_tags=bool(keep_tags)
        )
        return cls(
            search,
            tags=asked,
            k_best=k_best,
            confidence=bool(confidence),
            skips=on_error == "skip",
            given=given,
            enhanced=bool(enhanced),
        )

    def searches(self, model: Model) -> list[Search]:
        """Return the main search, and the extra beam search if confidence is requested."""
        return [self.search, rival_search(model, self.search)] if self.confidence else [self.search]


def _tag_columns(model: Model, tags: str | Collection[str]) -> tuple[str, ...]:
    """Return the columns that a value of `--tags` names, in order. Refuse any that the model lacks."""
    listed = tags.split(",") if isinstance(tags, str) else tags
    listed = list(listed) if isinstance(listed, Iterable) else [listed]
    if not all(isinstance(name, str) for name in listed):
        raise SwiftjaxError(f"the tags must be a string or a list of strings, not {tags!r}")
    names = {name.strip().lower() for name in listed}
    # UPOS is the default, so asking for it is no mistake even where the treebank had none.
    learnt = [
        name for name, known in model.vocabulary.tags.items() if known != ["_"] or name == "upos"
    ]
    has_lemmas = "lemmas" in model.components
    if names == {"none"}:
        return ()
    if names == {"all"}:
        names = {*learnt, LEMMA} if has_lemmas else set(learnt)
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
    return (*in_order(names), LEMMA) if LEMMA in names else in_order(names)
