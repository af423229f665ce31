"""Turning words into the integer arrays that the network reads.

Start with `registry.py`, which lists the features of a word, and `lookup.py`, which finds their
rows in the embedding table. `subwords.py` does that for a pretrained encoder. `packing.py` lays
sentences out in rows, and `vocabulary.py` collects the features' values from a treebank.
"""

from swiftjax.features.registry import register

__all__ = ["register"]
