"""Read documents from a Parquet file."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from swiftjax.errors import SwiftjaxError, import_extra
from swiftjax.formats.lines import MAX_ITEM_BYTES, NOT_UTF8
from swiftjax.formats.records import LONG_RECORD, Fields, Record
from swiftjax.formats.streams import is_compressed, name_of

pa = import_extra("pyarrow", "Parquet", "parquet")
pq = import_extra("pyarrow.parquet", "Parquet", "parquet")

_ROWS_AT_A_TIME = 16
"""Few, since each may hold 16 MiB, and a file's metadata does not say how long its texts are."""


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """Give pyarrow's reader for a file, or refuse the file in one line."""
    if is_compressed(path) or not path.is_file():
        raise SwiftjaxError(f"{name_of(path)}: Parquet must be a file, not compressed again")
    with path.open("rb") as stream:
        try:
            file = pq.ParquetFile(
                stream, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError) as error:
            raise SwiftjaxError(
                f"{path}: it is not a whole Parquet file ({_cause(error)})"
            ) from None
        yield file


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0]


def read_parquet(path: Path, fields: Fields, groups: range | None = None) -> Iterator[Record]:
    """Yield the records in some row groups, or in all. Rows are counted from the first of those."""
    with open_parquet(path) as file:
        names = file.schema_arrow.names
        for name, flag in ((fields.text, "--text-field"), (fields.id, "--id-field")):
            if name is not None and name not in names:
                raise SwiftjaxError(f"{path}: it has no column {name!r}; name another with {flag}")
        wanted = [name for name in names if name in (fields.text, fields.id_name)]
        if twice := [name for name in wanted if wanted.count(name) > 1]:
            raise SwiftjaxError(f"{path}: it has two columns named {twice[0]!r}")
        group_end = 0
        # One group at a time, or the library would read ahead through the whole file.
        for group in range(file.num_row_groups) if groups is None else groups:
            row = group_end
            group_end += file.metadata.row_group(group).num_rows
            try:
                for rows in file.iter_batches(_ROWS_AT_A_TIME, [group], wanted, use_threads=False):
                    texts = rows[fields.text]
                    ids = rows[fields.id_name] if fields.id_name in wanted else [None] * len(rows)
                    for text, name in zip(texts, ids, strict=True):
                        row += 1
                        yield row, _as_record(text, name, fields)
            except (pa.ArrowException, OSError) as error:
                lost = f"the {group_end - row:,} rows from here to the end of row group {group + 1}"
                yield row + 1, f"{lost} are damaged ({_cause(error)})"


def _as_record(text_scalar: Any, id_scalar: Any, fields: Fields) -> dict[str, Any] | str:
    """Return a row's fields, or else what is wrong with it. With no column of ids, its id is None."""
    try:
        text = text_scalar.as_py()
        text = text.decode() if isinstance(text, bytes) else text
        record = {fields.text: text}
        if id_scalar is not None:
            record.setdefault(fields.id_name, _as_id(id_scalar))
    except UnicodeDecodeError:
        return NOT_UTF8
    may_be_long = isinstance(text, str) and len(text) > MAX_ITEM_BYTES // 4
    return LONG_RECORD if may_be_long and len(text.encode()) > MAX_ITEM_BYTES else record


def _as_id(scalar: Any) -> Any:
    """Return an Arrow value as a string, if it is of a type that can be an id."""
    # Python would lose nanoseconds, and add digits to a float32.
    if pa.types.is_temporal(scalar.type) or pa.types.is_float32(scalar.type):
        return scalar.cast(pa.string()).as_py()
    match value := scalar.as_py():
        case bytes() if scalar.type == pa.binary(16):
            return str(UUID(bytes=value))
        case bytes():
            return value.decode(errors="backslashreplace")
        case Decimal():
            return f"{value:f}"
    return str(value) if type(value) in (int, float, UUID) else value
