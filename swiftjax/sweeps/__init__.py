"""Grids of training and decoding settings: planning, running, and reporting on the results."""
