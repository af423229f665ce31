"""Gather a vocabulary from trees, and look words up in it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from jaxtyping import Int32

from swiftjax.config import Config
from swiftjax.features.given import GivenValues
from swiftjax.features.language import language_of
from swiftjax.features.lookup import Featurizer, count_values, recounted
from swiftjax.features.subwords import Subwords
from swiftjax.features.vectors import Vectors
from swiftjax.formats.cleaning import clean_strings, clean_words
from swiftjax.storage.vocabulary import NO_LABEL, Vocabulary
from swiftjax.support.spans import Spans
from swiftjax.support.typography import typewritten
from swiftjax.trees.agreement import AgreementCounts
from swiftjax.trees.once_only import Repeats
from swiftjax.trees.sentence import UNKNOWN_TAG, Sentence, plain


def featurizer(vocabulary: Vocabulary) -> Featurizer | Subwords:
    """Return the featurizer of a vocabulary. It takes words that `clean_words` has normalised."""
    if vocabulary.encoder:
        return Subwords(vocabulary.encoder, vocabulary.plain_quotes)
    return Featurizer(vocabulary.features, vocabulary.pretrained, vocabulary.plain_quotes)


def as_looked_up(words: Sequence[str]) -> list[str]:
    """Return words as a vocabulary spells them: normalised, and with plain quotes and hyphens."""
    return typewritten(clean_words(Spans.of(words))).strings()


def numbered(tags: Sequence[str], known: Sequence[str]) -> Int32[np.ndarray, " words"]:
    """Return each tag's index in `known`, or `len(known)` for a tag that is not there."""
    numbers = {tag: number for number, tag in enumerate(known)}
    return np.array([numbers.get(tag, len(known)) for tag in tags], np.int32)


def learnt_columns(vocabulary: Vocabulary) -> list[str]:
    """Return the fields of a Sentence, among its tags and labels, that a model has values for."""
    values = vocabulary.tags | {"deprels": vocabulary.word_labels}
    return [name for name, known in values.items() if set(known) != {"_"}]


def build_vocabulary(
    config: Config,
    sentences: Iterable[Sentence],
    vectors: Vectors | None = None,
    earlier: Vocabulary | None = None,
) -> Vocabulary:
    """Return the words, tags, labels and constraints that some trees show.

    The constraints take in those of an `earlier` vocabulary, if there is one.
    """
    features = () if config.encoder else config.features
    words: Counter[str] = Counter()
    tags: dict[str, set[str]] = {column: set() for column in config.tag_columns}
    arcs: set[tuple[str, bool]] = set()
    repeats = Repeats()
    together = AgreementCounts(config.tag_columns)
    given = GivenValues(config.given_columns)
    for sentence in sentences:
        given.add(sentence)
        words.update(sentence.forms)
        arcs.update(zip(sentence.deprels, (head == 0 for head in sentence.heads), strict=True))
        for column, seen in tags.items():
            seen.update(getattr(sentence, column))
        if config.once_only:
            repeats.add(sentence)
        if config.agreement:
            together.add(sentence)
    words = recounted(words, as_looked_up(list(words)))
    values = {}
    for name in features:
        if counts := given.counts.get(name):
            counts = recounted(counts, clean_strings(list(counts)))
        own_vectors = vectors if name == features[0] else None
        values[name] = _embedded(counts or count_values(name, words), config.min_count, own_vectors)
    trained = set(values[features[0]]) if features else set()
    root_labels = sorted(label for label, from_root in arcs if label and from_root)
    word_labels = sorted(label for label, from_root in arcs if label and not from_root)
    known_tags = {column: sorted(seen - {UNKNOWN_TAG}) for column, seen in tags.items()}
    # Every column needs a value, even if the trees give none.
    root_labels = root_labels or (earlier.root_labels if earlier else ["root"])
    word_labels = word_labels or (
        sorted({*map(plain, earlier.word_labels)}) if earlier else ["dep"]
    )
    for column, known in known_tags.items():
        known_tags[column] = known or (earlier.tags[column] if earlier else ["_"])
    once_only = earlier.once_only if earlier else []
    agreement = earlier.agreement if earlier else None
    return Vocabulary(
        features=values,
        pretrained=[word for word in vectors.rows if word not in trained] if vectors else None,
        tags=known_tags,
        labels=[NO_LABEL, *sorted({*word_labels, *root_labels, *map(plain, word_labels)})],
        root_labels=root_labels,
        word_labels=word_labels,
        once_only=repeats.once_only(word_labels, once_only) if config.once_only else [],
        plain_quotes=True,
        agreement=together.agreement(agreement) if config.agreement else None,
        language=language_of(words),
        always_filled=given.always_filled(),
    )


def _embedded(counts: Mapping[str, int], min_count: int, vectors: Vectors | None) -> list[str]:
    """Return the values of a feature that get an embedding: the common ones, and any with a vector."""
    return sorted(
        value
        for value, count in counts.items()
        if count >= min_count or (vectors and vectors.row(value) is not None)
    )
