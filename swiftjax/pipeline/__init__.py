"""The one trip that data makes:  a reader -> `analyse` -> numbering -> a writer.

Start at `analysis.py`. `piece.py` takes one piece of the input through the whole trip, and `pool.py`
spreads the pieces over threads and worker processes. Only `pool.py` imports JAX, which would more than
double a worker's memory and its time to start.
"""
