"""A learnt splitter, on the host: what its network is to read, and the cuts that its answers mean."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import Batch
from swiftjax.engine.client import Asking, Client
from swiftjax.engine.tuning import SHORTEST
from swiftjax.features.lookup import Slots
from swiftjax.features.packing import overlapping
from swiftjax.formats.cleaning import CleanText, Gap, clean, with_code_as_names
from swiftjax.formats.cuts import Cuts, Expansions, with_words
from swiftjax.lemmatizer.keys import find
from swiftjax.lemmatizer.model import Lemmatizer
from swiftjax.splitter.atoms import Atoms, Kind, find_atoms
from swiftjax.splitter.features import AtomFeatures, SeenAtoms, lowered
from swiftjax.splitter.line_ends import line_ends
from swiftjax.splitter.lists import find_items
from swiftjax.storage.models import BUNDLED, Model, Parts, load_model
from swiftjax.support.spans import Spans, gaps_to, offsets, ranges, rolled
from swiftjax.support.typography import plain_inside_words
from swiftjax.trees.sentence import MAX_WORDS

MARKS = ENDS_TOKEN, ENDS_SENTENCE, EXPANDS = 1, 2, 4
"""Bits for an atom. The last says that the token which ends there is several words."""
NETWORK = "network."
_WINDOW, _MARGIN = SHORTEST, 12
_SHORTEST_PIECE = 20
"""Of a sentence that is cut for its length, in words."""

log = logging.getLogger(__name__)


class SplitterSizes(NamedTuple):
    rows: int
    width: int
    hidden: int
    is_lstm: int = False
    """Whether it is two LSTM layers, and not a window of three atoms under clipped cells."""


@dataclass(frozen=True)
class Marking:
    """The work of running the network, which is one stage, and always in float32."""

    sizes: SplitterSizes
    unroll: int
    name, bfloat16, beam = "the splitter", False, 1
    inputs, outputs = ("features", "grid"), ("marks",)

    @property
    def stages(self) -> tuple["Marking"]:
        return (self,)

    def weights(self, model: Model) -> dict[str, np.ndarray]:
        if "splitter" not in model.parts:
            log.info(
                "This model has learnt no splitter, so raw text is split as English, "
                "by the bundled model's."
            )
        saved = _parts_of(model)["splitter"]
        names = (name for name in saved if name.startswith(NETWORK))
        return {name.removeprefix(NETWORK): saved[name].astype(np.float32) for name in names}

    def structure(self, model: Model) -> str:
        return ""

    def function(self, model: Model) -> Callable[..., list[Any]]:
        from swiftjax.splitter.network import marks_of

        return partial(marks_of, self.sizes, self.unroll)


def _parts_of(model: Model) -> Parts:
    return model.parts if "splitter" in model.parts else load_model(BUNDLED).parts


class Splitter:
    def __init__(self, model: Model, unroll: int) -> None:
        parts = _parts_of(model)
        saved, expansions = parts["splitter"], parts.get("expansions")
        self.marking = Marking(SplitterSizes(*saved["sizes"].tolist()), unroll)
        description = json.loads(saved["description"].tobytes())
        self._features = AtomFeatures(description["features"], description["sees_lines"])
        self._plain_quotes = description["plain_quotes"]
        self._cuts_letters = description["cuts_letters"]
        self._joins_spaces = description["joins_spaces"]
        self._pairs, self._habits = saved["pairs"], saved["habits"]
        self._expand = Lemmatizer(expansions) if expansions else None

    @property
    def feature_count(self) -> int:
        return len(self._features.first_rows)

    def __call__(self, client: Client, batch: Batch) -> Asking[Batch]:
        """Find the sentences and the words of raw text."""
        text = clean(batch.chunks)
        cuts = yield from self._cuts(client, text, by_line=batch.format == "lines")
        return with_words(batch, text, cuts)

    def _cuts(self, client: Client, text: CleanText, by_line: bool) -> Asking[Cuts]:
        atoms = find_atoms(text, self._cuts_letters, self._plain_quotes)
        starts, ends = atoms.spans.starts, atoms.spans.ends
        if not len(starts):
            return Cuts(starts, ends, atoms.space_after)
        opens = text.gaps >= (Gap.LINE if by_line else Gap.CUT)
        items = np.empty(0, np.intp) if by_line else find_items(text)
        opens[items] = True
        firsts = np.searchsorted(starts, text.pieces.starts[opens])
        seen = SeenAtoms(_as_seen(text, atoms), firsts - 1, line_ends(text, atoms, opens))
        marks = yield from self._marks(client, seen, firsts)

        ends_sentence = (marks & ENDS_SENTENCE > 0) & (not by_line)
        if len(items):  # The full stop after an item's number ends nothing.
            markers = text.pieces.take(items)
            ends_sentence[np.searchsorted(ends, markers.ends)] = False
        ends_sentence[firsts - 1] = True
        is_emoji = (atoms.kinds == Kind.EMOJI) | (atoms.kinds == Kind.FLAG)
        ends_token = (marks & ENDS_TOKEN > 0) | ends_sentence | is_emoji | rolled(is_emoji, -1)
        if not self._joins_spaces:
            ends_token |= atoms.space_after
        if len(text.word_breaks):
            ends_token |= np.isin(ends, text.word_breaks)
        opens_token = rolled(ends_token, 1)
        tokens = Spans(text.pieces.codes, starts[opens_token], ends[ends_token])
        expands = (marks & EXPANDS > 0) & (atoms.kinds != Kind.ADDRESS)
        expansions = self._expansions(tokens, expands[ends_token])
        ends_sentence = ends_sentence[ends_token]
        if not by_line:
            sizes = expansions.sizes(len(tokens)) if expansions else np.ones(len(tokens), np.intp)
            _end_long_sentences(
                ends_sentence, sizes, lambda: _merits(text, atoms, marks)[ends_token]
            )
        return Cuts(tokens.starts, tokens.ends, rolled(ends_sentence, 1), expansions)

    def _marks(
        self, client: Client, seen: SeenAtoms, firsts: Int[np.ndarray, " paragraphs"]
    ) -> Asking[Int[np.ndarray, " atoms"]]:
        habits = np.zeros(len(seen.places), np.uint8)
        first, keys = seen.pairs(self._joins_spaces)
        if len(self._pairs):
            at, is_known = find(self._pairs, keys)
            habits[first] = self._habits[at] * is_known
        features, places = self._features(seen, habits)
        windows = overlapping(gaps_to(firsts, len(places)), _WINDOW, _MARGIN)
        slots = ranges(firsts[windows.owner] + windows.start, windows.size)
        marks = yield from client.run(self.marking, Slots(features, places[slots], windows.size))
        own = offsets(windows.size) + windows.own_from - windows.start
        return marks[ranges(own, windows.own_to - windows.own_from)]

    def _expansions(self, tokens: Spans, expands: Bool[np.ndarray, " tokens"]) -> Expansions | None:
        if self._expand is None or not expands.any():
            return None
        which = np.flatnonzero(expands)
        distinct, readings = tokens.take(which).packed().distinct()
        plain = plainly(distinct)
        read = map(_reading, distinct.strings(), plain.strings(), self._expand(plain, {}).strings())
        return Expansions(which, readings, *zip(*read, strict=True))


def _as_seen(text: CleanText, atoms: Atoms) -> Atoms:
    if not text.code:
        return atoms
    is_code = np.isin(atoms.spans.starts, text.code.starts)
    kinds = np.where(is_code, Kind.LETTER, atoms.kinds)
    return Atoms(with_code_as_names(atoms.spans, is_code), kinds, atoms.space_after)


def _merits(
    text: CleanText, atoms: Atoms, marks: Int[np.ndarray, " atoms"]
) -> Int[np.ndarray, " atoms"]:
    """Rank the places to end a sentence: by a space, a sign and a line's end, then by the network."""
    is_sign = (atoms.kinds == Kind.STOP) | (atoms.kinds == Kind.PUNCTUATION)
    ends_line = np.isin(atoms.spans.ends + 1, text.pieces.starts[text.gaps >= Gap.LINE])
    return marks + (np.sum([atoms.space_after, is_sign, ends_line], axis=0) << 24)


def _end_long_sentences(
    ends_sentence: Bool[np.ndarray, " tokens"],
    sizes: Int[np.ndarray, " tokens"],
    merits: Callable[[], Int[np.ndarray, " tokens"]],
) -> None:
    if (words := sizes.cumsum())[-1] <= MAX_WORDS:
        return
    merits = cache(merits)
    bounds = np.append(0, words[ends_sentence])
    for long in np.flatnonzero(np.diff(bounds) > MAX_WORDS).tolist():
        start, end = bounds[long : long + 2]
        while end - start > MAX_WORDS:
            limits = start + _SHORTEST_PIECE, min(start + MAX_WORDS, end - _SHORTEST_PIECE)
            first, stop = words.searchsorted(limits, "right")
            best = stop - 1 - merits()[first:stop][::-1].argmax()
            ends_sentence[best], start = True, words[best]


def plainly(spans: Spans) -> Spans:
    """Expansions are learnt in lower case, and with one shape of apostrophe."""
    return lowered(Spans(plain_inside_words(spans.codes), spans.starts, spans.ends))


def _reading(token: str, plain: str, expansion: str) -> tuple[list[str], bool]:
    """Give words the spelling of their token, and tell whether they add up to it."""
    words = [word for word in map(str.strip, expansion.split("\t")) if word]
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
