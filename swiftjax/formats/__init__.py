"""One reader and one writer for each format.

A reader has two halves. The first cuts input into chunks, in order and cheaply. The second is a
function of a `Batch` that finds the words in its chunks, and can run on any core.
"""
