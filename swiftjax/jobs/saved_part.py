"""The parse of one part of a job, and the notes beside it that vouch for it."""

import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.chunks import CHUNK_BYTES, Chunk, cut_chunks
from swiftjax.formats.records import open_parquet
from swiftjax.formats.streams import read_pieces
from swiftjax.formats.text_block import TextBlock
from swiftjax.inference.splitting import split_text
from swiftjax.jobs.file_splitting import Part
from swiftjax.jobs.outputs import writer_to
from swiftjax.jobs.pipeline import Feed, Parsed, read_chunk
from swiftjax.support.files import atomic_write, reading, write_json
from swiftjax.trees.text_batch import Excerpt

_FIRST_WORD, _LESSER_TREE = re.compile(rb"(?m)^1\t"), re.compile(rb"(?m)^# rank = (?!1$)")


class _Summing(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.checksum = file, 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return self._file.write(data)


@dataclass(frozen=True)
class SavedPart:
    part: Part
    number: int
    """Its place in the job, from 0."""
    folder: Path
    schema: Any = None
    """That of a table, or None for CoNLL-U."""

    @property
    def path(self) -> Path:
        return (
            self.folder / f"part-{self.number:06}.{'conllu' if self.schema is None else 'parquet'}"
        )

    def notes(self) -> dict[str, Any]:
        with reading(path := self.path.with_suffix(".json")):
            notes = json.loads(path.read_bytes())
            skipped = [(int(line), str(cause)) for line, cause in notes["skipped"]]
            return {"copied": [], **notes, "lines": int(notes["lines"]), "skipped": skipped}

    def save(self, feed: Feed, results: Iterable[Parsed]) -> None:
        skipped, copied = [], set[str]()
        try:
            with atomic_write(self.path) as file:
                stream: Any = _Summing(file)
                with writer_to(stream, self.schema) as write:
                    for output, problems, columns in results:
                        if output is not None:
                            write(output)
                        skipped += [[problem.line, problem.cause] for problem in problems]
                        copied |= columns
                notes = {"lines": self.part.count_lines(), "sentences": feed.sentences}
                # The notes come first, since the part's file is what marks it as finished.
                write_json(
                    self.path.with_suffix(".json"),
                    notes
                    | {"skipped": skipped, "copied": sorted(copied), "crc32": stream.checksum},
                )
        except InputError as error:
            lines_before = Part(self.part.source, 0, self.part.start).count_lines()
            raise InputError(error.source, lines_before + error.line, error.cause) from None

    def read(self) -> Iterator[bytes]:
        """Yield the parse, and then fail if it is not what was saved."""
        checksum = 0
        for piece in read_pieces(self.path, CHUNK_BYTES):
            checksum = zlib.crc32(piece, checksum)
            yield piece
        if self.notes().get("crc32", checksum) != checksum:
            raise SwiftjaxError(f"{self.path}: it is damaged; the same command parses it again")

    def tables(self, sentences_before: int) -> Iterator[Any]:
        """Yield the parse of a table, with its sentences counted from the start of the document."""
        from swiftjax.formats.word_table import pa

        for _ in self.read():
            pass
        with open_parquet(self.path) as file:
            for table in map(file.read_row_group, range(file.num_row_groups)):
                numbers = pa.array(table["sentence"].to_numpy() + sentences_before)
                yield table.set_column(1, "sentence", numbers)

    def is_whole(self) -> bool:
        with suppress(SwiftjaxError, FileNotFoundError):
            if "crc32" not in self.notes():
                return self._has_every_sentence()
            for _ in self.read():
                pass
            return True
        return False

    def _has_every_sentence(self) -> bool:
        """The notes of an older release have no checksum, so the input is read again."""
        found, end = 0, b"\n"
        for chunk in cut_chunks(self.read(), ""):
            found += len(_FIRST_WORD.findall(chunk.data)) - len(_LESSER_TREE.findall(chunk.data))
            end = chunk.data[-2:]
        expected = 0
        for format, content, _ in self.part.read(CHUNK_BYTES):
            if isinstance(content, Chunk):
                expected += len(read_chunk(content)[1].lengths)
            elif isinstance(content, Excerpt):  # Such a release split it by the rules.
                expected += len(TextBlock.of(split_text([content], None, format)).numbers)
        return found >= expected and (end == b"\n\n" or not found)
