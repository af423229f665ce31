"""Split text by the rules for English, for a model that has learnt no splitter."""

import re
from itertools import chain, pairwise

import numpy as np
from jaxtyping import Int

from swiftjax.formats.cleaning import CleanText, Gap
from swiftjax.text.cuts import Cuts
from swiftjax.text.workers import Workers

_NOT_UTF8 = re.compile("[\ud800-\udfff]")


def cut_by_rules(text: CleanText, by_line: bool, workers: Workers) -> Cuts:
    bounds = text.pieces.starts[text.gaps >= (Gap.LINE if by_line else Gap.CUT)].tolist()
    whole = text.pieces.text()
    places, lengths = workers.call(_split, (whole, bounds, by_line), len(whole))
    opens_sentence = np.zeros(len(places), bool)
    opens_sentence[lengths.cumsum() - lengths] = True
    return Cuts(places[:, 0], places[:, 1], opens_sentence)


def _split(
    work: tuple[str, list[int], bool],
) -> tuple[Int[np.ndarray, "words 2"], Int[np.ndarray, " sentences"]]:
    from swiftjax.text import tokenizer  # Only a model that needs it should wait for it.

    text, bounds, by_line = work
    places = [np.empty(0, np.intp)]
    lengths: list[int] = []
    for start, end in pairwise([*bounds, len(text)]):
        paragraph = _NOT_UTF8.sub("?", text[start:end])
        found = (
            [tokenizer.split_words(paragraph, 0, len(paragraph))]
            if by_line
            else list(tokenizer.split_sentences(paragraph))
        )
        places.append(start + np.fromiter(chain.from_iterable(chain.from_iterable(found)), np.intp))
        lengths += map(len, found)
    return np.concatenate(places).reshape(-1, 2), np.array(lengths, np.intp)
