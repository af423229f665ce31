"""A student's first word vectors: its teacher's subword embeddings, reduced by PCA."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from swiftjax.features.lookup import feature_values
from swiftjax.features.subwords import read_tokenizer
from swiftjax.features.vocabulary import as_looked_up
from swiftjax.storage.models import Model

_SPREAD = 0.25
"""The standard deviation of the numbers."""


def teachers_vectors(teacher: Model, forms: Iterable[str], size: int, most_words: int) -> bytes:
    """Return a file of word vectors for the commonest words that occur twice or more."""
    _, encode = read_tokenizer((teacher.vocabulary.encoder or {})["tokenizer"])
    counts = Counter(filter(str.isalpha, forms))
    commonest = [form for form, _ in counts.most_common()]
    totals = Counter[str]()
    spellings: dict[str, str] = {}  # The teacher reads a word in its usual case.
    for word, form in zip(feature_values("lower", as_looked_up(commonest)), commonest, strict=True):
        spellings.setdefault(word, form)
        totals[word] += counts[form]
    words = [word for word, count in totals.most_common(most_words) if count > 1]
    if len(words) < 2:
        return b""
    subwords = teacher.weights["embedding.subwords"]
    cuts = encode([" " + spellings[word] for word in words])
    vectors = np.stack([subwords[cut.ids or [0]].mean(0) for cut in cuts])
    vectors -= vectors.mean(0)
    _, axes = np.linalg.eigh(vectors.T @ vectors)
    vectors = vectors @ axes[:, -size:]
    vectors = np.pad(vectors * _SPREAD / vectors.std(), ((0, 0), (0, size - vectors.shape[1])))
    lines = (
        " ".join([word, *map("{:.4f}".format, row)])
        for word, row in zip(words, vectors, strict=True)
    )
    return "\n".join(lines).encode()
