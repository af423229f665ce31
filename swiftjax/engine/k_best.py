"""Lists of the k best distinct trees, from a beam that may hold several derivations of one tree."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from swiftjax.engine.device import Device
from swiftjax.engine.predictor import ModelInput, Parses, Predictor
from swiftjax.engine.search import MAX_BEAM, Search
from swiftjax.support.spans import offsets, ranges

_WIDENING = 4


def best_trees(
    predictor: Predictor, sentences: ModelInput, device: Device, search: Search, count: int
) -> Parses:
    """Return up to `count` distinct trees for each sentence, best first.

    Where copies of one tree crowd the others out of the beam, the search runs again with a wider one.
    """
    lengths, first_words = sentences.lengths, offsets(sentences.lengths)
    arcs = np.zeros((count, lengths.sum(), 2), np.int32)
    scores = np.full((count, len(lengths)), -np.inf, np.float32)
    tags = {column: np.zeros(lengths.sum(), np.int32) for column in search.tags}
    waiting = np.arange(len(lengths))
    while len(waiting):
        (beam,) = predictor.predict(sentences.take(waiting), device, search)
        sizes = lengths[waiting]
        for column, found in beam.tags.items():
            tags[column][ranges(first_words[waiting], sizes)] = found
        trees = np.stack([beam.heads, beam.labels], axis=-1)
        crowded = []
        for sentence, start, size, totals in zip(
            waiting, offsets(sizes), sizes, np.asarray(beam.scores).T, strict=True
        ):
            own = trees[:, start : start + size]
            ranks = _first_of_each_tree(own, totals)[:count]
            arcs[: len(ranks), first_words[sentence] : first_words[sentence] + size] = own[ranks]
            scores[:, sentence] = -np.inf
            scores[: len(ranks), sentence] = totals[ranks]
            is_beam_full = totals[-1] > -np.inf
            if len(ranks) < count and is_beam_full and search.beam < MAX_BEAM:
                crowded.append(sentence)
        waiting = np.array(crowded, np.intp)
        search = replace(search, beam=min(search.beam * _WIDENING, MAX_BEAM))
    return Parses(tags, arcs[..., 0], arcs[..., 1], scores)


def _first_of_each_tree(
    trees: Int[np.ndarray, "width words 2"], totals: Float[np.ndarray, " width"]
) -> list[int]:
    """Return the first rank in a beam at which each distinct tree stands, with its best derivation."""
    first: dict[bytes, int] = {}
    for rank in np.flatnonzero(totals > -np.inf).tolist():
        first.setdefault(trees[rank].tobytes(), rank)
    return list(first.values())
