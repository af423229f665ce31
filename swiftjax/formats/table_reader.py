"""Read trees back from a Parquet table of words, as `parse` or a query wrote it."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from swiftjax.errors import SwiftjaxError
from swiftjax.formats.parquet_reader import open_parquet, pa
from swiftjax.trees.sentence import Sentence, find_cycle

_NEEDED = ("doc_id", "sentence", "id", "form", "head", "deprel")
_ROWS_AT_A_TIME = 4096


def read_table_trees(path: Path, doc_id: str | None = None) -> Iterator[tuple[str, int, Sentence]]:
    """Yield each sentence's document, its number there, and its tree. `doc_id` picks one document.

    The path may be a folder of files, as from `--words-per-file`.
    """
    files = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
    rows = (row for file in files for row in _rows(file, doc_id))
    for (document, number), words in groupby(rows, itemgetter("doc_id", "sentence")):
        own = sorted(words, key=lambda word: word["id"] or 0)
        yield (
            str(document),
            number,
            _tree(own, f"{path}: sentence {number} of {str(document)[:60]!r}"),
        )


def _rows(path: Path, doc_id: str | None) -> Iterator[dict[str, Any]]:
    from pyarrow import compute

    with open_parquet(path) as file:
        names = file.schema_arrow.names
        for name in _NEEDED:
            if name not in names:
                raise SwiftjaxError(
                    f"{path}: it has no column {name!r}, so it is no table of words"
                )
        wanted = [name for name in (*_NEEDED, "upos", "deps") if name in names]
        try:
            for rows in file.iter_batches(_ROWS_AT_A_TIME, columns=wanted):
                if doc_id is not None:
                    rows = rows.filter(compute.equal(rows["doc_id"].cast(pa.string()), doc_id))
                yield from rows.to_pylist()
        except (pa.ArrowException, OSError) as error:
            raise SwiftjaxError(f"{path}: it is damaged ({str(error).splitlines()[0]})") from None


def _tree(words: list[dict[str, Any]], name: str) -> Sentence:
    numbers = range(1, len(words) + 1)
    heads = [word["head"] for word in words]
    if None in heads:
        raise SwiftjaxError(f"{name} has no tree")
    is_whole = [word["id"] for word in words] == list(numbers)
    if (
        not is_whole
        or not all(head in range(len(words) + 1) for head in heads)
        or find_cycle(heads)
    ):
        raise SwiftjaxError(
            f"{name} is not a whole tree; keep all its rows, ordered by doc_id and sentence"
        )
    forms, upos, labels = (
        [str(word.get(key) or "_") for word in words] for key in ("form", "upos", "deprel")
    )
    deps = [
        "|".join("{head}:{deprel}".format(**arc) for arc in word.get("deps") or ())
        for word in words
    ]
    return Sentence(name, numbers, forms, upos, upos, heads, labels, deps=deps)
