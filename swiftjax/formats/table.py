"""Write a batch as an Arrow table, with a row for each word."""

from contextlib import suppress
from typing import Any

import numpy as np

from swiftjax.batch import Arcs, Batch, Column, Labels, as_utf8
from swiftjax.errors import SwiftjaxError, import_extra
from swiftjax.formats.objects import is_iterable
from swiftjax.formats.text import without_surrogates

pa = import_extra("pyarrow", "a table", "parquet")

_TYPES = {
    **dict.fromkeys(("sentence", "id"), pa.int32()),
    **dict.fromkeys(("form", "lemma", "upos", "xpos", "feats"), pa.string()),
    "head": pa.int32(),
    "deprel": pa.string(),
    **dict.fromkeys(("start", "end"), pa.int64()),
}


_ARC = pa.struct({"head": pa.int32(), "deprel": pa.string()})


def table_schema(id_type: Any, confidence: bool, enhanced: bool = False) -> Any:
    last = {"confidence": pa.float32()} if confidence else {}
    last |= {"deps": pa.list_(_ARC)} if enhanced else {}
    return pa.schema({"doc_id": id_type, **_TYPES, **last})


def id_array(ids: Any) -> Any:
    """Hold a Python program's ids in their own type, or as strings if no one type holds them all."""
    if ids is None or isinstance(ids, pa.Array | pa.ChunkedArray):
        return ids
    if not is_iterable(ids):
        raise SwiftjaxError("ids must be a list with an id for each text")
    ids = [without_surrogates(name) if isinstance(name, str) else name for name in ids]
    try:
        return pa.array(ids, None if ids else pa.string())
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(map(str, ids))


def as_list(column: Any) -> list[Any]:
    """Read texts or ids from Arrow. Bytes that are not UTF-8 stay, to be refused in their place."""
    is_time = pa.types.is_temporal(column.type)  # Python would refuse nanoseconds.
    values: list[Any] = (column.cast(pa.string()) if is_time else column).to_pylist()
    for place in (place for place, value in enumerate(values) if isinstance(value, bytes)):
        with suppress(UnicodeDecodeError):
            values[place] = values[place].decode()
    return values


def write_table(batch: Batch, schema: Any) -> Any:
    """A column that the batch lacks is null."""
    chunks, numbers = (batch.sentences[name].repeat(batch.lengths) for name in ("chunk", "number"))
    columns = {**batch.words, "sentence": numbers, "id": batch.word_numbers()}
    ids = pa.array([chunk.document_id for chunk in batch.chunks], schema.types[0]).take(chunks)
    arrays = [
        _array(columns[name], kind) if name in columns else pa.nulls(len(chunks), kind)
        for name, kind in zip(schema.names[1:], schema.types[1:], strict=True)
    ]
    return pa.Table.from_arrays([ids, *arrays], schema=schema)


def table_and_last_id(batch: Batch, schema: Any) -> tuple[Any, Any]:
    """The last document may have no rows."""
    return write_table(batch, schema), batch.chunks[-1].document_id


def _array(column: Column, kind: Any) -> Any:
    if isinstance(column, np.ndarray):
        return pa.array(column, kind)
    if isinstance(column, Labels):
        return pa.array(column.names, kind).take(column.numbers)
    if isinstance(column, Arcs):
        fields = _array(column.heads, pa.int32()), _array(column.labels, pa.string())
        bounds = np.append(0, column.counts.cumsum()).astype(np.int32)
        return pa.ListArray.from_arrays(bounds, pa.StructArray.from_arrays(fields, fields=[*_ARC]))
    strings = as_utf8(column).packed()
    bounds = np.append(strings.starts, len(strings.data)).astype(np.int32)
    return pa.StringArray.from_buffers(len(strings), *map(pa.py_buffer, (bounds, strings.data)))
