"""Split raw text into sentences and words with a learnt splitter.

The text is cut into atoms, the smallest pieces that a token can be made of. A network on the device
marks the atoms that end a token or a sentence, and the host turns those marks into a batch.
"""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import Batch, Labels
from swiftjax.engine.device import Device
from swiftjax.engine.tuning import SHORTEST, Tuning
from swiftjax.features.lookup import Slots
from swiftjax.features.packing import overlapping
from swiftjax.formats.cleaning import CleanText, Gap, with_code_as_names
from swiftjax.formats.segmentation import Expansions, RawText, Segmentation, segmented
from swiftjax.lemmatizer.keys import find
from swiftjax.lemmatizer.model import Lemmatizer
from swiftjax.splitter.atoms import Atoms, Kind, find_atoms
from swiftjax.splitter.features import AtomFeatures, SeenAtoms, lowered
from swiftjax.splitter.line_ends import line_ends
from swiftjax.splitter.lists import find_items
from swiftjax.splitter.marks import ENDS_SENTENCE, ENDS_TOKEN, EXPANDS, SplitterSizes
from swiftjax.storage.models import BUNDLED, Model, SavedComponents, load_model
from swiftjax.support.spans import Spans, gaps_to, offsets, ranges, rolled
from swiftjax.support.typography import plain_inside_words
from swiftjax.support.word_cache import WordCache
from swiftjax.trees.sentence import MAX_WORDS

NETWORK = "network."
"""How the names of the network's weights begin, among the splitter's saved arrays."""
_WINDOW, _MARGIN = SHORTEST, 12
"""The atoms that the network reads at a time, and those at each end that are only context."""
_SHORTEST_PIECE = 20
"""The fewest words in a piece of a sentence that is cut for its length."""

_Reading = tuple[list[str], bool]
"""The words of a token, and whether it is their concatenation."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Marking:
    """The engine's `Work` that runs the splitter's network. It is its own only `Stage`, in float32."""

    sizes: SplitterSizes
    unroll: int
    name, bfloat16, beam = "the splitter", False, 1
    inputs, outputs = ("features", "grid"), ("marks",)

    @property
    def stages(self) -> tuple["Marking"]:
        return (self,)

    def weights(self, model: Model) -> dict[str, np.ndarray]:
        if "splitter" not in model.components:
            log.info(
                "This model has learnt no splitter, so raw text is split as English, "
                "by the bundled model's."
            )
        saved = _components_of(model)["splitter"]
        names = (name for name in saved if name.startswith(NETWORK))
        return {name.removeprefix(NETWORK): saved[name].astype(np.float32) for name in names}

    def structure(self, model: Model) -> str:
        return ""

    def function(self, model: Model) -> Callable[..., list[Any]]:
        from swiftjax.splitter.network import marks_of

        return partial(marks_of, self.sizes, self.unroll)


def _components_of(model: Model) -> SavedComponents:
    """Return the saved arrays of the model's own splitter or, if it has none, of the English one."""
    return model.components if "splitter" in model.components else load_model(BUNDLED).components


class Splitter:
    """A model's tokenizer and sentence segmenter."""

    def __init__(self, model: Model) -> None:
        components = _components_of(model)
        saved, expansions = components["splitter"], components.get("expansions")
        self._sizes = SplitterSizes(*saved["sizes"].tolist())
        description = json.loads(saved["description"].tobytes())
        self._features = AtomFeatures(description["features"], description["sees_lines"])
        self._plain_quotes = description["plain_quotes"]
        self._cuts_letters = description["cuts_letters"]
        self._joins_spaces = description["joins_spaces"]
        self._pairs, self._habits = saved["pairs"], saved["habits"]
        self._expand = Lemmatizer(expansions) if expansions else None
        self._readings = WordCache[_Reading](lambda reading: 2 * sum(map(len, reading[0])))

    @property
    def feature_count(self) -> int:
        return len(self._features.first_rows)

    def marking(self, tuning: Tuning) -> Marking:
        """Return the work of running this splitter's network."""
        return Marking(self._sizes, tuning.unroll)

    def split(self, raw: RawText, device: Device) -> Batch:
        """Return the sentences and the words of raw text."""
        return segmented(raw, self._segmentation(raw.text, raw.has_sentence_per_line, device))

    def _segmentation(self, text: CleanText, by_line: bool, device: Device) -> Segmentation:
        """Return the network's boundaries, corrected by what the layout makes certain."""
        atoms = find_atoms(text, self._cuts_letters, self._plain_quotes)
        starts, ends = atoms.spans.starts, atoms.spans.ends
        if not len(starts):
            return Segmentation(starts, ends, atoms.space_after)

        # The network reads each paragraph, list item or given line apart from the others.
        opens_passage = text.gaps >= (Gap.LINE if by_line else Gap.CUT)
        list_markers = np.empty(0, np.intp) if by_line else find_items(text)
        opens_passage[list_markers] = True
        first_atoms = starts.searchsorted(text.pieces.starts[opens_passage])
        last_atoms = first_atoms - 1  # The first of these, -1, is the last of all.
        seen = SeenAtoms(_as_seen(text, atoms), last_atoms, line_ends(text, atoms, opens_passage))
        marks = self._marks(seen, first_atoms, device)

        ends_sentence = np.zeros(len(marks), bool) if by_line else marks & ENDS_SENTENCE > 0
        if len(list_markers):  # The full stop after an item's number ends nothing.
            ends_sentence[ends.searchsorted(text.pieces.ends[list_markers])] = False
        ends_sentence[last_atoms] = True

        is_emoji = (atoms.kinds == Kind.EMOJI) | (atoms.kinds == Kind.FLAG)
        ends_token = (marks & ENDS_TOKEN > 0) | ends_sentence | is_emoji | rolled(is_emoji, -1)
        if not self._joins_spaces:
            ends_token |= atoms.space_after
        if len(text.word_breaks):
            ends_token |= np.isin(ends, text.word_breaks)
        tokens = Spans(text.pieces.codes, starts[rolled(ends_token, 1)], ends[ends_token])

        expands = (marks & EXPANDS > 0) & (atoms.kinds != Kind.ADDRESS)
        expansions = self._expansions(tokens, expands[ends_token])
        ends_sentence = ends_sentence[ends_token]
        if not by_line:
            sizes = expansions.sizes(len(tokens)) if expansions else np.ones(len(tokens), np.intp)
            _end_long_sentences(
                ends_sentence, sizes, lambda: _merits(text, atoms, marks)[ends_token]
            )
        return Segmentation(tokens.starts, tokens.ends, rolled(ends_sentence, 1), expansions)

    def _marks(
        self, seen: SeenAtoms, first_atoms: Int[np.ndarray, " passages"], device: Device
    ) -> Int[np.ndarray, " atoms"]:
        """Run the network over each passage, in overlapping windows, and return each atom's mark."""
        habits = np.zeros(len(seen.places), np.uint8)
        first, keys = seen.pairs(self._joins_spaces)
        if len(self._pairs):
            at, is_known = find(self._pairs, keys)
            habits[first] = np.where(is_known, self._habits[at], 0)
        features, places = self._features(seen, habits)
        windows = overlapping(gaps_to(first_atoms, len(places)), _WINDOW, _MARGIN)
        atoms = ranges(first_atoms[windows.owner] + windows.start, windows.size)
        slots = Slots(features, places[atoms], windows.size)
        (found,) = device.run((self.marking(device.tuning),), slots, windows.size)
        own = offsets(windows.size) + windows.own_from - windows.start
        return found["marks"][0][ranges(own, windows.own_to - windows.own_from)]

    def _expansions(self, tokens: Spans, expands: Bool[np.ndarray, " tokens"]) -> Expansions | None:
        """Return the words of the tokens that the network marked as multiword, if there are any."""
        which = expands.nonzero()[0]
        if self._expand is None or not len(which):
            return None
        distinct = Labels.of(tokens.take(which).packed().strings())
        expand = self._expand

        def read(missing: list[int]) -> list[_Reading]:
            written = [distinct.names[index] for index in missing]
            plain = plainly(Spans.of(written))
            return list(map(_reading, written, plain.strings(), expand(plain, {}).strings()))

        readings = self._readings(distinct.names, read)
        return Expansions(which, distinct.numbers, *zip(*readings, strict=True))


def _as_seen(text: CleanText, atoms: Atoms) -> Atoms:
    """Return the atoms as the network reads them, with a name in place of inline code."""
    if not text.code:
        return atoms
    is_code = np.isin(atoms.spans.starts, text.code.starts)
    kinds = np.where(is_code, Kind.LETTER, atoms.kinds)
    return Atoms(with_code_as_names(atoms.spans, is_code), kinds, atoms.space_after)


def _merits(
    text: CleanText, atoms: Atoms, marks: Int[np.ndarray, " atoms"]
) -> Int[np.ndarray, " atoms"]:
    """Return how good a place the end of each atom is to cut an over-long sentence.

    A space, a punctuation mark and a line's end count first. The upper bits of the network's mark,
    which say how likely it finds a sentence's end there, break ties.
    """
    is_sign = (atoms.kinds == Kind.STOP) | (atoms.kinds == Kind.PUNCTUATION)
    ends_line = np.isin(atoms.spans.ends + 1, text.pieces.starts[text.gaps >= Gap.LINE])
    return marks + (np.sum([atoms.space_after, is_sign, ends_line], axis=0) << 24)


def _end_long_sentences(
    ends_sentence: Bool[np.ndarray, " tokens"],
    sizes: Int[np.ndarray, " tokens"],
    merits: Callable[[], Int[np.ndarray, " tokens"]],
) -> None:
    """Add ends to `ends_sentence`, at the places of most merit, until no sentence is past the limit."""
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
    """Return tokens as their expansions are learnt: in lower case, with one shape of apostrophe."""
    return lowered(Spans(plain_inside_words(spans.codes), spans.starts, spans.ends))


def _reading(token: str, plain: str, expansion: str) -> _Reading:
    """Return a token's words, spelt and capitalised as it is, and whether it is their concatenation."""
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
