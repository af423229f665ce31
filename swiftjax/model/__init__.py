"""Embeddings, encoders and scorers, and the folder that a model is saved in."""
