"""Parses as an Arrow table with a row for each word, and such tables as a Parquet file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from jaxtyping import Int

from swiftjax.errors import import_extra
from swiftjax.formats.block import FORM, Block
from swiftjax.formats.text_block import TextBlock
from swiftjax.support.byte_runs import ByteStore
from swiftjax.support.spans import Spans, ranges
from swiftjax.trees.predictions import Predictions

pa = import_extra("pyarrow", "a table", "parquet")

_ROW_GROUP = 2**18
_TYPES = {
    **dict.fromkeys(("sentence", "id"), pa.int32()),
    **dict.fromkeys(("form", "lemma", "upos", "xpos", "feats"), pa.string()),
    "head": pa.int32(),
    "deprel": pa.string(),
    **dict.fromkeys(("start", "end"), pa.int64()),
}


def table_schema(id_type: Any, confidence: bool) -> Any:
    last = {"confidence": pa.float32()} if confidence else {}
    return pa.schema({"doc_id": id_type, **_TYPES, **last})


class TableWriter:
    """A column that was not predicted is null."""

    def __init__(
        self, tags: Mapping[str, Sequence[str]], labels: Sequence[str], schema: Any
    ) -> None:
        self.schema = schema
        self._values = {name: pa.array(known) for name, known in {**tags, "deprel": labels}.items()}

    def of_text(self, block: TextBlock, found: Predictions) -> Any:
        text, words = block.text, block.words
        excerpts = np.repeat(np.arange(len(text.excerpts)), text.counts)[block.numbers]
        ids = pa.array([one.document.id for one in text.excerpts], self.schema.types[0])
        starts, ends = text.spans[text.words.words_of(block.numbers)].T
        columns = {
            "doc_id": ids.take(np.repeat(excerpts, words.lengths)),
            "start": starts,
            "end": ends,
        }
        return self._table(
            words.forms, words.lengths, block.in_document[block.numbers], found, columns
        )

    def of_conllu(self, block: Block, name: str, first: int, found: Predictions) -> Any:
        columns = {"doc_id": pa.repeat(name, len(found.heads))}
        return self._table(block.column(FORM), block.lengths, first + block.numbers, found, columns)

    def _table(
        self,
        forms: Spans,
        lengths: Int[np.ndarray, " sentences"],
        numbers: Int[np.ndarray, " sentences"],
        found: Predictions,
        columns: dict[str, Any],
    ) -> Any:
        columns |= {"sentence": np.repeat(numbers, lengths), "id": ranges(0 * lengths + 1, lengths)}
        columns |= {"form": _strings(forms), "head": found.heads, "confidence": found.confidence}
        for name, values in (found.tags | {"deprel": found.labels}).items():
            columns[name] = self._values[name].take(values)
        if found.lemmas is not None:
            columns["lemma"] = _strings(found.lemmas)
        arrays = [
            pa.nulls(len(forms), field.type)
            if columns.get(field.name) is None
            else pa.array(columns[field.name], field.type)
            for field in self.schema
        ]
        return pa.Table.from_arrays(arrays, schema=self.schema)


def _strings(spans: Spans) -> Any:
    store = ByteStore(np.empty(0, np.uint8))
    runs = store.add_spans(spans)
    bounds = np.concatenate([[0], runs.sizes.cumsum()]).astype(np.int32)
    return pa.StringArray.from_buffers(
        len(spans), pa.py_buffer(bounds), pa.py_buffer(store.join(runs))
    )


@contextmanager
def parquet_writer(stream: BinaryIO, schema: Any) -> Iterator[Callable[[Any], None]]:
    """Gather tables into row groups, so that memory does not grow with the file."""
    from pyarrow import parquet

    waiting: list[Any] = []

    def write(table: Any, least: int = _ROW_GROUP) -> None:
        waiting.append(table)
        if sum(map(len, waiting)) >= least:
            file.write_table(pa.concat_tables(waiting))
            waiting.clear()
        elif len(waiting) > 64:  # Many small tables take more room than their rows.
            waiting[:] = [pa.concat_tables(waiting).combine_chunks()]

    with parquet.ParquetWriter(stream, schema) as file:
        yield write
        write(schema.empty_table(), least=1)
