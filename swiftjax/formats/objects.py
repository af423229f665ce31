"""Read what a Python program gives: strings of raw text, lists of words, or TokenLists."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, repeat
from typing import Any

import numpy as np

from swiftjax.batch import Batch, Chunk, KeptArcs, Labels, Problem, Sentences, Words
from swiftjax.errors import SwiftjaxError, UsageError
from swiftjax.formats.records import is_missing
from swiftjax.formats.text import cut_string
from swiftjax.support.ordered_map import gathered
from swiftjax.support.spans import Spans
from swiftjax.trees.kept_arcs import ConflictError, checked_heads
from swiftjax.trees.sentence import MAX_WORDS, Sentence, too_long
from swiftjax.trees.token_lists import word_tokens

KeepHeads = bool | Iterable[Sequence[int | None]]
"""True for the heads in TokenLists, or each sentence's heads, with None for a free word."""

_SENTENCES_IN_A_CHUNK = 32

_CheckedSentence = tuple[int, str, Any, Sequence[int], Sequence[str]]
"""A sentence's length, its words with a tab after each, its TokenList or None, and the heads and the
labels to keep. It is a plain tuple, since the garbage collector never stops tracking a named one."""


def is_iterable(value: Any) -> bool:
    """Tell whether a value holds items, and is not a string. Unlike `iter`, this starts nothing."""
    has_items = hasattr(value, "__iter__") or hasattr(value, "__getitem__")
    is_scalar = getattr(value, "ndim", 1) == 0  # NumPy's scalars can be indexed.
    return has_items and not is_scalar and not isinstance(value, str | bytes)


def refuse_tables(value: Any, name: str) -> None:
    """Refuse a data frame or a mapping, which would yield its column names in place of its items."""
    kind = type(value).__name__
    if isinstance(value, Mapping):
        raise SwiftjaxError(f"{name} must be a list, not a {kind}; give its values or its keys")
    if hasattr(type(value), "columns"):
        raise SwiftjaxError(f"{name} must be one column, not a {kind}; pick it as in frame['text']")


def markup_of(markdown: bool, html: bool) -> str | None:
    """Return the format that a user's two flags name, if any."""
    if markdown and html:
        raise UsageError("the text is either Markdown or HTML; Markdown may hold HTML")
    return "markdown" if markdown else "html" if html else None


def text_chunks(
    texts: Iterable[Any], names: Iterable[str], markup: str | None = None
) -> Iterator[Chunk]:
    """Yield the chunks of some documents. Each has its index as its id, and a name for messages."""
    format = markup or "text"
    for index, (text, name) in enumerate(zip(texts, names, strict=False)):
        if isinstance(text, str):
            yield from cut_string(Chunk(format, text, name, id=index))
        elif is_missing(text):
            yield from cut_string(Chunk(format, "", name, id=index))
        else:
            cause = f"the text must be a string, not {type(text).__name__}"
            yield Chunk(format, "", name, id=index, problem=Problem(cause))


def word_chunks(sentences: Iterable[Any], keep_heads: KeepHeads = False) -> Iterator[Chunk]:
    """Return the chunks of some lists of words or TokenLists. A bad sentence is a chunk of its own.

    The arguments are checked now, and each sentence when it is reached.
    """
    if not is_iterable(sentences):
        raise SwiftjaxError("sentences must be lists of words; for raw text, use parse_text")
    refuse_tables(sentences, "sentences")
    if not (isinstance(keep_heads, bool) or is_iterable(keep_heads)):
        raise SwiftjaxError("keep_heads must be True, False or a list of heads for each sentence")
    return _word_chunks(sentences, keep_heads)


def _word_chunks(sentences: Iterable[Any], keep_heads: KeepHeads) -> Iterator[Chunk]:
    count = 0
    for some in gathered(_checked(sentences, keep_heads), _SENTENCES_IN_A_CHUNK, lambda _: 1):
        for kind, group in groupby(some, type):
            items = list(group)
            if kind is Chunk:
                yield from items
            else:
                yield Chunk("words", items, offset=count)
            count += len(items)


def count_words(chunk: Chunk) -> int:
    """Count the words in a chunk of word lists. An empty sentence counts as one."""
    return sum(sentence[0] or 1 for sentence in chunk.content)


def _refused(number: int, cause: str) -> Chunk:
    return Chunk("words", [], f"sentence {number}", problem=Problem(cause))


def refusing(chunks: Sequence[Chunk], causes: Mapping[int, str]) -> list[Chunk]:
    """Return the same sentences, one to a chunk, with a problem in place of each that has a cause."""
    result = []
    indices = itertools.count()
    for chunk in chunks:
        if not chunk.content:
            result.append(chunk)
        for offset, sentence in enumerate(chunk.content, chunk.offset):
            if cause := causes.get(next(indices)):
                result.append(_refused(offset + 1, cause)._replace(output=chunk.output))
            else:
                result.append(chunk._replace(content=[sentence], offset=offset))
    return result


def as_input(tree: Sentence, columns: Sequence[str]) -> Any:
    """Return what a model may see of a gold tree: its words, and any columns that it reads."""
    if not columns:
        return tree.forms
    from conllu import TokenList

    words = zip(tree.forms, *map(tree.column, columns), strict=True)
    return TokenList([dict(zip(("form", *columns), word, strict=True)) for word in words])  # type: ignore[misc]


def read_words(chunks: Sequence[Chunk], keep_heads: bool, columns: Sequence[str] = ()) -> Batch:
    """Return the batch for chunks of word lists, with any `columns` taken from their TokenLists."""
    given = [sentence for chunk in chunks for sentence in chunk.content]
    lengths, lines, token_lists, heads, labels = (
        [sentence[field] for sentence in given] for field in range(5)
    )
    kept = None
    if keep_heads:
        kept = KeptArcs(
            head=np.fromiter(chain.from_iterable(heads), np.int32),
            label=Labels.of([*chain.from_iterable(labels)]),
        )
    batch = Batch(
        chunks,
        np.array(lengths, np.intp),
        Words(form=Spans.ended_by_tabs("".join(lines)), kept=kept),
        Sentences(
            chunk=np.arange(len(chunks)).repeat([len(chunk.content) for chunk in chunks]),
            token_list=np.fromiter(token_lists, object),
        ),
    )
    read: dict[str, Any] = {name: token_list_column(batch, name) for name in columns}
    return batch.with_words(batch.words._replace(**read)) if read else batch


def token_list_column(batch: Batch, name: str) -> Labels | None:
    """Return a column of the TokenLists that a batch was read from, with `_` for plain words."""
    if (token_lists := batch.sentences.token_list) is None:
        return None
    from conllu.serializer import serialize_field

    cells: list[str] = []
    for tokens, length in zip(token_lists, batch.lengths.tolist(), strict=True):
        if tokens:
            cells += [serialize_field(token.get(name)) or "_" for token in word_tokens(tokens)]
        else:
            cells += ["_"] * length
    return Labels.of(cells)


def _checked(sentences: Iterable[Any], keep_heads: KeepHeads) -> Iterator[Any]:
    """Yield a `_CheckedSentence` for each good sentence, and a chunk with a problem for each bad one."""
    heads = repeat(None) if isinstance(keep_heads, bool) else iter(keep_heads)
    for number, sentence in enumerate(sentences, 1):
        own_heads = next(heads, ())
        try:
            checked = _checked_sentence(sentence)
            yield checked if keep_heads is False else _with_heads(checked, own_heads)
        except (SwiftjaxError, ConflictError) as error:
            yield _refused(number, str(error))
    if next(heads, None) is not None:
        raise SwiftjaxError("keep_heads has more lists than there are sentences")


def _checked_sentence(sentence: Any) -> _CheckedSentence:
    words, token_list = (sentence, None) if type(sentence) is list else _words_of(sentence)
    try:
        line = "\t".join(words) + "\t" if words else ""
    except TypeError:
        raise SwiftjaxError("every word must be a string") from None
    # One look at the whole sentence keeps the usual case quick.
    if line.count("\t") > len(words) or "\n" in line or "\r" in line or not all(words):
        for number, word in enumerate(words, 1):
            if not word:
                raise SwiftjaxError(f"word {number} is empty")
            if not set(word).isdisjoint("\t\n\r"):
                raise SwiftjaxError(f"word {number} holds a tab or a line break: {word[:40]!r}")
    if len(words) > MAX_WORDS:
        raise SwiftjaxError(too_long(len(words), MAX_WORDS))
    return len(words), line, token_list, (), ()


def _words_of(sentence: Any) -> tuple[list[Any], Any]:
    """Return the words of a sentence that is not a plain list, and its TokenList if it is one."""
    if isinstance(sentence, str) or not isinstance(sentence, Iterable):
        raise SwiftjaxError("it is not a list of words; for raw text, use parse_text")
    if isinstance(sentence, Mapping):
        raise SwiftjaxError("it is one token; put a TokenList in a list")
    refuse_tables(sentence, "its words")
    # Importing `conllu` to test for its class would slow every start.
    if not hasattr(sentence, "metadata"):
        return list(sentence), None
    return [token.get("form") for token in word_tokens(sentence)], sentence


def _with_heads(sentence: _CheckedSentence, heads: Any) -> _CheckedSentence:
    """Add the arcs to keep: the given heads or, if there are none, the TokenList's own arcs."""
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
