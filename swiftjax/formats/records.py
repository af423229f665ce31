"""Records, which are documents with ids, and reading them from JSON and JSON Lines."""

import codecs
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from swiftjax.batch import Chunk, Problem
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.lines import LIMIT, MAX_ITEM_BYTES, NOT_UTF8
from swiftjax.formats.text import cut_string, without_surrogates
from swiftjax.support.ordered_map import gathered

LONG_RECORD = f"the record is longer than {LIMIT}"
MAX_ID_LENGTH = 4096
"""In characters. A table repeats a document's id for each of its words."""
_CHUNK_BYTES = 2**14
_LONG_LINE_BYTES = 2**17
_BYTES_A_LINE = 20
"""What a line weighs besides its bytes, so that even empty lines fill a chunk."""
_MAX_JSON_BYTES = 256 * 2**20
_NEXT_ITEM = re.compile(r"\s*,?\s*")

Record = tuple[int, Mapping[str, Any] | str]
"""A record's line or row, counted from 1, with its fields or else what is wrong with it."""


class Number(str):
    """A number of JSON as it was written, since `2301.10000` and `2301.1` are two ids."""


_DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=Number)
_KINDS = {type(None): "null", bool: "true or false", list: "a list", dict: "an object"}
_KINDS |= dict.fromkeys((Number, int, float), "a number")


class Fields(NamedTuple):
    """The names of the fields in which a record has its text and its id."""

    text: str = "text"
    id: str | None = None
    """If none is named, it is `id`, and a record need not have it."""

    @property
    def id_name(self) -> str:
        return "id" if self.id is None else self.id


def record_chunks(records: Iterable[Record], start: Chunk, fields: Fields) -> Iterator[Chunk]:
    """Yield the chunks of some records, with the source, the format and the output of `start`."""
    format, source, output = start.format, start.source, start.output
    previous_line = number_on_line = 0
    for line, record in records:
        # A whole list of records may stand on one line.
        number_on_line = number_on_line + 1 if line == previous_line else 1
        previous_line = line
        fault = record if isinstance(record, str) else _fault(record, fields)
        if isinstance(record, str) or fault:
            yield Chunk(format, "", source, line, True, output=output, problem=Problem(str(fault)))
            continue
        name: str | None
        if fields.id_name in record:
            name = without_surrogates(str(record[fields.id_name]))
        else:
            name = f"{source}:{line}.{number_on_line}" if number_on_line > 1 else None
        text = "" if is_missing(record[fields.text]) else record[fields.text]
        yield from cut_string(Chunk(format, text, source, line, True, name, output=output))


def is_missing(text: Any) -> bool:
    """Tell whether a value is what a table has for no text: null, NaN, or pandas' NA."""
    if type(text) is str:
        return False
    if isinstance(text, Number):
        return text == "NaN"
    return (
        text is None
        or (isinstance(text, float) and math.isnan(text))
        or type(text).__name__ == "NAType"
    )


def _fault(record: Mapping[str, Any], fields: Fields) -> str | None:
    """Return what is wrong with a record's text or its id, or None."""
    for name, flag in ((fields.text, "--text-field"), (fields.id, "--id-field")):
        if name is not None and name not in record:
            return f"the record has no field {name!r}; name another with {flag}"
    if (kind := type(record[fields.text])) is not str and not is_missing(record[fields.text]):
        return f"the field {fields.text!r} is {_KINDS.get(kind, kind.__name__)}, not a string"
    if (kind := type(record.get(fields.id_name, ""))) not in (str, Number):
        found = _KINDS.get(kind, kind.__name__)
        return f"the field {fields.id_name!r} is {found}, not a string or a number"
    if len(record.get(fields.id_name, "")) > MAX_ID_LENGTH:
        return f"the id is longer than the limit of {MAX_ID_LENGTH:,} characters"
    return None


@dataclass(frozen=True)
class JsonLines:
    """The content of a chunk whose lines are yet to be decoded, which any core can do."""

    lines: list[bytes]
    fields: Fields

    def __len__(self) -> int:
        return sum(map(len, self.lines)) + _BYTES_A_LINE * len(self.lines)


def json_line_chunks(blocks: Iterable[bytes], start: Chunk, fields: Fields) -> Iterator[Chunk]:
    """Yield chunks that each hold some lines of JSON, still undecoded."""
    for lines in gathered(_lines(blocks), _CHUNK_BYTES, lambda line: len(line) + _BYTES_A_LINE):
        chunk = start._replace(content=JsonLines(lines, fields), opens_document=False)
        if len(lines[-1]) > _LONG_LINE_BYTES:
            # A long record is decoded now, so that its chunks can go to several batches.
            yield from _decoded(chunk)
        else:
            yield chunk
        start = start._replace(first_line=start.first_line + len(lines))


def with_records_read(chunks: Sequence[Chunk]) -> list[Chunk]:
    """Return the chunks with each one of `JsonLines` replaced by its records. There is at least one."""
    result: list[Chunk] = []
    for chunk in chunks:
        if isinstance(chunk.content, JsonLines):
            result += _decoded(chunk)
        else:
            result.append(chunk)
    return result or [chunks[0]._replace(content="")]


def _decoded(chunk: Chunk) -> Iterator[Chunk]:
    """Return the chunks of the records in a chunk of `JsonLines`."""

    def records() -> Iterator[Record]:
        for number, line in enumerate(chunk.content.lines, chunk.first_line):
            if len(line) > MAX_ITEM_BYTES:
                yield number, LONG_RECORD
            # Joining files with `cat` leaves byte-order marks on later lines too.
            elif line := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, as_record(line)

    return record_chunks(records(), chunk, chunk.content.fields)


def _lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the lines in a stream of bytes. One past the limit is cut short, and its rest dropped."""
    pending, is_dropping = bytearray(), False
    for block in chain(blocks, [b"\n"]):
        *whole, rest = block.split(b"\n")
        if whole:
            if not is_dropping:
                yield bytes(pending) + whole[0]
            yield from whole[1:]
            pending, is_dropping = bytearray(), False
        if not is_dropping:
            pending += rest
            if len(pending) > MAX_ITEM_BYTES:
                is_dropping = True
                yield bytes(pending)


def as_record(line: bytes) -> Mapping[str, Any] | str:
    """Return the fields in a line of JSON, or else what is wrong with it."""
    try:
        record = _DECODER.decode(line.decode())
    except UnicodeDecodeError:
        return NOT_UTF8
    except json.JSONDecodeError as error:
        return f"the line is not one JSON object: {error.msg} at character {error.pos + 1}"
    except RecursionError:
        return "the line is not one JSON object: it nests too deeply"
    return record if isinstance(record, dict) else "the line is not a JSON object"


def read_json(blocks: Iterable[bytes], source: str) -> Iterator[Record]:
    """Read a list of records, or records that each take several lines."""
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > _MAX_JSON_BYTES:
            limit = f"the limit of {_MAX_JSON_BYTES // 2**20} MiB"
            raise SwiftjaxError(
                f"{source}: it is past {limit}; save it as JSON Lines, which has none"
            )
    line, counted = 1, 0
    try:
        text = data.decode("utf-8-sig").rstrip()
        opening = re.match(r"\s*\[", text)
        at = opening.end() if opening else 0
        end = len(text) - 1 if opening and text.endswith("]") else len(text)
        while (at := _NEXT_ITEM.match(text, at).end()) < end:  # type: ignore[union-attr]
            line += text.count("\n", counted, at)
            counted = at
            record, at = _DECODER.raw_decode(text, at)
            yield line, record if isinstance(record, dict) else "the item is not a JSON object"
        if opening and at == len(text):
            raise json.JSONDecodeError("the list does not end", text, at)
    except UnicodeDecodeError as error:
        raise InputError(source, data.count(b"\n", 0, error.start) + 1, NOT_UTF8) from None
    except json.JSONDecodeError as error:
        raise InputError(source, error.lineno, f"it is not JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(source, line, "it nests too deeply") from None
