"""Read chunks of any format. Past this point, input is either raw text or a batch of words."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from swiftjax.batch import Batch, Chunk
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.conllu_reader import OldGraph, read_conllu
from swiftjax.formats.given_columns import lacks, sentences_lacking
from swiftjax.formats.markup import MARKUP_FORMATS, masked
from swiftjax.formats.objects import count_words, read_words, refusing
from swiftjax.formats.records import with_records_read
from swiftjax.formats.samples import sample_of
from swiftjax.formats.segmentation import RawText, read_tokens
from swiftjax.formats.text import Unmasked
from swiftjax.trees.sentence import MAX_WORDS

_WEIGHT_OF_A_CHUNK = 4
"""In words. An endless run of empty chunks must fill a batch too."""


class ReadOptions(NamedTuple):
    """What a parse needs from its input besides the words."""

    keep_heads: bool = False
    """Whether to read the input's arcs, so that the parser can keep them."""
    keep_deps: bool = True
    """Whether a sentence whose whole tree is kept also keeps its DEPS and its empty nodes."""
    given_columns: tuple[str, ...] = ()
    """The columns that the model reads as features. A sentence that lacks one is a problem."""
    always_filled: Mapping[str, Sequence[str]] = {}
    """For each of those that may be `_`, some common forms for which it never is."""


def read(chunks: Sequence[Chunk], options: ReadOptions) -> Batch | RawText:
    """Return the words in some chunks of one format, or their text if it is yet to be split."""
    format = chunks[0].format
    if format == "conllu":
        return _read_conllu(chunks, options)
    if format == "words":
        return _read_words(chunks, options)
    if options.given_columns:
        cause = f"{lacks(options.given_columns[0])}; give it CoNLL-U"
        raise SwiftjaxError(f"{chunks[0].source}: {cause}" if chunks[0].source else cause)
    if format == "tokens":
        return read_tokens(chunks)
    return RawText(with_contents_read(chunks), format == "lines", format in MARKUP_FORMATS)


def with_contents_read(chunks: Sequence[Chunk]) -> list[Chunk]:
    """Return the chunks with their records decoded and their markup masked, if that is yet to be done."""
    chunks = with_records_read(chunks)
    return [*map(_without_markup, chunks)] if chunks[0].format in MARKUP_FORMATS else chunks


def sample_text(chunk: Chunk) -> str:
    """Return some text of a chunk's document, once its contents are read. Lists of words have none."""
    if chunk.sample is not None:
        return chunk.sample
    return sample_of(chunk.content, chunk.format) if isinstance(chunk.content, str) else ""


def _read_conllu(chunks: Sequence[Chunk], options: ReadOptions) -> Batch:
    def read_without(refused: Mapping[int, str]) -> Batch:
        old_graph: OldGraph = "if kept" if options.keep_deps else "never"
        return read_conllu(chunks, MAX_WORDS, options.keep_heads, refused, old_graph)

    batch = read_without({})
    lacking = sentences_lacking(batch, options.given_columns, options.always_filled)
    return read_without(lacking) if lacking else batch


def _read_words(chunks: Sequence[Chunk], options: ReadOptions) -> Batch:
    columns = options.given_columns
    batch = read_words(chunks, options.keep_heads, columns)
    if not columns:
        return batch
    lacking = sentences_lacking(batch, columns, options.always_filled)
    assert batch.sentences.token_list is not None
    for sentence, token_list in enumerate(batch.sentences.token_list):
        if token_list is None and batch.lengths[sentence]:
            lacking[sentence] = f"{lacks(columns[0])}; give it TokenLists"
    return read_words(refusing(chunks, lacking), options.keep_heads, columns) if lacking else batch


def _without_markup(chunk: Chunk) -> Chunk:
    is_as_written = isinstance(chunk.content, Unmasked)
    return chunk._replace(content=masked(chunk.content, chunk.format)) if is_as_written else chunk


def bytes_per_word(format: str) -> int:
    """Return about how many bytes a word takes in a file of some format."""
    return 64 if format == "conllu" else 5


def estimated_words(chunk: Chunk) -> int:
    """Return about how many words a chunk has, without reading it."""
    if chunk.format == "words":
        return 1 + count_words(chunk)
    return _WEIGHT_OF_A_CHUNK + len(chunk.content) // bytes_per_word(chunk.format)


def reader_of(chunk: Chunk) -> str:
    """Return a key that is equal for the chunks which one call of `read` can take."""
    return chunk.format


def is_cheap_to_send(chunk: Chunk) -> bool:
    """Tell whether a worker process should read a chunk. Pickling a user's objects costs too much."""
    return chunk.format != "words"
