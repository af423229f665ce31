"""Write initial word vectors for a student model: its teacher's subword embeddings, reduced by PCA."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from swiftjax.features.lookup import feature_values
from swiftjax.features.subwords import read_tokenizer
from swiftjax.features.vocabulary import as_looked_up
from swiftjax.formats.treebank import read_trees
from swiftjax.model.adapters import ready_model
from swiftjax.support.files import write_bytes

_MOST_WORDS = 45_000
_SPREAD = 0.25
"""The standard deviation of the numbers that are written."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--train", type=Path, nargs="+", required=True)
    parser.add_argument("--size", type=int, default=96)
    arguments = parser.parse_args()
    teacher = ready_model("en-accurate", None)
    _, encode = read_tokenizer((teacher.vocabulary.encoder or {})["tokenizer"])
    trees = (tree for path in arguments.train for tree in read_trees(path))
    counts = Counter(form for tree in trees for form in tree.forms)
    forms = [form for form, _ in counts.most_common() if form.isalpha()]
    spellings: dict[str, str] = {}
    for word, form in zip(feature_values("lower", as_looked_up(forms)), forms, strict=True):
        spellings.setdefault(word, form)
    cuts = (one.ids for one in encode([" " + form for form in spellings.values()]))
    pieces = dict(zip(spellings, cuts, strict=True))
    # Words that are a single subword come first. They are common on the web, if not in this text.
    words = sorted(pieces, key=lambda word: len(pieces[word]) > 1)[:_MOST_WORDS]
    vectors = np.stack(
        [teacher.weights["embedding.subwords"][pieces[word]].mean(0) for word in words]
    )
    vectors -= vectors.mean(0)
    _, axes = np.linalg.eigh(vectors.T @ vectors)
    vectors = vectors @ axes[:, -arguments.size :]
    vectors *= _SPREAD / vectors.std()
    lines = (
        " ".join([word, *map("{:.4f}".format, row)])
        for word, row in zip(words, vectors, strict=True)
    )
    write_bytes(arguments.output, "\n".join(lines).encode())


if __name__ == "__main__":
    main()
