"""Check the sentences that a Python program gives, and group them into windows of work."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise, repeat
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from swiftjax.errors import SwiftjaxError
from swiftjax.inference.tree import word_tokens
from swiftjax.support.spans import Spans, offsets
from swiftjax.trees.kept_arcs import ConflictError, Kept, checked_heads
from swiftjax.trees.sentence import MAX_WORDS, too_long
from swiftjax.trees.word_batch import WordBatch

if TYPE_CHECKING:
    from conllu import TokenList

KeepHeads = bool | Iterable[Sequence[int | None]]
"""True for the heads in TokenLists, or each sentence's heads, with None for a free word."""

log = logging.getLogger(__name__)


class Given(NamedTuple):
    words: list[str]
    line: str
    """Its words, with a tab after each."""
    tokens: "TokenList | None" = None
    heads: Sequence[int] = ()
    labels: Sequence[str] = ()


SKIPPED = Given([], "")


def batch_of(sentences: Sequence[Given], keep_heads: bool) -> WordBatch:
    words, lines, _, heads, labels = zip(*sentences, strict=True)
    kept = Kept.of([*chain(*heads)], [*chain(*labels)]) if keep_heads else None
    lengths = np.fromiter(map(len, words), np.intp, len(words))
    return WordBatch(Spans.ended_by_tabs("".join(lines)), lengths, kept)


def checked(
    sentences: Iterable[Any], keep_heads: KeepHeads, skips: bool = False
) -> Iterator[Given]:
    """Check the arguments now, and each sentence when it is reached."""
    if isinstance(sentences, str) or not is_iterable(sentences):
        raise SwiftjaxError("sentences must be lists of words; for raw text, use parse_text")
    if not (isinstance(keep_heads, bool) or is_iterable(keep_heads)):
        raise SwiftjaxError("keep_heads must be True, False or a list of heads for each sentence")
    return _each_checked(sentences, keep_heads, skips)


def is_iterable(value: Any) -> bool:
    """Unlike `iter`, this starts nothing. NumPy's scalars can be indexed, but hold no items."""
    has_items = hasattr(value, "__iter__") or hasattr(value, "__getitem__")
    return has_items and getattr(value, "ndim", 1) != 0


def _each_checked(sentences: Iterable[Any], keep_heads: KeepHeads, skips: bool) -> Iterator[Given]:
    heads = repeat(None) if isinstance(keep_heads, bool) else iter(keep_heads)
    for number, sentence in enumerate(sentences, 1):
        own_heads = next(heads, ())
        try:
            given = _given(number, sentence)
            given = given if keep_heads is False else _with_heads(number, given, own_heads)
        except SwiftjaxError as error:
            if not skips:
                raise
            log.warning(f"Skipped {error}")
            given = SKIPPED
        yield given
    if next(heads, None) is not None:
        raise SwiftjaxError("keep_heads has more lists than there are sentences")


def _given(number: int, sentence: Any) -> Given:
    words, tokens = ([*sentence], None) if type(sentence) is list else _words(number, sentence)
    try:
        line = "\t".join(words) + "\t" if words else ""
    except TypeError:
        raise SwiftjaxError(f"sentence {number}: every word must be a string") from None
    if line.count("\t") > len(words) or "\n" in line or "\r" in line or not all(words):
        raise SwiftjaxError(f"sentence {number}: {_unfit(words)}")
    if len(words) > MAX_WORDS:
        raise SwiftjaxError(f"sentence {number}: {too_long(len(words), MAX_WORDS)}")
    return Given(words, line, tokens)


def _words(number: int, sentence: Any) -> "tuple[list[Any], TokenList | None]":
    if isinstance(sentence, str) or not isinstance(sentence, Iterable):
        raise SwiftjaxError(
            f"sentence {number} is not a list of words; for raw text, use parse_text"
        )
    if isinstance(sentence, Mapping):
        raise SwiftjaxError(f"sentence {number} is one token; put a TokenList in a list")
    # Importing `conllu` to test for its class would slow every start.
    if not hasattr(sentence, "metadata"):
        return list(sentence), None
    return [token.get("form") for token in word_tokens(sentence)], cast("TokenList", sentence)


def _unfit(words: Sequence[str]) -> str:
    """Name the first word that no column of CoNLL-U could hold."""
    place, word = next(one for one in enumerate(words, 1) if not one[1] or {*"\t\n\r"} & {*one[1]})
    return f"word {place} " + (
        f"holds a tab or a line break: {word[:40]!r}" if word else "is empty"
    )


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


def equal_windows(sentences: list[Given], size: int, least: int, streams: int) -> list[list[Given]]:
    """Cut into equal runs of `least` to `size` words, and as many for each stream if they allow it."""
    lengths = np.fromiter((len(sentence.words) for sentence in sentences), np.intp, len(sentences))
    total = int(lengths.sum())
    count = min((total // (streams * size) + 1) * streams, total // least)
    if count <= 1:
        return [sentences] if sentences else []
    _, starts = np.unique(offsets(lengths) * count // (total + 1), return_index=True)
    return [sentences[start:end] for start, end in pairwise([*starts, len(sentences)])]
