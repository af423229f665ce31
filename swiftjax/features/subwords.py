"""Cut words into a pretrained encoder's subwords, and sentences into windows that it can read.

A window is a run of one sentence's subwords between the encoder's two special tokens, such as [CLS]
and [SEP]. A sentence that is too long for one window gets several overlapping ones.
"""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from jaxtyping import Int

from swiftjax.errors import import_extra
from swiftjax.features.emoji import with_emoticons
from swiftjax.features.lookup import Slots
from swiftjax.features.packing import overlapping
from swiftjax.support.spans import Spans, offsets, ranges
from swiftjax.support.typography import typewritten

MAX_WINDOW = 256
"""The most slots in a window. Fine-tuning sees too few longer sentences to train more positions."""
MAX_SUBWORDS = 6000
"""The most subwords that are read of a sentence: three per word, at the limit on its words."""

log = logging.getLogger(__name__)


def tokenizer_class() -> Any:
    """Import and return `tokenizers.Tokenizer`, or raise an error that says how to install it."""
    return import_extra("tokenizers", "a pretrained encoder", "encoder").Tokenizer


def read_tokenizer(description: str) -> tuple[Any, Callable[[list[str]], list[Any]]]:
    """Load a tokenizer from its JSON. Return it, and a function that encodes a list of words.

    That function adds no special tokens.

    A word like `[SEP]` is the user's text, and is cut up like any other.
    """
    tokenizer = tokenizer_class().from_str(description)
    options = {"add_special_tokens": False}
    if hasattr(tokenizer, "compile"):
        tokenizer = tokenizer.compile()
        options["encode_special_tokens"] = True
    else:  # Before version 1, which is what an installed `transformers` asks for.
        tokenizer.encode_special_tokens = True
    return tokenizer, partial(tokenizer.encode_batch, **options)


class Subwords:
    """The counterpart of `Featurizer` for a pretrained encoder.

    A sentence gets a slot for each subword and special token of each of its windows. A slot has
    three features: its subword's id, its position in the window, and how many slots back its word's
    vector goes. The last is 0 for a slot that is only context. The words' vectors go in the
    sentence's first slots.
    """

    def __init__(self, encoder: Mapping[str, Any], plain_quotes: bool = False) -> None:
        self._plain_quotes = plain_quotes
        _, self._encode = read_tokenizer(encoder["tokenizer"])
        self._first, self._last, self._unknown = (
            encoder[marker] for marker in ("first", "last", "unknown")
        )
        self._window: int = encoder["window"]

    def slots(self, words: Spans, lengths: Int[np.ndarray, " sentences"], _: object = ()) -> Slots:
        """Return the network's input for sentences with these numbers of words."""
        if not len(lengths):
            return Slots(np.zeros((0, 3), np.int32), lengths, lengths)
        pieces, counts = self._cut(words, lengths)
        word_of_piece = np.repeat(ranges(0 * lengths, lengths), counts)
        sizes = np.add.reduceat(counts, offsets(lengths))

        windows = overlapping(sizes, self._window - 2, self._window // 8)
        sentence, number, start, filled, own_from, own_to = windows
        window = np.repeat(np.arange(len(filled)), filled + 2)
        position = ranges(0 * filled, filled + 2)
        is_first = position == 0
        is_last = position > filled[window]
        place = start[window] + position - 1
        source = (offsets(sizes)[sentence[window]] + place).clip(0, len(pieces) - 1)
        piece = np.select([is_first, is_last], [self._first, self._last], pieces[source])
        is_own = (own_from[window] <= place) & (place < own_to[window])
        back = np.where(is_own, number[window] * self._window + position - word_of_piece[source], 0)
        widths = np.add.reduceat(filled + 2, np.flatnonzero(number == 0))
        features = np.stack([piece, position, back], axis=1).astype(np.int32)
        return Slots(features, np.arange(len(features)), widths)

    def _cut(
        self, words: Spans, lengths: Int[np.ndarray, " sentences"]
    ) -> tuple[Int[np.ndarray, " pieces"], Int[np.ndarray, " words"]]:
        """Return the subwords of all the words, and how many each has."""
        types, places = (typewritten(words) if self._plain_quotes else words).distinct()
        types = with_emoticons(types)
        # The space marks the start of a word for RoBERTa. A lone surrogate becomes `?`.
        texts = [" " + text.encode(errors="replace").decode() for text in types.strings()]
        cuts = [encoding.ids or [self._unknown] for encoding in self._encode(texts)]
        type_counts = np.array([len(cut) for cut in cuts])
        counts = type_counts[places]
        first_words = offsets(lengths)
        for sentence in np.flatnonzero(np.add.reduceat(counts, first_words) > MAX_SUBWORDS):
            _shorten(counts[first_words[sentence] :][: lengths[sentence]])
        pieces = np.fromiter(chain.from_iterable(cuts), np.intp)
        return pieces[ranges(offsets(type_counts)[places], counts)], counts


def _shorten(counts: Int[np.ndarray, " words"]) -> None:
    """Cap the words' numbers of subwords, in place, so that they add up to at most MAX_SUBWORDS."""
    ordered = np.sort(counts)
    most = int(np.max((MAX_SUBWORDS - offsets(ordered)) // np.arange(len(counts), 0, -1)))
    log.warning(
        f"A sentence of {len(counts):,} words has {counts.sum():,} subwords, and the limit is "
        f"{MAX_SUBWORDS:,}. The encoder reads only the first {most:,} of each word."
    )
    np.minimum(counts, most, out=counts)
