"""Write spaCy's large English vectors, cut down by PCA, as a stand-in for the paper's GloVe."""

import argparse
from pathlib import Path

import numpy as np
import spacy

from swiftjax.formats.treebank import read_trees
from swiftjax.support.files import write_bytes

_ROWS_FOR_PCA = 50_000
"""How many of the table's first vectors the PCA is fitted on."""
_GLOVE_SPREAD = 0.5
"""About the standard deviation of the numbers in 100-dimensional GloVe."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the name or folder of en_core_web_lg")
    parser.add_argument("treebank", type=Path, help="only its words are written")
    parser.add_argument("output", type=Path)
    parser.add_argument("--size", type=int, default=100)
    arguments = parser.parse_args()

    vocab = spacy.load(arguments.model).vocab
    common = np.asarray(vocab.vectors.data[:_ROWS_FOR_PCA], np.float64)
    mean = common.mean(0)
    axes = np.linalg.svd(common - mean, full_matrices=False)[2][: arguments.size].T
    axes *= np.sign(axes.sum(0))  # An axis's sign is arbitrary, and varies between libraries.
    axes *= _GLOVE_SPREAD / ((common - mean) @ axes).std()

    # Looking up dev and test words here gives what the whole table would, in a far smaller model.
    # They are in lower case, as the paper's GloVe is.
    words = {
        form.lower()
        for path in arguments.treebank.glob("*.conllu")
        for tree in read_trees(path)
        for form in tree.forms
    }
    lines = (
        " ".join([word, *(f"{x:.4f}" for x in (vocab.get_vector(word) - mean) @ axes)]) + "\n"
        for word in sorted(words)
        if vocab.has_vector(word)
    )
    write_bytes(arguments.output, "".join(lines).encode())


if __name__ == "__main__":
    main()
