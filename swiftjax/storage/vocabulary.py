"""The words, tags and labels that a model knows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict
from unicodedata import is_normalized

from swiftjax.trees.agreement import Agreement
from swiftjax.trees.graph import LanguageRules

NO_LABEL = ""
"""Label 0, which the moves that build no arc carry."""


class Language(TypedDict):
    """A profile of the training text, by which input in another language is noticed."""

    letters: str
    """The letters that it uses, in lower case."""
    words: list[str]
    """Its commonest words, in lower case."""
    share: float
    """The share of its running words that are among those."""


@dataclass(frozen=True)
class Vocabulary:
    """All that a model takes from its treebank apart from weights. It is saved in `model.json`."""

    features: dict[str, list[str]]
    """The values of each feature that have a trained embedding."""
    pretrained: list[str] | None
    """The words that have only a pretrained vector. None if no vectors were given."""
    tags: dict[str, list[str]]
    """The tags of each column that the tagger learns."""
    labels: list[str]
    """The dependency labels, by number. The first is `NO_LABEL`."""
    root_labels: list[str]
    """The labels seen on arcs from ROOT."""
    word_labels: list[str]
    """The labels seen on other arcs."""
    encoder: dict[str, Any] | None = None
    """A pretrained encoder's sizes and tokenizer, which take the place of the features."""
    once_only: list[str] = field(default_factory=list)
    """The relations that no head takes twice."""
    normal_form: str = "NFC"
    """The Unicode form in which words are looked up."""
    plain_quotes: bool = False
    """Whether all shapes of a quote, an apostrophe or a hyphen are looked up as one."""
    agreement: Agreement | None = None
    """Which tags and labels may go together. None if the decoder is not held to that."""
    language: Language | None = None
    always_filled: dict[str, list[str]] = field(default_factory=dict)
    """For each input column that may be `_`, some forms that always had a value in training."""
    enhanced_rules: LanguageRules | None = None
    """What enhanced dependencies may assume of the language. Only the English models have any."""


def prevailing_form(features: Mapping[str, Iterable[str]]) -> str:
    """Return the normal form that finds the most of a vocabulary whose words were not cleaned."""
    words = next(iter(features.values()), ())
    found = Counter(form for word in words for form in ("NFC", "NFD") if is_normalized(form, word))
    return "NFD" if found["NFD"] > found["NFC"] else "NFC"
