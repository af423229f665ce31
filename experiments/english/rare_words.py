"""Guess a student's embeddings of rare words again, from the vectors that it started with.

Training sees such a word too seldom to move it as it moves the common ones. Those show how a vector
and a spelling turn into an embedding.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy import linalg

from swiftjax.features.lookup import UNKNOWN, count_values
from swiftjax.features.vectors import Vectors, read_vectors
from swiftjax.features.vocabulary import featurizer
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import Model, load_model, save_model
from swiftjax.support.spans import Spans

_TABLE = "embedding.table"
_MOST_EXAMPLES, _PENALTY = 10_000, 0.5
_SURE_COUNT = 3
"""A word that training saw this often gets half of its learnt embedding, and half of the guess."""

Rows = Float[np.ndarray, "words size"]


def refitted(model: Model, vectors: Vectors, counts: Counter[str]) -> Model:
    numbered = enumerate(model.vocabulary.features["lower"], UNKNOWN + 1)
    known = sorted((-counts[word], row, word) for row, word in numbered if word in vectors.rows)
    rows, words = [row for _, row, _ in known], [word for *_, word in known]
    table = model.weights[_TABLE].copy()
    sizes = [1 + len(values) for values in model.vocabulary.features.values()]
    slots = featurizer(model.vocabulary).slots(Spans.of(words), np.zeros(0, int))
    spellings = table[(slots.features[slots.places] + np.cumsum([0, *sizes[:-1]]))[:, 1:]].sum(1)
    meanings = _unit(vectors.table[[vectors.rows[word] for word in words]])
    inputs = _unit(np.hstack([_unit(_whitened(meanings)), 0.6 * _unit(_whitened(spellings))]))
    guesses = _regression(inputs, table[rows[:_MOST_EXAMPLES]])
    seen = np.array([[counts[word]] for word in words])
    table[rows] = (seen * table[rows] + _SURE_COUNT * guesses) / (seen + _SURE_COUNT)
    return replace(model, weights=model.weights | {_TABLE: table}, measures={})


def _regression(inputs: Rows, targets: Rows) -> Rows:
    """Kernel ridge regression, from the first inputs to their targets."""
    given, mean = inputs[: len(targets)], targets.mean(0)
    similar = np.exp(given @ given.T - 1)
    similar[np.diag_indices(len(given))] += _PENALTY
    fitted = linalg.solve(similar, targets - mean, overwrite_a=True, assume_a="pos")
    parts = np.array_split(inputs, 1 + len(inputs) // 4096)
    return np.concatenate([np.exp(part @ given.T - 1) @ fitted for part in parts]) + mean


def _unit(rows: Rows) -> Rows:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)


def _whitened(rows: Rows) -> Rows:
    return (rows - rows.mean(0)) / rows.std(0).clip(1e-9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--vectors", type=Path, required=True)
    parser.add_argument("--train", type=Path, nargs="+", required=True)
    arguments = parser.parse_args()
    trees = (tree for path in arguments.train for tree in read_trees(path))
    counts = count_values("lower", Counter(form for tree in trees for form in tree.forms))
    model = load_model(arguments.model)
    vectors = read_vectors(arguments.vectors, model.config.embedding_size)
    arguments.output.mkdir(parents=True, exist_ok=True)
    save_model(refitted(model, vectors, counts), arguments.output)


if __name__ == "__main__":
    main()
