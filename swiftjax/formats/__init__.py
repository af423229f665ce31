"""One reader and one writer for each format. Start at `sources.py` and `readers.py`.

Reading has two halves. The first cuts an input into chunks, in order and cheaply: `Source.chunks` does
so for a file, and `objects.py` for a Python program's lists. The second, `readers.read`, finds the
words or the raw text in some chunks, and can run on any core.

The writers are `conllu_writer.py`, and `table.py` with `parquet_writer.py`.
"""
