"""The words, tags and labels that a model knows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from swiftjax.features.lookup import Featurizer, count_values
from swiftjax.features.subwords import Subwords
from swiftjax.features.vectors import Vectors
from swiftjax.trees.lifting import plain
from swiftjax.trees.sentence import Sentence

NO_LABEL = ""
"""Label 0, which the moves that build no arc carry."""


@dataclass(frozen=True)
class Vocabulary:
    features: dict[str, list[str]]
    """The values of each feature that have a trained embedding."""
    pretrained: list[str] | None
    """The words that have only a pretrained vector. None if no vectors were given."""
    tags: dict[str, list[str]]
    """The tags of each column that the tagger learns."""
    labels: list[str]
    root_labels: list[str]
    """The labels seen on arcs from ROOT."""
    word_labels: list[str]
    """The labels seen on other arcs."""
    encoder: dict[str, Any] | None = None
    """A pretrained encoder's sizes and tokenizer, which take the place of the features."""

    @property
    def saved(self) -> dict[str, Any]:
        """Leave out an encoder that is not in use, so that an older model's files never change."""
        return {name: part for name, part in vars(self).items() if name != "encoder" or part}

    def featurizer(self) -> Featurizer | Subwords:
        return (
            Subwords(self.encoder) if self.encoder else Featurizer(self.features, self.pretrained)
        )


def build_vocabulary(
    sentences: Sequence[Sentence],
    features: Sequence[str],
    tag_columns: Sequence[str],
    min_count: int,
    vectors: Vectors | None = None,
) -> Vocabulary:
    words = Counter(form for sentence in sentences for form in sentence.forms)
    values = {}
    for name in features:
        has_vectors = vectors is not None and name == features[0]
        values[name] = sorted(
            value
            for value, count in count_values(name, words).items()
            if count >= min_count or (has_vectors and vectors and vectors.row(value) is not None)
        )
    trained = set(next(iter(values.values()), ()))
    arcs = {
        (label, head == 0)
        for sentence in sentences
        for label, head in zip(sentence.deprels, sentence.heads, strict=True)
    }
    return Vocabulary(
        features=values,
        pretrained=[word for word in vectors.rows if word not in trained] if vectors else None,
        tags={
            column: _distinct(tag for sentence in sentences for tag in getattr(sentence, column))
            for column in tag_columns
        },
        labels=[NO_LABEL, *_distinct(one for label, _ in arcs for one in (label, plain(label)))],
        root_labels=_distinct(label for label, from_root in arcs if from_root),
        word_labels=_distinct(label for label, from_root in arcs if not from_root),
    )


def _distinct(values: Iterable[str]) -> list[str]:
    return sorted(set(values))
