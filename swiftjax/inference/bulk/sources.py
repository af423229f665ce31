"""The inputs of a parse: which format each is in, and its sentences as chunks of CoNLL-U."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISDIR
from typing import Self

from swiftjax.corpus.chunks import MAX_LINE_BYTES, Chunk, cut_chunks
from swiftjax.corpus.streams import (
    STANDARD_STREAM,
    is_compressed,
    name_of,
    read_pieces,
    uncompressed_name,
)
from swiftjax.errors import SwiftjaxError
from swiftjax.text.paragraphs import as_chunks

_FORMATS = {".txt": "text", ".text": "text", ".tok": "tokens", ".tokens": "tokens"}
_CONLL_SUFFIXES = (".conllu", ".conllx", ".conll")
_SIGN_OF_CONLLU = re.compile(rb"(?m)(^|\r)(\xef\xbb\xbf)?(1(\t[^\t\r\n]*){9}(\r|$)|# sent_id =)")


@dataclass(frozen=True)
class Source:
    path: Path
    format: str = "conllu"

    @classmethod
    def of(cls, path: Path, format: str | None) -> Self:
        """Take the format from the suffix, unless it is given."""
        # A mistyped last file should not wait for the first to be parsed.
        if path != STANDARD_STREAM and S_ISDIR(path.stat().st_mode):
            raise SwiftjaxError(f"{path}: it is a folder; name its files, as in {path}/*.txt")
        by_suffix = _FORMATS.get(uncompressed_name(path).suffix.lower(), "conllu")
        if format is None and by_suffix != "conllu" and path.is_file():
            # People save CoNLL-U as .txt too, and its columns must never be parsed as prose.
            start = next(read_pieces(path, MAX_LINE_BYTES), b"")
            by_suffix = "conllu" if _SIGN_OF_CONLLU.search(start) else by_suffix
        return cls(path, format or by_suffix)

    @property
    def output_name(self) -> str:
        """`news.txt.gz` gives `news.conllu.gz`."""
        name = uncompressed_name(self.path)
        stem = name.stem if name.suffix.lower() in (*_FORMATS, *_CONLL_SUFFIXES) else name.name
        return f"{stem}.conllu" + self.path.suffix * is_compressed(self.path)

    def read(self, size: int, ids: Iterator[object]) -> Iterator[Chunk]:
        """Yield about `size` bytes of CoNLL-U at a time. Sentences of plain text take the `ids`."""
        return self.chunks(read_pieces(self.path, size), size, ids)

    def chunks(self, pieces: Iterable[bytes], size: int, ids: Iterator[object]) -> Iterator[Chunk]:
        name = name_of(self.path)
        if self.format == "conllu":
            return cut_chunks(pieces, name)
        return as_chunks(cut_chunks(pieces, name, at_any_line=True), self.format, name, size, ids)
