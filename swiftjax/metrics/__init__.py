"""Evaluation: scores of parses against gold trees, and significance tests between systems.

Start with `attachment.py`, which computes UAS and LAS when both files have the same words. `f1.py`
scores a parse that tokenized the text itself, with the help of `stretches.py`, `characters.py` and
`alignment.py`. `comparison.py` compares systems by the tests in `significance.py`.
"""
