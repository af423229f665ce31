"""Gather a vocabulary from trees, and look words up in it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from swiftjax.features.lookup import Featurizer, count_values
from swiftjax.features.subwords import Subwords
from swiftjax.features.vectors import Vectors
from swiftjax.formats.cleaning import clean_words
from swiftjax.storage.vocabulary import NO_LABEL, Vocabulary, prevailing_form
from swiftjax.support.spans import Spans
from swiftjax.trees.once_only import Repeats
from swiftjax.trees.sentence import Sentence, plain


def featurizer(vocabulary: Vocabulary) -> Featurizer | Subwords:
    """Return what looks words up, once `clean_words` has put them in the vocabulary's form."""
    if vocabulary.encoder:
        return Subwords(vocabulary.encoder)
    return Featurizer(vocabulary.features, vocabulary.pretrained)


def build_vocabulary(
    sentences: Iterable[Sentence],
    features: Sequence[str],
    tag_columns: Sequence[str],
    min_count: int,
    vectors: Vectors | None = None,
    once_only: Collection[str] | None = None,
    verbatim: bool = False,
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
    if not verbatim:
        given, words = words, Counter()
        for word, count in zip(
            clean_words(Spans.of([*given])).strings(), given.values(), strict=True
        ):
            words[word] += count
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
        labels=[NO_LABEL, *_distinct(name for label, _ in arcs for name in (label, plain(label)))],
        root_labels=_distinct(label for label, from_root in arcs if from_root),
        word_labels=word_labels,
        once_only=[] if once_only is None else repeats.once_only(word_labels, once_only),
        normal_form=prevailing_form(values) if verbatim else "NFC",
    )


def _distinct(values: Iterable[str]) -> list[str]:
    return sorted(set(values))
