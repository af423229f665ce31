"""Gather a vocabulary from trees, and look words up in it."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Int32

from swiftjax.config import Config
from swiftjax.features.given import GivenValues
from swiftjax.features.language import language_of
from swiftjax.features.lookup import Featurizer, count_values, recounted
from swiftjax.features.subwords import Subwords
from swiftjax.features.vectors import Vectors
from swiftjax.formats.cleaning import clean_strings, clean_words
from swiftjax.storage.vocabulary import NO_LABEL, Vocabulary, prevailing_form
from swiftjax.support.spans import Spans
from swiftjax.support.typography import typewritten
from swiftjax.trees.agreement import AgreementCounts
from swiftjax.trees.once_only import Repeats
from swiftjax.trees.sentence import UNKNOWN_TAG, Sentence, plain


def featurizer(vocabulary: Vocabulary) -> Featurizer | Subwords:
    """Return what looks words up, once `clean_words` has put them in the vocabulary's form."""
    if vocabulary.encoder:
        return Subwords(vocabulary.encoder, vocabulary.plain_quotes)
    return Featurizer(vocabulary.features, vocabulary.pretrained, vocabulary.plain_quotes)


def as_looked_up(words: Sequence[str]) -> list[str]:
    return typewritten(clean_words(Spans.of(words))).strings()


def numbered(tags: Sequence[str], known: Sequence[str]) -> Int32[np.ndarray, " words"]:
    """A tag that is not known, or not given, comes after all the others."""
    numbers = {tag: number for number, tag in enumerate(known)}
    return np.array([numbers.get(tag, len(known)) for tag in tags], np.int32)


def build_vocabulary(
    config: Config,
    sentences: Iterable[Sentence],
    vectors: Vectors | None = None,
    earlier: Vocabulary | None = None,
    verbatim: bool = False,
) -> Vocabulary:
    """What an `earlier` one holds parses to is kept. `verbatim` leaves words uncleaned."""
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
    if not verbatim:
        words = recounted(words, as_looked_up(list(words)))
    values = {}
    for name in features:
        vector_of = vectors.row if vectors and name == features[0] else lambda _: None
        if counts := given.counts.get(name):
            counts = recounted(counts, clean_strings(list(counts)))
        values[name] = sorted(
            value
            for value, count in (counts or count_values(name, words)).items()
            if count >= config.min_count or vector_of(value) is not None
        )
    trained = set(next(iter(values.values()), ()))
    word_labels, root_labels = (
        sorted(label for label, from_root in arcs if label and from_root == side) or [otherwise]
        for side, otherwise in ((False, "dep"), (True, "root"))
    )
    once_only, agreement = (earlier.once_only, earlier.agreement) if earlier else ([], None)
    return Vocabulary(
        features=values,
        pretrained=[word for word in vectors.rows if word not in trained] if vectors else None,
        tags={column: sorted(seen - {UNKNOWN_TAG}) or ["_"] for column, seen in tags.items()},
        labels=[NO_LABEL, *sorted({*word_labels, *root_labels, *map(plain, word_labels)})],
        root_labels=root_labels,
        word_labels=word_labels,
        once_only=repeats.once_only(word_labels, once_only) if config.once_only else [],
        normal_form=prevailing_form(values) if verbatim else "NFC",
        plain_quotes=not verbatim,
        agreement=together.agreement(agreement) if config.agreement else None,
        language=None if verbatim else language_of(words),
        always_filled=given.always_filled(),
    )
