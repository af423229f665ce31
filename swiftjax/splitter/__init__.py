"""The splitter: a learnt tokenizer and sentence segmenter for raw text.

Rules cut the text into atoms, pieces so small that tokens are made of whole ones. A small network
then marks each atom that ends a token, a sentence or a multiword token. Start with `model.py`,
which runs those steps, then read `atoms.py`, `features.py` and `network.py`. Training starts in
`learning.py`.
"""
