"""The neural network: word embeddings, encoders, and the scorers of a parser's moves.

Start with `network.py`, which joins the three. `layers.py` defines the layout of a batch (rows,
columns and slots) that every layer works on. `storage/` saves and loads the weights.
"""
