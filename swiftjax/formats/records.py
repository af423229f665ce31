"""Documents with ids, and reading them from JSON."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from swiftjax.batch import Batch, Chunk, Problem
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.lines import LIMIT, MAX_ITEM_BYTES, NOT_UTF8
from swiftjax.formats.markdown import Unmasked, masked
from swiftjax.formats.text import cut_string, without_surrogates
from swiftjax.support.ordered_map import gathered

LONG_RECORD = f"the record is longer than {LIMIT}"
_BLOCK_BYTES, _LONG_LINE_BYTES = 2**14, 2**17
_BYTES_A_LINE = 20
"""Even empty lines must fill a block."""
_MAX_JSON_BYTES = 256 * 2**20
_NEXT_ITEM = re.compile(r"\s*,?\s*")

Record = tuple[int, Mapping[str, Any] | str]
"""A line or row, from 1, with its fields or else what is wrong with it."""


class Number(str):
    """As it was written, since `2301.10000` and `2301.1` are two ids."""


_DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=Number)
_KINDS = {type(None): "null", bool: "true or false", list: "a list", dict: "an object"}
_KINDS |= dict.fromkeys((Number, int, float), "a number")


class Fields(NamedTuple):
    text: str = "text"
    id: str | None = None
    """If none is named, it is `id`, and a record need not have it."""

    @property
    def id_name(self) -> str:
        return "id" if self.id is None else self.id


def chunks_of(records: Iterable[Record], start: Chunk, fields: Fields) -> Iterator[Chunk]:
    """`start` has their source and their format."""
    source, last_line, on_line = start.source, 0, 0
    for line, record in records:
        last_line, on_line = line, on_line + 1 if line == last_line else 1
        fault = record if isinstance(record, str) else _fault(record, fields)
        if isinstance(record, str) or fault:
            yield Chunk(start.format, "", source, line, True, problem=Problem(str(fault)))
        else:
            # A list of records may stand on one line.
            name = record.get(fields.id_name, f"{source}:{line}.{on_line}" if on_line > 1 else None)
            name = None if name is None else without_surrogates(str(name))
            yield from cut_string(
                Chunk(start.format, record[fields.text], source, line, True, name)
            )


def _fault(record: Mapping[str, Any], fields: Fields) -> str | None:
    for name, flag in ((fields.text, "--text-field"), (fields.id, "--id-field")):
        if name is not None and name not in record:
            return f"the record has no field {name!r}; name another with {flag}"
    if (kind := type(record[fields.text])) is not str:
        return f"the field {fields.text!r} is {_KINDS.get(kind, kind.__name__)}, not a string"
    if (kind := type(record.get(fields.id_name, ""))) not in (str, Number):
        found = _KINDS.get(kind, kind.__name__)
        return f"the field {fields.id_name!r} is {found}, not a string or a number"
    return None


@dataclass(frozen=True)
class JsonLines:
    """The content of a chunk whose records are yet to be read, on any core."""

    lines: list[bytes]
    fields: Fields

    def __len__(self) -> int:
        return sum(map(len, self.lines)) + _BYTES_A_LINE * len(self.lines)


def json_line_chunks(pieces: Iterable[bytes], start: Chunk, fields: Fields) -> Iterator[Chunk]:
    for lines in gathered(_lines(pieces), _BLOCK_BYTES, lambda line: len(line) + _BYTES_A_LINE):
        block = start._replace(content=JsonLines(lines, fields), opens_document=False)
        # A long record is several chunks, which need not share a batch.
        yield from _records_in(block) if len(lines[-1]) > _LONG_LINE_BYTES else [block]
        start = start._replace(first_line=start.first_line + len(lines))


def with_records(batch: Batch) -> Batch:
    """Read the `JsonLines` among a batch's chunks, and the Markdown."""
    chunks: list[Chunk] = []
    for chunk in batch.chunks:
        chunks += _records_in(chunk) if isinstance(chunk.content, JsonLines) else [chunk]
    if batch.format == "markdown":
        chunks = [
            one._replace(content=masked(one.content)) if isinstance(one.content, Unmasked) else one
            for one in chunks
        ]
    return Batch(chunks or [batch.chunks[0]._replace(content="")])


def _records_in(block: Chunk) -> Iterator[Chunk]:
    def records() -> Iterator[Record]:
        for number, line in enumerate(block.content.lines, block.first_line):
            if len(line) > MAX_ITEM_BYTES:
                yield number, LONG_RECORD
            # Joining files with `cat` leaves byte-order marks on later lines too.
            elif line := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, as_record(line)

    chunks = chunks_of(records(), block, block.content.fields)
    return (chunk._replace(output=block.output) for chunk in chunks) if block.output else chunks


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
            if is_passing := len(pending) > MAX_ITEM_BYTES:
                yield bytes(pending)


def as_record(line: bytes) -> Mapping[str, Any] | str:
    try:
        record = _DECODER.decode(line.decode())
    except UnicodeDecodeError:
        return NOT_UTF8
    except json.JSONDecodeError as error:
        return f"the line is not one JSON object: {error.msg} at character {error.pos + 1}"
    except RecursionError:
        return "the line is not one JSON object: it nests too deeply"
    return record if isinstance(record, dict) else "the line is not a JSON object"


def read_json(pieces: Iterable[bytes], source: str) -> Iterator[Record]:
    """Read a list of records, or records that each take several lines."""
    data = bytearray()
    for piece in pieces:
        data += piece
        if len(data) > _MAX_JSON_BYTES:
            limit = f"the limit of {_MAX_JSON_BYTES // 2**20} MiB"
            raise SwiftjaxError(
                f"{source}: it is past {limit}; save it as JSON Lines, which has none"
            )
    line, counted = 1, 0
    try:
        text = data.decode("utf-8-sig").rstrip()
        opening = re.match(r"\s*\[", text)
        at, end = (opening.end(), len(text) - text.endswith("]")) if opening else (0, len(text))
        while (at := _NEXT_ITEM.match(text, at).end()) < end:  # type: ignore[union-attr]
            line, counted = line + text.count("\n", counted, at), at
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
