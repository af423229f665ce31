"""The inputs of a parse: which format each is in, and its contents in pieces that stand alone."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple, Self

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.chunks import MAX_LINE_BYTES, NOT_UTF8, Chunk, cut_chunks
from swiftjax.formats.excerpts import cut_text, following
from swiftjax.formats.records import (
    Fields,
    Record,
    excerpts_of,
    open_parquet,
    read_json_lines,
    read_parquet,
    without_surrogates,
)
from swiftjax.formats.streams import (
    STANDARD_STREAM,
    is_compressed,
    name_of,
    read_pieces,
    uncompressed_name,
)
from swiftjax.inference.splitting import weight_of
from swiftjax.trees.text_batch import Document, Excerpt

_FORMATS = {".txt": "text", ".text": "text", ".tok": "tokens", ".tokens": "tokens"}
_FORMATS |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet", ".lines": "lines"}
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
_LEAST_WEIGHT = 2**12


class Before(NamedTuple):
    """What a file holds before the part that is being read."""

    lines: int = 0
    characters: int = 0
    has_text: bool = False


class Passage(NamedTuple):
    """Some of a source, which any thread can turn into words, or the fault of a record."""

    format: str
    content: Chunk | Excerpt | InputError
    document: Document | None = None
    """That of a chunk of CoNLL-U."""

    @property
    def weight(self) -> int:
        """Its size, as so many bytes of CoNLL-U."""
        if isinstance(self.content, Excerpt):
            return weight_of(self.content) * _TEXT_SHARE
        return max(_LEAST_WEIGHT, len(self.content.data) if isinstance(self.content, Chunk) else 0)


@dataclass(frozen=True)
class Source:
    path: Path
    format: str = "conllu"
    fields: Fields = Fields()

    @classmethod
    def of(cls, path: Path, format: str | None, fields: Fields = Fields()) -> Self:
        """Take the format from the suffix, unless it is given."""
        # A mistyped last file should not wait for the first to be parsed.
        if path != STANDARD_STREAM and S_ISDIR(path.stat().st_mode):
            raise SwiftjaxError(f"{path}: it is a folder; name its files, as in {path}/*.txt")
        by_suffix = _FORMATS.get(uncompressed_name(path).suffix.lower(), "conllu")
        if format is None and by_suffix in ("text", "tokens", "lines") and path.is_file():
            # People save CoNLL-U as .txt too, and its columns must never be parsed as prose.
            start = next(read_pieces(path, MAX_LINE_BYTES), b"")
            has_signs = b"\t" in start or b"# sent_id" in start
            by_suffix = "conllu" if has_signs and _SIGN_OF_CONLLU.search(start) else by_suffix
        if (format or by_suffix) == "parquet":
            if is_compressed(path) or not path.is_file():
                raise SwiftjaxError(
                    f"{name_of(path)}: Parquet must be a file, not compressed again"
                )
            with open_parquet(path):
                pass
        return cls(path, format or by_suffix, fields)

    @property
    def has_records(self) -> bool:
        return self.format in ("jsonl", "parquet")

    @property
    def output_name(self) -> str:
        """`news.txt.gz` gives `news.conllu.gz`."""
        name = uncompressed_name(self.path)
        stem = name.stem if name.suffix.lower() in (*_FORMATS, *_CONLL_SUFFIXES) else name.name
        return f"{stem}.conllu" + self.path.suffix * is_compressed(self.path)

    def piece_bytes(self, size: int) -> int:
        return size if self.format == "conllu" else max(1, size // _TEXT_SHARE)

    def has_ids(self) -> bool:
        """Read a file of records as far as its first good one."""
        records = (
            one for _, one in self._records(MAX_LINE_BYTES, None) if not isinstance(one, str)
        )
        return self.fields.has_ids(next(records, {}))

    def read(
        self, size: int, part: Iterable[bytes] | range | None = None, before: Before | None = None
    ) -> Iterator[Passage]:
        """Read the file, or a `part`: some of its bytes, or of its row groups.

        CoNLL-U comes about `size` bytes at a time. Lines are counted from the part's start.
        """
        name, size = name_of(self.path), self.piece_bytes(size)
        if self.has_records:
            has_ids, lines = (self.has_ids(), before.lines) if before else (None, 0)
            found = excerpts_of(self._records(size, part), name, self.fields, has_ids, lines)
            yield from (Passage(self.format, one) for one in found)
            return
        assert not isinstance(part, range)
        before = before or Before()
        document = Document(without_surrogates(name), name, is_continued=before.has_text)
        chunks = cut_chunks(part or read_pieces(self.path, size), name, self.format != "conllu")
        if self.format != "conllu":
            excerpts = self._excerpts(chunks, Excerpt("", document, before.characters))
            yield from (Passage(self.format, excerpt) for excerpt in excerpts)
            return
        try:
            yield from (Passage(self.format, chunk, document) for chunk in chunks)
        except InputError as error:
            # Unless the encoding is at fault, it never found the blank line that CoNLL-U needs.
            raise (
                error if error.cause.startswith(NOT_UTF8) else error.hinting(MAY_BE_TEXT)
            ) from None

    def _records(self, size: int, part: Iterable[bytes] | range | None) -> Iterator[Record]:
        if self.format == "parquet":
            return read_parquet(self.path, self.fields, part if isinstance(part, range) else None)
        assert not isinstance(part, range)
        return read_json_lines(part or read_pieces(self.path, size), name_of(self.path))

    def _excerpts(self, chunks: Iterable[Chunk], start: Excerpt) -> Iterator[Excerpt]:
        # Bytes that are not UTF-8 stay, as surrogates, to be reported with their sentence.
        texts = (
            chunk.data.decode(
                "utf-8" if start.offset or chunk.first_line > 1 else "utf-8-sig", "surrogateescape"
            )
            for chunk in chunks
        )
        if self.format == "text":
            yield from cut_text(texts, start)
            return
        excerpt = start
        for text in texts:
            yield (excerpt := following(excerpt)._replace(text=text))
