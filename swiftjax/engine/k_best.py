"""Lists of distinct trees, from a beam that may hold several derivations of one tree."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from swiftjax.engine.dispatch import Engine
from swiftjax.engine.search import MAX_BEAM, Search
from swiftjax.support.spans import offsets
from swiftjax.trees.predictions import Predictions
from swiftjax.trees.word_batch import WordBatch

_WIDENING = 4


def best_trees(engine: Engine, words: WordBatch, search: Search, count: int) -> list[Predictions]:
    """Search again with a wider beam where copies of one tree crowded out the others."""
    lengths = words.lengths
    arcs, first_words = np.zeros((count, len(words.forms), 2), np.int32), offsets(lengths)
    scores = np.full((count, len(lengths)), -np.inf, np.float32)
    scores[0], waiting = 0, np.flatnonzero(lengths)  # No words make one tree, with no moves.
    tags = {column: np.zeros(len(words.forms), np.int32) for column in search.tags}
    while len(waiting):
        sizes, places = lengths[waiting], words.words_of(waiting)
        beam, totals = engine.predict_beam(words.take(waiting), search)
        for column, found in beam[0].tags.items():
            tags[column][places] = found
        trees = np.stack([np.stack([one.heads, one.labels], axis=1) for one in beam])
        crowded = []
        for sentence, start, size, of_beam in zip(
            waiting, offsets(sizes), sizes, totals.T, strict=True
        ):
            own = trees[:, start : start + size]
            slots, first = _distinct(own, of_beam)[:count], first_words[sentence]
            arcs[: len(slots), first : first + size], scores[:, sentence] = own[slots], -np.inf
            scores[: len(slots), sentence] = of_beam[slots]
            if len(slots) < count and of_beam[-1] > -np.inf and search.beam < MAX_BEAM:
                crowded.append(sentence)
        waiting = np.array(crowded, np.intp)
        search = replace(search, beam=min(search.beam * _WIDENING, MAX_BEAM))
    return [
        Predictions(tags, heads, labels, scores=of_rank)
        for (heads, labels), of_rank in zip(arcs.swapaxes(1, 2), scores, strict=True)
    ]


def _distinct(
    trees: Int[np.ndarray, "width words 2"], totals: Float[np.ndarray, " width"]
) -> list[int]:
    """Return the first slot of each tree, which holds its best derivation."""
    first: dict[bytes, int] = {}
    for slot in np.flatnonzero(totals > -np.inf).tolist():
        first.setdefault(trees[slot].tobytes(), slot)
    return list(first.values())
