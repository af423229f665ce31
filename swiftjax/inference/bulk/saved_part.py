"""The parse of one part of a job, and the notes beside it that vouch for it."""

import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swiftjax.corpus.chunks import CHUNK_BYTES, cut_chunks
from swiftjax.corpus.streams import read_pieces
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.inference.bulk.file_splitting import Part
from swiftjax.inference.bulk.pipeline import Parsed, read_passage
from swiftjax.support.files import atomic_write, reading, write_json

_FIRST_WORD, _LESSER_TREE = re.compile(rb"(?m)^1\t"), re.compile(rb"(?m)^# rank = (?!1$)")


@dataclass(frozen=True)
class SavedPart:
    part: Part
    number: int
    """Its place in the job, from 0."""
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / f"part-{self.number:06}.conllu"

    def notes(self) -> dict[str, Any]:
        with reading(path := self.path.with_suffix(".json")):
            notes = json.loads(path.read_bytes())
            skipped = [(int(line), str(cause)) for line, cause in notes["skipped"]]
            return {"copied": [], **notes, "lines": int(notes["lines"]), "skipped": skipped}

    def save(self, results: Iterable[Parsed]) -> None:
        checksum, skipped, copied = 0, [], set()
        try:
            with atomic_write(self.path) as stream:
                for output, problems, columns in results:
                    stream.write(output)
                    checksum = zlib.crc32(output, checksum)
                    skipped += [[problem.line, problem.cause] for problem in problems]
                    copied |= columns
                notes = {"lines": self.part.count_lines(), "skipped": skipped}
                # The notes come first, since the part's file is what marks it as finished.
                write_json(
                    self.path.with_suffix(".json"),
                    notes | {"copied": sorted(copied), "crc32": checksum},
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
        expected = sum(len(read_passage(one)[1].lengths) for one in self.part.read(CHUNK_BYTES))
        return found >= expected and (end == b"\n\n" or not found)
