"""Write a batch as an Arrow table, with a row for each word."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from swiftjax.batch import MISSING, Arcs, Batch, Column, Labels, as_utf8
from swiftjax.errors import SwiftjaxError, import_extra
from swiftjax.formats.objects import is_iterable, refuse_tables
from swiftjax.formats.text import without_surrogates

pa = import_extra("pyarrow", "a table", "parquet")

DICTIONARY = pa.dictionary(pa.int32(), pa.string())
"""The type of a column of strings that holds each distinct one once."""
_ARC = pa.struct({"head": pa.int32(), "deprel": pa.string()})


def table_schema(id_type: Any, confidence: bool, enhanced: bool, string_type: Any) -> Any:
    """Return the table's columns and their types. `confidence` and `enhanced` each add a column."""
    types = {
        "doc_id": id_type,
        **dict.fromkeys(("sentence", "id"), pa.int32()),
        **dict.fromkeys(("form", "lemma", "upos", "xpos", "feats"), string_type),
        "head": pa.int32(),
        "deprel": string_type,
        **dict.fromkeys(("start", "end"), pa.int64()),
        "paragraph": pa.int32(),
        "language": string_type,
    }
    if confidence:
        types["confidence"] = pa.float32()
    if enhanced:
        types["deps"] = pa.list_(_ARC)
    return pa.schema(types)


def id_array(ids: Any) -> Any:
    """Return a Python program's ids as an Arrow array: of their own type, or else of strings."""
    if ids is None or isinstance(ids, pa.Array | pa.ChunkedArray):
        return ids
    if not is_iterable(ids):
        raise SwiftjaxError("ids must be a list with an id for each text")
    if not isinstance(ids, Mapping):  # Its keys are just what ids are.
        refuse_tables(ids, "ids")
    # A tuple is an entry of pandas' MultiIndex.
    ids = [str(name) if isinstance(name, tuple) else name for name in ids]
    ids = [without_surrogates(name) if isinstance(name, str) else name for name in ids]
    try:
        return pa.array(ids, None if ids else pa.string())
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(map(str, ids))


def as_list(column: Any) -> list[Any]:
    """Return an Arrow column of texts or ids as a list. Bytes are decoded if they are UTF-8."""
    if pa.types.is_temporal(column.type):  # Python would refuse nanoseconds.
        column = column.cast(pa.string())
    values: list[Any] = column.to_pylist()
    for place, value in enumerate(values):
        if isinstance(value, bytes):
            with suppress(UnicodeDecodeError):  # Such a text is refused later, in its own place.
                values[place] = value.decode()
    return values


def write_table(batch: Batch, schema: Any, language: str | None) -> Any:
    """Return a numbered batch as a table. A column that the batch lacks is null.

    `language` is that of the model, for a batch whose languages were not identified.
    """
    words, numbering = batch.words, batch.sentences.numbering
    assert numbering
    columns = {
        **words._asdict(),
        **(words.offsets._asdict() if words.offsets else {}),
        "sentence": numbering.in_document.repeat(batch.lengths),
        "id": batch.word_numbers(),
    }
    if numbering.paragraph is not None:
        columns["paragraph"] = numbering.paragraph.repeat(batch.lengths)
    if languages := batch.sentences.language:
        columns["language"] = Labels(languages.names, languages.numbers.repeat(batch.lengths))
    elif language:
        columns["language"] = Labels([language], np.zeros(batch.lengths.sum(), np.int32))
    if words.head is not None and words.head.min(initial=0) < 0:  # Some language has no model.
        for name in columns.keys() & {"head", "confidence"}:
            if columns[name] is not None:
                columns[name] = np.ma.masked_array(columns[name], words.head < 0)
    chunks = batch.sentences.chunk.repeat(batch.lengths)
    ids = pa.array([chunk.document_id for chunk in batch.chunks], schema.types[0]).take(chunks)
    arrays = [
        pa.nulls(len(chunks), kind) if columns.get(name) is None else _array(columns[name], kind)
        for name, kind in zip(schema.names[1:], schema.types[1:], strict=True)
    ]
    return pa.Table.from_arrays([ids, *arrays], schema=schema)


def table_and_last_id(batch: Batch, schema: Any, language: str | None) -> tuple[Any, Any]:
    """Return a batch's table, and the id of its last document, which may have no rows there."""
    return write_table(batch, schema, language), batch.chunks[-1].document_id


def _array(column: Column, kind: Any) -> Any:
    """Return a column as an Arrow array of the given type."""
    if isinstance(column, np.ndarray):
        # NumPy narrows numbers far more quickly than Arrow does.
        return pa.array(column.astype(np.int32) if kind == pa.int32() else column, kind)
    if isinstance(column, Labels):
        names = column.names
        return pa.array([name or None for name in names] if MISSING in names else names, kind).take(
            column.numbers
        )
    if isinstance(column, Arcs):
        fields = _array(column.heads, pa.int32()), _array(column.labels, pa.string())
        bounds = np.append(0, column.counts.cumsum()).astype(np.int32)
        return pa.ListArray.from_arrays(bounds, pa.StructArray.from_arrays(fields, fields=[*_ARC]))
    strings = as_utf8(column).packed()
    bounds = np.append(strings.starts, len(strings.data)).astype(np.int32)
    array = pa.StringArray.from_buffers(len(strings), *map(pa.py_buffer, (bounds, strings.data)))
    return array.dictionary_encode() if kind == DICTIONARY else array
