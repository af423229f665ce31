"""The one trip that data makes:  a reader -> `analyse` -> numbering -> a writer.

`process` in `piece.py` is that trip for one piece of the input, and `analysis.py` is its middle.
`pool.py` spreads the pieces over threads and worker processes. Only that file imports JAX, which would
more than double a worker's memory and its time to start.
"""
