"""Lists of distinct trees, from a beam that may hold several derivations of one tree."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from swiftjax.batch import Batch
from swiftjax.engine.client import Asking, Client, Parses
from swiftjax.engine.search import MAX_BEAM, Search
from swiftjax.support.spans import offsets

_WIDENING = 4


def best_trees(client: Client, batch: Batch, search: Search, count: int) -> Asking[Parses]:
    """Search again with a wider beam where copies of one tree crowded out the others."""
    lengths, first_words = batch.lengths, batch.first_words
    arcs = np.zeros((count, lengths.sum(), 2), np.int32)
    scores, waiting = np.full((count, len(lengths)), -np.inf, np.float32), np.arange(len(lengths))
    tags = {column: np.zeros(lengths.sum(), np.int32) for column in search.tags}
    while len(waiting):
        (beam,) = yield from client.predict(batch.take(waiting), search)
        sizes = lengths[waiting]
        for column, found in beam.tags.items():
            tags[column][batch.words_of(waiting)] = found
        trees, totals = np.stack([beam.heads, beam.labels], axis=-1), np.asarray(beam.scores)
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
    return Parses(tags, arcs[..., 0], arcs[..., 1], scores)


def _distinct(
    trees: Int[np.ndarray, "width words 2"], totals: Float[np.ndarray, " width"]
) -> list[int]:
    """Return the first slot of each tree, which holds its best derivation."""
    first: dict[bytes, int] = {}
    for slot in np.flatnonzero(totals > -np.inf).tolist():
        first.setdefault(trees[slot].tobytes(), slot)
    return list(first.values())
