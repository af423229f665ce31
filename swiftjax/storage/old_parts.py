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

from swiftjax.batch import Batch, Chunk, Labels, Problem
from swiftjax.formats.parts import LONGEST_SEARCH, Part, parts_of, row_groups
from swiftjax.formats.records import Fields
from swiftjax.formats.sources import Source
from swiftjax.formats.streams import is_compressed
from swiftjax.storage.parts import SavedPart, packed, saved_parts
from swiftjax.support.utf8 import Utf8


def convert_parts(inputs: Sequence[Any], settings: dict[str, Any], folder: Path) -> list[Path]:
    """Return the old files that are no longer needed. What is missing or damaged is parsed again."""
    converted, kind, characters = [], settings["output format"], 0
    for number, new in enumerate(_same_parts(inputs, settings, folder)):
        old, part = folder / f"part-{number:06}.{kind}", new.part
        start = part.source.empty_chunk._replace(opens_document=False)
        characters *= bool(part.start)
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
        characters += part.extent()[1] if kind == "parquet" else 0
    return converted


def _same_parts(
    inputs: Sequence[Any], settings: dict[str, Any], folder: Path
) -> Iterator[SavedPart]:
    """They were numbered through all the inputs, so yield them while they are cut as they were."""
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
                ahead = b"".join(Part(source, end, end + LONGEST_SEARCH).pieces())
                if len(ahead) == LONGEST_SEARCH and not re.search(rb"\n\s*\n", ahead):
                    return  # It was cut at any line there, and so perhaps inside a sentence.
            yield new


def _is_whole(data: bytes, part: Part) -> bool:
    """With no checksum, a part must at least have as many sentences as its input."""
    given = b"".join(chunk.content for chunk in part.chunks() if chunk.format == "conllu")
    found, wanted = (len(re.findall(rb"(?m)^1\t", text)) for text in (data, given))
    return data.endswith(b"\n\n") and found >= wanted


def _of_conllu(data: bytes, start: Chunk) -> Batch:
    """It stays as it was written, as the lines below a sentence of no words."""
    below, zero = Utf8.end_to_end(data, np.array([len(data)])), np.zeros(1, np.intp)
    return Batch([start], zero, {"above": Utf8.of([])}, {"chunk": zero, "below": below})


def _of_table(path: Path, part: Part, characters: int) -> Batch:
    from swiftjax.formats.parquet_reader import pq

    table, start = pq.read_table(path), part.source.empty_chunk
    words = {
        name: table[name].to_numpy() for name in table.column_names if not table[name].null_count
    }
    firsts = np.flatnonzero(words.pop("id") == 1)
    ids, numbers = words.pop("doc_id")[firsts], words.pop("sentence")[firsts]
    opens = np.append(True, (ids[1:] != ids[:-1]) | (numbers[1:] <= numbers[:-1]))[: len(firsts)]
    start = start._replace(opens_document=part.source.has_records or not part.start)
    for name, column in words.items():
        is_place = name in ("start", "end")
        words[name] = (
            Labels.of(column) if column.dtype == object else column - characters * is_place
        )
    chunks = [start._replace(id=name) for name in ids[opens]]
    return Batch(chunks, np.diff(firsts, append=len(table)), words, {"chunk": opens.cumsum() - 1})
