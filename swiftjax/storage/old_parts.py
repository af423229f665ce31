"""Turn the parts of a job of format 1 to 3, which were finished output, into batches."""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swiftjax.batch import Batch, Chunk, Labels, Offsets, Problem, Sentences, Words
from swiftjax.formats.parts import LONGEST_SEARCH, Part, parts_of, row_groups
from swiftjax.formats.records import Fields
from swiftjax.formats.sources import Source
from swiftjax.formats.streams import is_compressed
from swiftjax.storage.parts import SavedPart, packed, saved_parts
from swiftjax.support.utf8 import Utf8


def convert_parts(inputs: Sequence[Any], settings: dict[str, Any], folder: Path) -> list[Path]:
    """Save the finished parts of an old job in today's form, and return the files that they replace.

    A part that is missing or damaged is left to be parsed again.
    """
    converted, characters = [], 0
    kind = settings["output format"]
    for number, new in enumerate(_same_parts(inputs, settings, folder)):
        old, part = folder / f"part-{number:06}.{kind}", new.part
        start = part.source.empty_chunk._replace(opens_document=False)
        if not part.start:
            characters = 0
        with suppress(OSError, ValueError, LookupError):
            data, notes = old.read_bytes(), json.loads(old.with_suffix(".json").read_bytes())
            if notes["crc32"] == zlib.crc32(data) if "crc32" in notes else _is_whole(data, part):
                batch = (
                    _of_conllu(data, start)
                    if kind == "conllu"
                    else _of_table(old, part, characters)
                )
                skipped = [
                    start._replace(first_line=line, problem=Problem(cause))
                    for line, cause in notes["skipped"]
                ]
                new.save([packed(replace(batch, chunks=[*batch.chunks, *skipped] or [start]))])
                converted += [old, old.with_suffix(".json")]
        if kind == "parquet":
            characters += part.extent().characters
    return converted


def _same_parts(
    inputs: Sequence[Any], settings: dict[str, Any], folder: Path
) -> Iterator[SavedPart]:
    """Yield today's parts of the inputs, for as long as they are cut exactly as the old ones were.

    Old parts were numbered through all the inputs, so none after the first difference can be found.
    """
    size = settings["part size"]
    for (name, *facts), format in inputs:
        path, source = Path(name), Source(Path(name), format, Fields(*settings["fields"]))
        if not path.is_file() or [path.stat().st_size, path.stat().st_mtime_ns] != facts:
            return
        if not (row_groups(source) if format == "parquet" else facts[0] or is_compressed(path)):
            continue
        for new in saved_parts(parts_of(source, size), folder, settings):
            if format == "text" and not is_compressed(path):
                end = new.part.start + size
                ahead = b"".join(Part(source, end, end + LONGEST_SEARCH).blocks())
                if len(ahead) == LONGEST_SEARCH and not re.search(rb"\n\s*\n", ahead):
                    return  # It was cut at any line there, and so perhaps inside a sentence.
            yield new


def _is_whole(data: bytes, part: Part) -> bool:
    """Tell whether a part with no checksum at least has as many sentences as its input."""
    given = b"".join(chunk.content for chunk in part.chunks() if chunk.format == "conllu")
    found, wanted = (len(re.findall(rb"(?m)^1\t", text)) for text in (data, given))
    return data.endswith(b"\n\n") and found >= wanted


def _of_conllu(data: bytes, start: Chunk) -> Batch:
    """Return finished CoNLL-U as a batch: the trailing lines of one sentence with no words."""
    lines = Utf8.end_to_end(data, np.array([len(data)]))
    zero = np.zeros(1, np.intp)
    return Batch([start], zero, Words(form=Utf8.of([])), Sentences(zero, trailing_lines=lines))


def _of_table(path: Path, part: Part, characters: int) -> Batch:
    """Return a finished table as a batch. So many characters of its document lie in earlier parts."""
    from swiftjax.formats.parquet_reader import pq

    table, start = pq.read_table(path), part.source.empty_chunk
    words = {
        name: table[name].to_numpy() for name in table.column_names if not table[name].null_count
    }
    firsts = np.flatnonzero(words.pop("id") == 1)
    ids, numbers = words.pop("doc_id")[firsts], words.pop("sentence")[firsts]
    opens = np.append(True, (ids[1:] != ids[:-1]) | (numbers[1:] <= numbers[:-1]))[: len(firsts)]
    start = start._replace(opens_document=part.source.has_records or not part.start)
    columns: dict[str, Any] = {
        name: Labels.of(column) if column.dtype == object else column
        for name, column in words.items()
    }
    if "start" in columns:
        offsets = (columns.pop(name) - characters for name in Offsets._fields)
        columns["offsets"] = Offsets(*offsets)
    chunks = [start._replace(id=name) for name in ids[opens]]
    lengths = np.diff(firsts, append=len(table))
    return Batch(chunks, lengths, Words(**columns), Sentences(opens.cumsum() - 1))
