"""Read what a Python program gives: strings of raw text, lists of words, or TokenLists."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, repeat
from typing import Any

import numpy as np

from swiftjax.batch import Batch, Chunk, Labels, Problem
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.text import cut_string
from swiftjax.support.ordered_map import gathered
from swiftjax.support.spans import Spans
from swiftjax.trees.kept_arcs import ConflictError, checked_heads
from swiftjax.trees.sentence import MAX_WORDS, Sentence, too_long
from swiftjax.trees.token_lists import word_tokens

KeepHeads = bool | Iterable[Sequence[int | None]]
"""True for the heads in TokenLists, or each sentence's heads, with None for a free word."""

_CHUNK_SENTENCES = 32


_Checked = tuple[int, str, Any, Sequence[int], Sequence[str]]
"""A sentence's length, its words with a tab after each, any TokenList, and the arcs to keep.

The garbage collector soon stops looking at a plain tuple, and never at a named one.
"""


def is_iterable(value: Any) -> bool:
    """Unlike `iter`, this starts nothing. NumPy's scalars can be indexed, but hold no items."""
    has_items = hasattr(value, "__iter__") or hasattr(value, "__getitem__")
    return has_items and getattr(value, "ndim", 1) != 0 and not isinstance(value, str | bytes)


def text_chunks(
    texts: Iterable[Any], names: Iterable[str], markdown: bool = False
) -> Iterator[Chunk]:
    """A document's id is its place among the texts. `names` are for messages."""
    format = "markdown" if markdown else "text"
    for place, (text, name) in enumerate(zip(texts, names, strict=False)):
        if isinstance(text, str):
            yield from cut_string(Chunk(format, text, name, id=place))
        else:
            cause = f"the text must be a string, not {type(text).__name__}"
            yield Chunk(format, "", name, id=place, problem=Problem(cause))


def word_chunks(sentences: Iterable[Any], keep_heads: KeepHeads = False) -> Iterator[Chunk]:
    """Check the arguments now, and each sentence when it is reached. A bad one is its own chunk."""
    if not is_iterable(sentences):
        raise SwiftjaxError("sentences must be lists of words; for raw text, use parse_text")
    if not (isinstance(keep_heads, bool) or is_iterable(keep_heads)):
        raise SwiftjaxError("keep_heads must be True, False or a list of heads for each sentence")
    return _chunks(sentences, keep_heads)


def _chunks(sentences: Iterable[Any], keep_heads: KeepHeads) -> Iterator[Chunk]:
    count = 0
    for run in gathered(_checked(sentences, keep_heads), _CHUNK_SENTENCES, lambda _: 1):
        for kind, group in groupby(run, type):
            items = list(group)
            yield from items if kind is Chunk else [Chunk("words", items, offset=count)]
            count += len(items)


def _refused(number: int, cause: str) -> Chunk:
    return Chunk("words", [], f"sentence {number}", problem=Problem(cause))


def refusing(batch: Batch, causes: Mapping[int, str]) -> Batch:
    """Cut the chunks of words around some of their sentences, which become problems."""
    chunks, sentences = [], itertools.count()
    for chunk in batch.chunks:
        chunks += [] if chunk.content else [chunk]
        for place, words in enumerate(chunk.content, chunk.offset):
            cause = causes.get(next(sentences))
            chunks.append(
                _refused(place + 1, cause) if cause else Chunk("words", [words], offset=place)
            )
    return Batch(chunks)


def as_input(tree: Sentence, columns: Sequence[str]) -> Any:
    """Return what a model may see of a gold tree: its words, and any columns that it reads."""
    if not columns:
        return tree.forms
    from conllu import TokenList

    words = zip(tree.forms, *map(tree.column, columns), strict=True)
    return TokenList([dict(zip(("form", *columns), word, strict=True)) for word in words])  # type: ignore[misc]


def read_words(batch: Batch, keep_heads: bool, columns: Sequence[str] = ()) -> Batch:
    """`columns` are read from TokenLists."""
    sentences = [sentence for chunk in batch.chunks for sentence in chunk.content]
    lengths, lines, token_lists, heads, labels = ([s[n] for s in sentences] for n in range(5))
    words: dict[str, Any] = {"form": Spans.ended_by_tabs("".join(lines))}
    if keep_heads:
        words["kept_head"] = np.fromiter(chain.from_iterable(heads), np.int32)
        words["kept_label"] = Labels.of([*chain.from_iterable(labels)])
    chunks = np.arange(len(batch.chunks)).repeat([len(chunk.content) for chunk in batch.chunks])
    given = {"chunk": chunks, "token_list": np.fromiter(token_lists, object)}
    batch = Batch(batch.chunks, np.array(lengths, np.intp), words, given)
    return (
        batch.adding(**{name: token_column(batch, name) for name in columns}) if columns else batch
    )


def token_column(batch: Batch, name: str) -> Labels:
    """Return a column of the TokenLists that were given, with `_` for plain words."""
    from conllu.serializer import serialize_field

    cells: list[str] = []
    for tokens, length in zip(batch.sentences["token_list"], batch.lengths.tolist(), strict=True):
        own = (serialize_field(token.get(name)) or "_" for token in word_tokens(tokens or ()))
        cells += own if tokens else ["_"] * length
    return Labels.of(cells)


def _checked(sentences: Iterable[Any], keep_heads: KeepHeads) -> Iterator[Any]:
    heads = repeat(None) if isinstance(keep_heads, bool) else iter(keep_heads)
    for number, sentence in enumerate(sentences, 1):
        own_heads = next(heads, ())
        try:
            words = _word_list(sentence)
            yield words if keep_heads is False else _with_heads(words, own_heads)
        except (SwiftjaxError, ConflictError) as error:
            yield _refused(number, str(error))
    if next(heads, None) is not None:
        raise SwiftjaxError("keep_heads has more lists than there are sentences")


def _word_list(sentence: Any) -> _Checked:
    words, tokens = (sentence, None) if type(sentence) is list else _words(sentence)
    try:
        line = "\t".join(words) + "\t" if words else ""
    except TypeError:
        raise SwiftjaxError("every word must be a string") from None
    if line.count("\t") > len(words) or "\n" in line or "\r" in line or not all(words):
        place, word = next(w for w in enumerate(words, 1) if not w[1] or {*"\t\n\r"} & {*w[1]})
        cause = f"holds a tab or a line break: {word[:40]!r}" if word else "is empty"
        raise SwiftjaxError(f"word {place} {cause}")
    if len(words) > MAX_WORDS:
        raise SwiftjaxError(too_long(len(words), MAX_WORDS))
    return len(words), line, tokens, (), ()


def _words(sentence: Any) -> tuple[list[Any], Any]:
    if isinstance(sentence, str) or not isinstance(sentence, Iterable):
        raise SwiftjaxError("it is not a list of words; for raw text, use parse_text")
    if isinstance(sentence, Mapping):
        raise SwiftjaxError("it is one token; put a TokenList in a list")
    # Importing `conllu` to test for its class would slow every start.
    if not hasattr(sentence, "metadata"):
        return list(sentence), None
    return [token.get("form") for token in word_tokens(sentence)], sentence


def _with_heads(sentence: _Checked, heads: Any) -> _Checked:
    length, line, token_list, _, _ = sentence
    labels = ["_"] * length
    if heads is None and token_list is not None:
        tokens = word_tokens(token_list)
        heads = [token.get("head") for token in tokens]
        labels = [token.get("deprel") or "_" for token in tokens]
    if not hasattr(heads, "__len__") or len(heads) != length:
        raise SwiftjaxError(
            "keep_heads needs a TokenList, or a list with a head or None for each word"
        )
    kept = checked_heads(["_" if head is None else str(head) for head in heads])
    return length, line, token_list, kept, labels
