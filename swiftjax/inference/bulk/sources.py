"""The inputs of a parse: which format each is in, and its contents in pieces that stand alone."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple, Self

from swiftjax.corpus.chunks import MAX_LINE_BYTES, NOT_UTF8, Chunk, cut_chunks
from swiftjax.corpus.lines import lines_of
from swiftjax.corpus.streams import (
    STANDARD_STREAM,
    is_compressed,
    name_of,
    read_pieces,
    uncompressed_name,
)
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.text.paragraphs import Paragraph, passages

_FORMATS = {".txt": "text", ".text": "text", ".tok": "tokens", ".tokens": "tokens"}
_CONLL_SUFFIXES = (".conllu", ".conllx", ".conll")
_SIGN_OF_CONLLU = re.compile(
    rb"(?m)(^|\r)(\xef\xbb\xbf)?("
    rb"1(\t[^\t\r\n]*){9}"
    # Or a word whose tabs have become spaces, just after an id. Prose may mention one too.
    rb"|# sent_id =.*\n(#.*\n)*1(-\d+)?(?=.*\s_)([ \t]+\S+){8,9} *"
    rb")(\r|$)"
)
MAY_BE_TEXT = "for raw text, add --input-format text"
_TEXT_SHARE = 8
"""A word takes about this many times as many bytes in CoNLL-U as in text."""


class Passage(NamedTuple):
    """Some of a source, which any thread can turn into words."""

    source: "Source"
    content: Chunk | list[Paragraph]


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

    def piece_bytes(self, size: int) -> int:
        return size if self.format == "conllu" else max(1, size // _TEXT_SHARE)

    def read(self, size: int, pieces: Iterable[bytes] | None = None) -> Iterator[Passage]:
        """Yield about what `size` bytes of CoNLL-U hold at a time, from the file or from its `pieces`."""
        size = self.piece_bytes(size)
        pieces = read_pieces(self.path, size) if pieces is None else pieces
        chunks = cut_chunks(pieces, name_of(self.path), at_any_line=self.format != "conllu")
        lines = (line for chunk in chunks for line in lines_of(chunk.data, chunk.first_line))
        try:
            for content in passages(lines, size) if self.format == "text" else chunks:
                yield Passage(self, content)
        except InputError as error:
            # Unless the encoding is at fault, it never found the blank line that CoNLL-U needs.
            may_be_text = self.format == "conllu" and not error.cause.startswith(NOT_UTF8)
            raise error.hinting(MAY_BE_TEXT) if may_be_text else error from None
