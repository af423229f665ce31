"""The words, tags and labels that a model knows."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from swiftjax.features.lookup import Featurizer, count_values
from swiftjax.features.subwords import Subwords
from swiftjax.features.vectors import Vectors
from swiftjax.trees.once_only import Repeats
from swiftjax.trees.sentence import Sentence, plain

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
    once_only: list[str] = field(default_factory=list)
    """The relations that no head takes twice."""

    @property
    def saved(self) -> dict[str, Any]:
        """Leave out later fields that are not in use, so that an older model's files never change."""
        later = ("encoder", "once_only")
        return {name: part for name, part in vars(self).items() if part or name not in later}

    def featurizer(self) -> Featurizer | Subwords:
        return (
            Subwords(self.encoder) if self.encoder else Featurizer(self.features, self.pretrained)
        )


def build_vocabulary(
    sentences: Iterable[Sentence],
    features: Sequence[str],
    tag_columns: Sequence[str],
    min_count: int,
    vectors: Vectors | None = None,
    once_only: Collection[str] | None = None,
) -> Vocabulary:
    """Once-only relations are learnt if `once_only` is given: those that are known, if any."""
    words: Counter[str] = Counter()
    tags: dict[str, set[str]] = {column: set() for column in tag_columns}
    arcs: set[tuple[str, bool]] = set()
    repeats = Repeats()
    for sentence in sentences:
        words.update(sentence.forms)
        arcs.update(zip(sentence.deprels, (head == 0 for head in sentence.heads), strict=True))
        for column, seen in tags.items():
            seen.update(getattr(sentence, column))
        if once_only is not None:
            repeats.add(sentence)
    values = {}
    for name in features:
        has_vectors = vectors is not None and name == features[0]
        values[name] = sorted(
            value
            for value, count in count_values(name, words).items()
            if count >= min_count or (has_vectors and vectors and vectors.row(value) is not None)
        )
    trained = set(next(iter(values.values()), ()))
    word_labels = _distinct(label for label, from_root in arcs if not from_root)
    return Vocabulary(
        features=values,
        pretrained=[word for word in vectors.rows if word not in trained] if vectors else None,
        tags={column: sorted(seen) for column, seen in tags.items()},
        labels=[NO_LABEL, *_distinct(one for label, _ in arcs for one in (label, plain(label)))],
        root_labels=_distinct(label for label, from_root in arcs if from_root),
        word_labels=word_labels,
        once_only=[] if once_only is None else repeats.once_only(word_labels, once_only),
    )


def _distinct(values: Iterable[str]) -> list[str]:
    return sorted(set(values))
