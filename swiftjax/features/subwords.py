"""Cut words into a pretrained encoder's subwords, and sentences into windows that it can read."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from jaxtyping import Int

from swiftjax.errors import import_extra
from swiftjax.features.lookup import Slots
from swiftjax.features.packing import overlapping
from swiftjax.support.spans import Spans, offsets, ranges
from swiftjax.support.typography import typewritten

MAX_WINDOW = 256
"""Fine-tuning sees few longer sentences, so it would leave the later positions untrained."""
MAX_SUBWORDS = 6000
"""In a sentence. It is three for each word of the longest."""

log = logging.getLogger(__name__)


def tokenizer_class() -> Any:
    return import_extra("tokenizers", "a pretrained encoder", "encoder").Tokenizer


def read_tokenizer(description: str) -> tuple[Any, Callable[[list[str]], list[Any]]]:
    """Return a tokenizer, and a function that encodes words with it, adding no markers.

    A word like `[SEP]` is the user's text, and is cut up like any other.
    """
    tokenizer = tokenizer_class().from_str(description)
    options = {"add_special_tokens": False}
    if hasattr(tokenizer, "compile"):
        tokenizer, options["encode_special_tokens"] = tokenizer.compile(), True
    else:  # Before version 1, which is what an installed `transformers` asks for.
        tokenizer.encode_special_tokens = True
    return tokenizer, partial(tokenizer.encode_batch, **options)


class Subwords:
    """Gives a sentence a slot for each subword and marker, in one window or in overlapping ones.

    A slot's features are its subword, its position in the window, and how many slots back its word
    is, or 0 if it is only context. The words themselves take the sentence's first slots.
    """

    def __init__(self, encoder: Mapping[str, Any], plain_quotes: bool = False) -> None:
        self._plain_quotes = plain_quotes
        _, self._encode = read_tokenizer(encoder["tokenizer"])
        self._first, self._last, self._unknown = (
            encoder[marker] for marker in ("first", "last", "unknown")
        )
        self._window: int = encoder["window"]

    def slots(self, words: Spans, lengths: Int[np.ndarray, " sentences"], _: object = ()) -> Slots:
        pieces, counts = self._cut(words, lengths)
        word_of_piece = np.repeat(ranges(0 * lengths, lengths), counts)
        sizes = np.add.reduceat(counts, offsets(lengths))

        windows = overlapping(sizes, self._window - 2, self._window // 8)
        sentence, number, start, filled, own_from, own_to = windows
        window = np.repeat(np.arange(len(filled)), filled + 2)
        position = ranges(0 * filled, filled + 2)
        is_first, is_last = position == 0, position > filled[window]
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
        # The space marks the start of a word for RoBERTa. A lone surrogate becomes `?`.
        texts = [" " + text.encode(errors="replace").decode() for text in types.strings()]
        cuts = [encoding.ids or [self._unknown] for encoding in self._encode(texts)]
        type_counts = np.array([len(cut) for cut in cuts])
        counts, first_words = type_counts[places], offsets(lengths)
        for sentence in np.flatnonzero(np.add.reduceat(counts, first_words) > MAX_SUBWORDS):
            _shorten(counts[first_words[sentence] :][: lengths[sentence]])
        pieces = np.fromiter(chain.from_iterable(cuts), np.intp)
        return pieces[ranges(offsets(type_counts)[places], counts)], counts


def _shorten(counts: Int[np.ndarray, " words"]) -> None:
    """Lower the largest counts, in place, until the sentence fits."""
    ordered = np.sort(counts)
    most = int(np.max((MAX_SUBWORDS - offsets(ordered)) // np.arange(len(counts), 0, -1)))
    log.warning(
        f"A sentence of {len(counts):,} words has {counts.sum():,} subwords, and the limit is "
        f"{MAX_SUBWORDS:,}. The encoder reads only the first {most:,} of each word."
    )
    np.minimum(counts, most, out=counts)
