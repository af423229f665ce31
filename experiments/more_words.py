"""Give a `fast` English model embeddings for many more words, guessed from spaCy's word vectors.

The words that it knows show how a vector and a spelling turn into an embedding. A lookup takes the
same time however large the table is, so the model loses no speed.
"""

import argparse
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy import linalg

from swiftjax.features.lookup import UNKNOWN, count_values, feature_values
from swiftjax.features.vocabulary import featurizer
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import Model, load_model, save_model
from swiftjax.support.spans import Spans

_TABLE = "embedding.table"
_MOST_ROWS = 56_000
"""In float16, with the rest of the model, they take just under 15 MB."""
_MOST_EXAMPLES, _PENALTY, _SHARPNESS = 10_000, 0.5, 1.0
_SURE_COUNT = 3
"""A word that training saw this often gets half of its learnt embedding, and half of the guess."""

Vectors = Mapping[str, Float[np.ndarray, " size"]]


def read_spacy_vectors(folder: Path, count: int) -> dict[str, np.ndarray]:
    """Return the vectors of the commonest words, in lower case and in that order."""
    from spacy.vocab import Vocab

    vocab = Vocab().from_disk(next(folder.rglob("key2row")).parent)
    keys, rows = zip(*islice(vocab.vectors.key2row.items(), count), strict=True)
    words = feature_values("lower", [vocab.strings[key] for key in keys])
    found: dict[str, np.ndarray] = {}
    for word, row in zip(words, rows, strict=True):
        if word.isalpha():
            found.setdefault(word, np.asarray(vocab.vectors.data[row]))
    return found


def with_more_words(model: Model, vectors: Vectors, counts: Counter[str], most_rows: int) -> Model:
    """Add first the words that training will see twice, and then the commonest of `vectors`."""
    table, known = model.weights[_TABLE], model.vocabulary.features["lower"]
    seen = [word for word, count in counts.most_common() if count > 1 and word in vectors]
    words = list(dict.fromkeys([*known, *seen, *vectors]))[: most_rows - len(table) + len(known)]
    new, end = words[len(known) :], 1 + len(known)
    rows = _guess(model, vectors, counts, new)
    vocabulary = replace(model.vocabulary, features=model.vocabulary.features | {"lower": words})
    table = np.concatenate([table[:end], rows, table[end:]])
    return replace(model, vocabulary=vocabulary, weights=model.weights | {_TABLE: table})


def with_rare_words_refitted(model: Model, vectors: Vectors, counts: Counter[str]) -> Model:
    """Training moves the common words and decays the others, so those are guessed again."""
    numbered = dict(enumerate(model.vocabulary.features["lower"], UNKNOWN + 1))
    rows = [row for row, word in numbered.items() if word in vectors]
    words = [numbered[row] for row in rows]
    seen = np.array([[counts[word]] for word in words])
    guesses = _guess(model, vectors, counts, words)
    table = model.weights[_TABLE].copy()
    table[rows] = (seen * table[rows] + _SURE_COUNT * guesses) / (seen + _SURE_COUNT)
    return replace(model, weights=model.weights | {_TABLE: table})


def _guess(
    model: Model, vectors: Vectors, counts: Counter[str], words: Sequence[str]
) -> Float[np.ndarray, "words size"]:
    """Kernel ridge regression, from a word's vector and its other features' embeddings to its own."""
    known = filter(vectors.__contains__, model.vocabulary.features["lower"])
    examples = sorted(known, key=lambda word: -counts[word])[:_MOST_EXAMPLES]
    table = model.weights[_TABLE]
    features = featurizer(model.vocabulary).slots(Spans.of([*examples, *words]), np.zeros(0, int))
    sizes = [1 + len(values) for values in model.vocabulary.features.values()]
    rows = features.features[features.places] + np.cumsum([0, *sizes[:-1]])
    spellings = table[rows[:, 1:]].sum(axis=1)
    meanings = np.stack([vectors[word] for word in [*examples, *words]])
    inputs = _unit(
        np.hstack([_unit(_whitened(_unit(meanings))), _unit(_whitened(spellings)) * 0.6])
    )
    given, asked = np.split(inputs, [len(examples)])
    targets = table[rows[: len(examples), 0]]

    def kernel(some: Float[np.ndarray, "some inputs"]) -> Float[np.ndarray, "some examples"]:
        return np.exp(_SHARPNESS * (some @ given.T - 1))

    similar = kernel(given)
    similar[np.diag_indices(len(given))] += _PENALTY
    fitted = linalg.solve(similar, targets - targets.mean(0), overwrite_a=True, assume_a="pos")
    parts = np.array_split(asked, 1 + len(asked) // 4096)
    return np.concatenate([kernel(part) @ fitted for part in parts]) + targets.mean(0)


def _unit(rows: Float[np.ndarray, "words size"]) -> Float[np.ndarray, "words size"]:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)


def _whitened(rows: Float[np.ndarray, "words size"]) -> Float[np.ndarray, "words size"]:
    return (rows - rows.mean(0)) / rows.std(0).clip(1e-9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("add", "refit"), help="before training, or after it")
    parser.add_argument("model", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--vectors", type=Path, required=True, help="a folder with en_core_web_lg")
    parser.add_argument("--train", type=Path, nargs="+", required=True)
    arguments = parser.parse_args()
    trees = (tree for path in arguments.train for tree in read_trees(path))
    counts = count_values("lower", Counter(form for tree in trees for form in tree.forms))
    model, vectors = load_model(arguments.model), read_spacy_vectors(arguments.vectors, 200_000)
    if arguments.step == "add":
        model = with_more_words(model, vectors, counts, _MOST_ROWS)
    else:
        model = with_rare_words_refitted(model, vectors, counts)
    arguments.output.mkdir(parents=True, exist_ok=True)
    save_model(replace(model, measures={}), arguments.output)


if __name__ == "__main__":
    main()
