"""Running a model on devices: batch shapes, compiled programs and their cache.

The host packs sentences into rows of slots, with a slot for each word or subword. `Device.run` does
that, and hands the batches to the `Engine`, which runs each `Stage` of a `Work` as a compiled program.
Start at `device.py` and `dispatch.py`. `predictor.py` turns the answers into tags and trees.
"""
