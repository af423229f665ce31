"""An input file or pipe, and cutting it into chunks."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from stat import S_ISDIR
from typing import Self

from swiftjax.batch import Chunk
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.conllu_lines import check_column_names
from swiftjax.formats.csv_reader import read_csv
from swiftjax.formats.detection import SUFFIXES, detect_format
from swiftjax.formats.lines import LIMIT, MAX_ITEM_BYTES, check_start, whole_lines
from swiftjax.formats.markup import MARKUP_FORMATS
from swiftjax.formats.readers import bytes_per_word
from swiftjax.formats.records import Fields, json_line_chunks, read_json, record_chunks
from swiftjax.formats.samples import sample_of
from swiftjax.formats.streams import (
    BLOCK_BYTES,
    STANDARD_STREAM,
    as_utf8_blocks,
    is_compressed,
    is_pipe,
    name_of,
    read_blocks,
    uncompressed_name,
)
from swiftjax.formats.text import cut_document, cut_text, following

_STREAMED = ("text", "lines", "tokens", "conllu")
_LONE_CR = re.compile("\r(?!\n)")


@dataclass(frozen=True)
class Source:
    """An input of a known format. `Source.of` makes one from a path."""

    path: Path
    format: str
    fields: Fields = Fields()
    """The names of the text and the id in its records, if it has records."""
    pipe: Iterator[bytes] | None = None
    """Its contents, if they can be read only once."""
    fault: InputError | None = None
    """Why none of it can be read, if its start shows that. It is raised when the file's turn comes."""
    markup: str | None = None
    """`markdown` or `html`, if the text of its records is that."""
    encoding: str | None = None
    """None for UTF-8."""
    in_folder: Path | None = None
    """The folder that was named as the input, if it was found in one."""
    sample: str | None = None
    """Some of its text, by which to tell the language, if it is one document that is read as a stream."""
    has_cr_line_ends: bool = False
    """Whether its lines end in a bare carriage return, as on old Macs."""

    @classmethod
    def of(
        cls,
        path: Path,
        format: str | None = None,
        fields: Fields = Fields(),
        markup: str | None = None,
        encoding: str | None = None,
    ) -> Self:
        """Look at the start of an input, and detect its format unless that is given.

        With `markup`, raw text is taken for that, whether in a record or not.
        """
        # `stat` also reports a mistyped last file now, and not after the others are parsed.
        if path != STANDARD_STREAM and S_ISDIR(path.stat().st_mode):
            raise SwiftjaxError(f"{path}: it is a folder; name a file in it")
        suffix = uncompressed_name(path).suffix.lower()
        if (format or SUFFIXES.get(suffix)) == "parquet":
            return cls(path, "parquet", fields, markup=markup)

        blocks, start = _blocks(path, encoding), b""
        # A file's fault shows again when it is read, but a pipe's would not.
        with nullcontext() if is_pipe(path) else suppress(SwiftjaxError, OSError):
            while len(start) < BLOCK_BYTES and (block := next(blocks, b"")):
                start += block
        format = format or detect_format(start.removeprefix(codecs.BOM_UTF8), suffix)
        source = cls(
            path,
            markup if markup and format == "text" else format,
            fields,
            pipe=chain([start], blocks) if is_pipe(path) else None,
            markup=markup,
            encoding=encoding,
            sample=_sample(start, format) if format in _STREAMED and not markup else None,
            has_cr_line_ends=b"\r" in start and b"\n" not in start,
        )
        try:
            check_start(start, name_of(path))
            if format == "conllu":
                check_column_names(start, name_of(path), first_line=1)
        except InputError as fault:
            return replace(source, fault=fault)
        return source

    @property
    def has_records(self) -> bool:
        """Whether it holds documents with fields, such as a text and an id."""
        return self.format in ("json", "jsonl", "parquet", "csv", "tsv")

    @property
    def has_trees(self) -> bool:
        """Whether it has columns for arcs. Such an input has no running text to give offsets in."""
        return self.format == "conllu"

    @property
    def has_sentence_per_line(self) -> bool:
        return self.format in ("lines", "tokens")

    @property
    def may_have_multiword_tokens(self) -> bool:
        """Whether the model's splitter finds its words, and so may cut a token into several."""
        return self.format not in ("conllu", "tokens")

    @property
    def is_read_whole(self) -> bool:
        """Whether it can be read only from its start, and so cannot be cut into parts."""
        is_one_piece = self.format in ("json", "csv", "tsv", *MARKUP_FORMATS)
        return (
            is_one_piece
            or is_compressed(self.path)
            or bool(self.encoding and self.format != "parquet")
        )

    @property
    def estimated_words(self) -> int:
        """A low guess of its words from its size, or 0 for a pipe."""
        return 0 if is_pipe(self.path) else self.path.stat().st_size // bytes_per_word(self.format)

    @property
    def empty_chunk(self) -> Chunk:
        """A chunk with no content at the start of this input, from which its others are made."""
        format = self.format
        if self.has_records:
            format = self.markup or "text"
        return Chunk(
            format,
            b"" if format == "conllu" else "",
            name_of(self.path),
            first_line=1,
            sample=self.sample,
        )

    def chunks(
        self, part: Iterable[bytes] | range | None = None, start: Chunk | None = None
    ) -> Iterator[Chunk]:
        """Cut the whole input into chunks, or only a `part`: some bytes, or Parquet's row groups.

        Lines and characters are counted from `start`, the empty chunk at which the part begins.
        """
        if self.fault:
            raise self.fault
        start = start or self.empty_chunk
        if self.format == "parquet":
            from swiftjax.formats.parquet_reader import read_parquet

            rows = read_parquet(self.path, self.fields, part if isinstance(part, range) else None)
            return record_chunks(rows, start, self.fields)
        assert not isinstance(part, range)
        blocks = part or self.pipe or _blocks(self.path, self.encoding)
        if self.format == "json":
            return record_chunks(read_json(blocks, start.source), start, self.fields)
        if self.format == "jsonl":
            return json_line_chunks(blocks, start, self.fields)
        if self.format in ("csv", "tsv"):
            records = read_csv(_decoded_lines(blocks, start), start.source, self.fields)
            return record_chunks(records, start, self.fields)
        if self.format in MARKUP_FORMATS:
            return iter(cut_document(start._replace(content=_whole_text(blocks, start.source))))
        if self.format == "conllu":
            return _conllu_chunks(blocks, start)
        if self.format == "text":
            return cut_text(_decoded_lines(blocks, start), start)
        if self.has_cr_line_ends:
            blocks = (block.replace(b"\r", b"\n") for block in blocks)
        return _line_chunks(blocks, start)


def _sample(start: bytes, format: str) -> str:
    """Return the sample of a stream's start, which is the same however its lines end."""
    text = start.decode("utf-8-sig", errors="ignore")
    return sample_of(text if format == "conllu" else " ".join(text.split()), format)


def _blocks(path: Path, encoding: str | None) -> Iterator[bytes]:
    blocks = read_blocks(path)
    return as_utf8_blocks(blocks, encoding, name_of(path)) if encoding else blocks


def _whole_text(blocks: Iterable[bytes], source: str) -> str:
    data = bytearray()
    for block in blocks:
        data += block
        if len(data) > MAX_ITEM_BYTES:
            raise SwiftjaxError(
                f"{source}: Markdown and HTML are read whole, and this is longer than {LIMIT}"
            )
    return data.decode("utf-8-sig", "surrogateescape")


def _decoded_lines(blocks: Iterable[bytes], start: Chunk) -> Iterator[str]:
    """Yield runs of whole lines. A stray byte stays, as a surrogate, to be reported in its place."""
    runs = whole_lines(blocks, start.source, at_any_line=True)
    encoding = "utf-8-sig" if start.opens_document else "utf-8"
    return codecs.iterdecode((data for data, _ in runs), encoding, "surrogateescape")


def _line_chunks(blocks: Iterable[bytes], start: Chunk) -> Iterator[Chunk]:
    """Yield the chunks of an input with a sentence on each line.

    A stray carriage return is a space, as `wc` and `paste` see it, so that parallel files stay aligned.
    """
    for text in _decoded_lines(blocks, start):
        chunk = start._replace(content=_LONE_CR.sub(" ", text) if "\r" in text else text)
        yield chunk
        start = following(chunk)


def _conllu_chunks(blocks: Iterable[bytes], start: Chunk) -> Iterator[Chunk]:
    for data, line in whole_lines(blocks, start.source, at_any_line=False):
        check_column_names(data, start.source, line)  # Files may have been joined.
        yield start._replace(content=data, first_line=line)
        start = start._replace(opens_document=False)
