"""A study of whether beam search finds a model's best-scoring tree, and why that can be less
accurate.

Start with `__main__.py`. It trains the models in `grid.toml`, and checks them with `exhaustive.py`.
"""
