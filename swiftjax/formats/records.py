"""Documents with ids, from JSON Lines or Parquet."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from swiftjax.errors import InputError, SwiftjaxError, import_extra
from swiftjax.formats.chunks import NOT_UTF8, check_start
from swiftjax.formats.excerpts import cut_string
from swiftjax.trees.text_batch import Document, Excerpt

MAX_RECORD_BYTES = 16 * 2**20
_TOO_LONG = f"the record is longer than the limit of {MAX_RECORD_BYTES // 2**20} MiB"
_ROWS_AT_A_TIME = 256
_SURROGATE = re.compile("[\ud800-\udfff]")
_JSON_NAMES = {type(None): "null", bool: "true or false", list: "a list", dict: "an object"}

Record = tuple[int, Mapping[str, Any] | str]
"""A line or row, from 1, with its fields or else what is wrong with it."""


class Fields(NamedTuple):
    text: str = "text"
    id: str | None = None
    """By default `id`, unless the first record has none."""

    @property
    def id_name(self) -> str:
        return "id" if self.id is None else self.id

    def has_ids(self, first: Mapping[str, Any]) -> bool:
        return self.id is not None or self.id_name in first


def excerpts_of(
    records: Iterable[Record],
    source: str,
    fields: Fields,
    has_ids: bool | None = None,
    lines_before: int = 0,
) -> Iterator[Excerpt | InputError]:
    """Yield each record's text, or its fault. With no ids, a record is named by its file and line."""
    for line, record in records:
        if isinstance(record, str):
            yield InputError(source, line, record)
            continue
        has_ids = fields.has_ids(record) if has_ids is None else has_ids
        fault = _fault(record, fields.text, (str,), "--text-field")
        if has_ids:
            fault = fault or _fault(record, fields.id_name, (str, int, float), "--id-field")
        if fault:
            yield InputError(source, line, fault)
            continue
        name = str(record[fields.id_name]) if has_ids else f"{source}:{lines_before + line}"
        document = Document(without_surrogates(name), source, line)
        yield from cut_string(Excerpt(without_surrogates(record[fields.text]), document))


def without_surrogates(text: str) -> str:
    """Half of a surrogate pair, as in a string that was cut short, becomes `?`."""
    return text if text.isascii() else _SURROGATE.sub("?", text)


def _fault(record: Mapping[str, Any], name: str, kinds: tuple[type, ...], flag: str) -> str | None:
    if name not in record:
        return f"the record has no field {name!r}; name another with {flag}"
    if (kind := type(record[name])) in kinds:
        return None
    found = "a number" if kind in (int, float) else _JSON_NAMES.get(kind, kind.__name__)
    return f"the field {name!r} is {found}, not a string" + " or a number" * (int in kinds)


def read_json_lines(pieces: Iterable[bytes], source: str) -> Iterator[Record]:
    for number, line in enumerate(_lines(pieces), 1):
        if number == 1:
            check_start(line, source)
        if len(line) > MAX_RECORD_BYTES:
            yield number, _TOO_LONG
        # Joining files with `cat` leaves byte-order marks on later lines too.
        elif line := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, _as_record(line)


def _lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Yield a line that is too long at once, cut short, and pass over the rest of it."""
    pending, is_passing = bytearray(), False
    for piece in chain(pieces, [b"\n"]):
        *ended, rest = piece.split(b"\n")
        if ended:
            ended[0] = bytes(pending) + ended[0]
            yield from ended[is_passing:]
            pending, is_passing = bytearray(), False
        if not is_passing:
            pending += rest
            if is_passing := len(pending) > MAX_RECORD_BYTES:
                yield bytes(pending)


def _as_record(line: bytes) -> Mapping[str, Any] | str:
    try:
        record = json.loads(line.decode())
    except UnicodeDecodeError:
        return NOT_UTF8
    except (ValueError, RecursionError) as error:
        cause = (
            f"{error.msg} at character {error.pos + 1}"
            if isinstance(error, json.JSONDecodeError)
            else "it nests too deeply, or has too long a number"
        )
        return f"the line is not one JSON object: {cause}"
    return record if isinstance(record, dict) else "the line is not a JSON object"


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    arrow, parquet = (
        import_extra(name, "Parquet", "parquet") for name in ("pyarrow", "pyarrow.parquet")
    )
    with path.open("rb") as stream:
        try:
            yield parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        except (arrow.ArrowException, OSError) as error:
            cause = str(error).splitlines()[0]
            raise SwiftjaxError(f"{path}: it is not a whole Parquet file ({cause})") from None


def read_parquet(path: Path, fields: Fields, groups: range | None = None) -> Iterator[Record]:
    """Read some row groups, or all. Rows are counted from the first of those."""
    with open_parquet(path) as file:
        names = file.schema_arrow.names
        for name, flag in ((fields.text, "--text-field"), (fields.id, "--id-field")):
            if name is not None and name not in names:
                raise SwiftjaxError(f"{path}: it has no column {name!r}; name another with {flag}")
        wanted, row = list({fields.text, fields.id_name} & {*names}), 0
        # One group at a time, or the library would read ahead through the whole file.
        for group in range(file.num_row_groups) if groups is None else groups:
            for batch in file.iter_batches(_ROWS_AT_A_TIME, [group], wanted, use_threads=False):
                for place in range(len(batch)):
                    yield (row := row + 1), _as_row(batch, place, fields.text)


def _as_row(batch: Any, place: int, text: str) -> Mapping[str, Any] | str:
    try:
        row = {name: batch[name][place].as_py() for name in batch.schema.names}
    except UnicodeDecodeError:
        return NOT_UTF8
    value = row[text]
    is_long = isinstance(value, str) and len(value) > MAX_RECORD_BYTES // 4
    return _TOO_LONG if is_long and len(value.encode()) > MAX_RECORD_BYTES else row
