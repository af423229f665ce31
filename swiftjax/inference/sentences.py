"""Check the sentences that a Python program gives, and group them into windows of work."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, repeat
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from swiftjax.errors import SwiftjaxError
from swiftjax.inference.tree import as_tokenlist, word_tokens
from swiftjax.support.spans import offsets
from swiftjax.text.paragraphs import lines_of, read_text
from swiftjax.trees.kept_arcs import ConflictError, checked_heads
from swiftjax.trees.sentence import MAX_WORDS, too_long

if TYPE_CHECKING:
    from conllu import TokenList

KeepHeads = bool | Iterable[Sequence[int | None]]
"""True for the heads in TokenLists, or each sentence's heads, with None for a free word."""

_BATCHES_PER_WINDOW = 16


class Given(NamedTuple):
    words: list[str]
    tokens: "TokenList | None" = None
    heads: Sequence[int] = ()
    labels: Sequence[str] = ()


def sentences_in(text: str) -> Iterator["TokenList"]:
    if not isinstance(text, str):
        raise SwiftjaxError(f"the text must be a string, not {type(text).__name__}")
    for number, one in enumerate(read_text(lines_of(text.encode(errors="replace"))), 1):
        opening = {"newpar": None} if one.opens_paragraph else {}
        yield as_tokenlist(one.words, one.spaces, **opening, sent_id=str(number), text=one.text)


def checked(sentences: Iterable[Any], keep_heads: KeepHeads) -> Iterator[Given]:
    if isinstance(sentences, str):
        raise SwiftjaxError("sentences must be lists of words; for raw text, use parse_text")
    heads = repeat(None) if isinstance(keep_heads, bool) else iter(keep_heads)
    for number, sentence in enumerate(sentences, 1):
        if isinstance(sentence, str) or not isinstance(sentence, Iterable):
            raise SwiftjaxError(
                f"sentence {number} is not a list of words; for raw text, use parse_text"
            )
        if isinstance(sentence, Mapping):
            raise SwiftjaxError(f"sentence {number} is one token; put a TokenList in a list")
        # Importing `conllu` to test for its class would slow every start.
        if hasattr(sentence, "metadata"):
            tokens = cast("TokenList", sentence)
            given = Given([token.get("form") for token in word_tokens(tokens)], tokens)
        else:
            given = Given(list(sentence))
        if len(given.words) > MAX_WORDS:
            raise SwiftjaxError(f"sentence {number}: {too_long(len(given.words), MAX_WORDS)}")
        yield given if keep_heads is False else _with_heads(number, given, next(heads, ()))
    if next(heads, None) is not None:
        raise SwiftjaxError("keep_heads has more lists than there are sentences")


def _with_heads(number: int, given: Given, heads: Any) -> Given:
    labels = ["_"] * len(given.words)
    if heads is None and given.tokens is not None:
        tokens = word_tokens(given.tokens)
        heads = [token.get("head") for token in tokens]
        labels = [token.get("deprel") or "_" for token in tokens]
    if not hasattr(heads, "__len__") or len(heads) != len(given.words):
        raise SwiftjaxError(
            f"sentence {number}: keep_heads needs a TokenList, or a list with a head or None for each word"
        )
    try:
        kept = checked_heads(["_" if head is None else str(head) for head in heads])
    except ConflictError as error:
        raise SwiftjaxError(f"sentence {number}: {error}") from None
    return given._replace(heads=kept, labels=labels)


def equal_windows(sentences: list[Given], batch_words: int, streams: int) -> list[list[Given]]:
    """Cut into equal runs of sentences that each fill some batches, as many for each stream."""
    lengths = np.array([len(sentence.words) for sentence in sentences], np.intp)
    batches = int(lengths.sum()) // batch_words
    rounds = batches // (streams * _BATCHES_PER_WINDOW) + 1
    count = max(1, min(rounds * streams, batches // 2))
    _, starts = np.unique(offsets(lengths) * count // (lengths.sum() + 1), return_index=True)
    return [sentences[start:end] for start, end in pairwise([*starts, len(sentences)])]


def lazy_windows(sentences: Iterable[Given], batch_words: int) -> Iterator[list[Given]]:
    window, size = [], 0
    for sentence in sentences:
        window.append(sentence)
        # An empty sentence counts too, or an endless run of them would never fill a window.
        if (size := size + (len(sentence.words) or 1)) >= batch_words * _BATCHES_PER_WINDOW:
            yield window
            window, size = [], 0
    if window:
        yield window
