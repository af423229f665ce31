"""A learnt splitter, on the host: what its network is to read, and the cuts that its answers mean."""

import json
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.features.lookup import Slots
from swiftjax.features.packing import overlapping
from swiftjax.formats.cleaning import CleanText, Gap
from swiftjax.lemmatizer.model import Lemmatizer
from swiftjax.splitter.atoms import Atoms, Kind, find_atoms, fold
from swiftjax.splitter.features import AtomFeatures, SeenAtoms, lowered
from swiftjax.splitter.lists import find_items
from swiftjax.support.spans import Spans, offsets, ranges, rolled
from swiftjax.text.cuts import Cuts, Expansions

MARKS = ENDS_TOKEN, ENDS_SENTENCE, EXPANDS = 1, 2, 4
"""Bits for an atom. The last says that the token which ends there is several words."""
NETWORK = "network."
_WINDOW, _MARGIN = 128, 12


class SplitterSizes(NamedTuple):
    rows: int
    width: int
    hidden: int
    layers: int


def splitter_sizes(saved: Mapping[str, np.ndarray]) -> SplitterSizes:
    return SplitterSizes(*saved["sizes"].tolist())


def network_weights(saved: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        name.removeprefix(NETWORK): array.astype(np.float32)
        for name, array in saved.items()
        if name.startswith(NETWORK)
    }


class Splitter:
    def __init__(
        self, saved: Mapping[str, np.ndarray], expansions: Mapping[str, np.ndarray] | None
    ) -> None:
        description = json.loads(saved["description"].tobytes())
        self._features = AtomFeatures(description["features"])
        self._cuts_letters, self._joins_spaces = (
            description[name] for name in ("cuts_letters", "joins_spaces")
        )
        self._pairs, self._habits = saved["pairs"], saved["habits"]
        self._expand = Lemmatizer(expansions) if expansions else None

    @property
    def feature_count(self) -> int:
        return len(self._features.first_rows)

    def cut(
        self, text: CleanText, by_line: bool, mark: Callable[[Slots], Int[np.ndarray, " slots"]]
    ) -> Cuts:
        """`mark` runs the network. With `by_line`, each line is one sentence."""
        atoms = find_atoms(text, self._cuts_letters)
        starts, ends = atoms.spans.starts, atoms.spans.ends
        if not len(starts):
            return Cuts(starts, ends, atoms.space_after)
        opens = text.gaps >= (Gap.LINE if by_line else Gap.CUT)
        items = np.empty(0, np.intp) if by_line else find_items(text)
        opens[items] = True
        firsts = np.searchsorted(starts, text.pieces.starts[opens])
        marks = self._marks(atoms, firsts, mark)

        ends_sentence = (marks & ENDS_SENTENCE > 0) & (not by_line)
        if len(items):  # The full stop after an item's number ends nothing.
            markers = text.pieces.take(items)
            ends_sentence[np.searchsorted(ends, markers.ends)] = False
        ends_sentence[firsts - 1] = True
        is_emoji = (atoms.kinds == Kind.EMOJI) | (atoms.kinds == Kind.FLAG)
        ends_token = (marks & ENDS_TOKEN > 0) | ends_sentence | is_emoji | rolled(is_emoji, -1)
        if not self._joins_spaces:
            ends_token |= atoms.space_after
        opens_token = rolled(ends_token, 1)
        tokens = Spans(text.pieces.codes, starts[opens_token], ends[ends_token])
        expansions = self._expansions(tokens, marks[ends_token] & EXPANDS > 0)
        return Cuts(tokens.starts, tokens.ends, rolled(ends_sentence[ends_token], 1), expansions)

    def _marks(
        self,
        atoms: Atoms,
        firsts: Int[np.ndarray, " paragraphs"],
        mark: Callable[[Slots], Int[np.ndarray, " slots"]],
    ) -> Int[np.ndarray, " atoms"]:
        seen, habits = SeenAtoms(atoms, firsts - 1), np.zeros(len(atoms.kinds), np.uint8)
        first, keys = seen.pairs(self._joins_spaces)
        if len(self._pairs):
            at = np.searchsorted(self._pairs, keys).clip(max=len(self._pairs) - 1)
            habits[first] = self._habits[at] * (self._pairs[at] == keys)
        features, places = self._features(seen, habits)
        windows = overlapping(np.diff(firsts, append=len(places)), _WINDOW, _MARGIN)
        slots = ranges(firsts[windows.owner] + windows.start, windows.size)
        marks = mark(Slots(features, places[slots], windows.size))
        own = offsets(windows.size) + windows.own_from - windows.start
        return marks[ranges(own, windows.own_to - windows.own_from)]

    def _expansions(self, tokens: Spans, expands: Bool[np.ndarray, " tokens"]) -> Expansions | None:
        if self._expand is None or not expands.any():
            return None
        which = np.flatnonzero(expands)
        distinct, readings = tokens.take(which).packed().distinct()
        plain = plainly(distinct)
        read = map(_reading, *(one.strings() for one in (distinct, plain, self._expand(plain, {}))))
        return Expansions(which, readings, *zip(*read, strict=True))


def plainly(spans: Spans) -> Spans:
    """Expansions are learnt in lower case, and with one shape of apostrophe."""
    return lowered(Spans(fold(spans.codes), spans.starts, spans.ends))


def _reading(token: str, plain: str, expansion: str) -> tuple[list[str], bool]:
    """Give words the spelling of their token, and tell whether they add up to it."""
    words = [word for one in expansion.split("\t") if (word := one.strip())]
    if len(words) < 2 or " " in token:
        return [token], True
    if "".join(words) == plain:
        letters = iter(token)
        return ["".join(next(letters) for _ in word) for word in words], True
    if token.isupper() and len(token) > 1:
        return [word.upper() for word in words], False
    if token[0].isupper():
        words[0] = (token[0] if words[0][0] == plain[0] else words[0][0].upper()) + words[0][1:]
    return words, False
