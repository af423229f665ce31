"""Split raw text into sentences and words with a learnt splitter.

The text is cut into atoms, the smallest pieces that a token can be made of. A network on the device
marks the atoms that end a token or a sentence, and the host turns those marks into a batch.
"""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import Batch
from swiftjax.engine.device import Device
from swiftjax.engine.tuning import SHORTEST, Tuning
from swiftjax.features.lookup import Slots
from swiftjax.features.packing import overlapping
from swiftjax.formats.cleaning import CleanText, Gap, clean, clean_words, joined, with_code_as_names
from swiftjax.formats.segmentation import RawText, Segmentation, segmented
from swiftjax.lemmatizer.keys import find
from swiftjax.splitter.atoms import Atoms, Kind, find_atoms
from swiftjax.splitter.caution import (
    NEEDS_SIGNS,
    follows_sign,
    inside_contractions,
    inside_numbers,
    outside_speech,
)
from swiftjax.splitter.expansion import Expander
from swiftjax.splitter.features import AtomFeatures, SeenAtoms
from swiftjax.splitter.hyphens import with_broken_words_joined
from swiftjax.splitter.line_ends import line_ends
from swiftjax.splitter.lists import find_items
from swiftjax.splitter.long_sentences import end_long_sentences, merits_of
from swiftjax.splitter.marks import ENDS_SENTENCE, ENDS_TOKEN, EXPANDS, SplitterSizes
from swiftjax.splitter.paragraph_ends import paragraph_starts
from swiftjax.splitter.remnants import as_written, find_remnants
from swiftjax.splitter.special_cases import COMPONENT, CaseMatch, SpecialCases
from swiftjax.splitter.word_lists import WordLists
from swiftjax.storage.models import BUNDLED, Model, SavedComponents, load_model
from swiftjax.support.characters import one_of
from swiftjax.support.spans import Spans, gaps_to, offsets, ranges, rolled

NETWORK = "network."
"""How the names of the network's weights begin, among the splitter's saved arrays."""
_WINDOW, _MARGIN = SHORTEST, 12
"""The atoms that the network reads at a time, and those at each end that are only context."""
_FIRST_LIGATURE = ord("ﬀ")
_is_trade_mark = one_of("©®™")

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


class _Ends(NamedTuple):
    """For each atom, whether it ends a token, a sentence, and a token of several words."""

    token: Bool[np.ndarray, " atoms"]
    sentence: Bool[np.ndarray, " atoms"]
    expands: Bool[np.ndarray, " atoms"]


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
        self._joins_stops = description["joins_stops"]
        self._is_cautious = NEEDS_SIGNS in saved
        self._needs_signs = self._is_cautious and bool(saved[NEEDS_SIGNS][0])
        self.lists = WordLists(saved)
        self._expander = Expander(expansions)
        special_cases = model.components.get(COMPONENT)
        self._special_cases = SpecialCases(special_cases) if special_cases else None

    @property
    def feature_count(self) -> int:
        return len(self._features.first_rows)

    def marking(self, tuning: Tuning) -> Marking:
        """Return the work of running this splitter's network."""
        return Marking(self._sizes, tuning.unroll)

    def split(self, raw: RawText, device: Device) -> Batch:
        """Return the sentences and the words of raw text."""
        chunks, by_line = raw.chunks, raw.has_sentence_per_line
        if raw.is_masked:
            text = clean(chunks, masking="document")
            return segmented(raw, text, self._segmentation(text, by_line, device))
        source = joined(chunks)
        if not by_line:
            source = with_broken_words_joined(source, self.lists)
        text = clean(chunks, source)
        if (remnants := find_remnants(source, by_line)) is None:
            return segmented(raw, text, self._segmentation(text, by_line, device))
        shown = clean(chunks, remnants.masked, masking="remnants")
        found = self._segmentation(shown, by_line, device)
        found = as_written(found, shown, text, remnants, Gap.LINE if by_line else Gap.CUT)
        if not by_line:  # The markup may have taken a sentence past the limit.
            ends = rolled(found.opens_sentence, -1)
            end_long_sentences(ends, found.word_counts(), lambda: np.zeros(len(ends), np.intp))
            found = found._replace(opens_sentence=rolled(ends, 1))
        return segmented(raw, text, found)

    def _segmentation(self, text: CleanText, by_line: bool, device: Device) -> Segmentation:
        """Return the network's boundaries, corrected by the layout and by the user's special cases."""
        atoms = find_atoms(text, self._cuts_letters, self._plain_quotes)
        spans = atoms.spans
        if not len(spans):
            return Segmentation(spans.starts, spans.ends, atoms.space_after)

        # The network reads each paragraph, list item or given line apart from the others.
        opens_passage = text.gaps >= (Gap.LINE if by_line else Gap.CUT)
        list_markers = np.empty(0, np.intp) if by_line else find_items(text)
        opens_passage[list_markers] = True
        if not by_line:
            opens_passage[paragraph_starts(text)] = True
        first_atoms = spans.starts.searchsorted(text.pieces.starts[opens_passage])
        last_atoms = first_atoms - 1  # The first of these, -1, is the last of all.
        seen = SeenAtoms(_as_seen(text, atoms), last_atoms, line_ends(text, atoms, opens_passage))
        marks = self._marks(seen, first_atoms, device)
        if self._is_cautious:
            stops = self.lists.true_stops(atoms, seen.has_next)
            marks[stops - 1] |= ENDS_TOKEN
            marks[stops] |= ENDS_SENTENCE

        ends = self._ends(text, atoms, seen, marks & ~ENDS_SENTENCE if by_line else marks)
        if len(list_markers):  # The full stop after an item's number ends nothing.
            ends.sentence[spans.ends.searchsorted(text.pieces.ends[list_markers])] = False
        ends.sentence[last_atoms] = True
        ends.token[ends.sentence] = True
        given, cuts = [], {}
        if self._special_cases:
            matches = self._special_cases.find(atoms, first_atoms)
            _follow_special_cases(matches, atoms, ends, last_atoms)
            numbers = ends.token.cumsum() - 1
            given = [int(numbers[match.last]) for match in matches]
            cuts = {
                token: sizes
                for token, (_, _, sizes) in zip(given, matches, strict=True)
                if sizes[1:]
            }

        tokens = Spans(
            text.pieces.codes, spans.starts[rolled(ends.token, 1)], spans.ends[ends.token]
        )
        expands = ends.expands[ends.token] | self.lists.multiword_tokens(tokens)
        expands[given] = False
        expansions = self._expander(tokens, expands, cuts)
        ends_sentence = ends.sentence[ends.token]
        found = Segmentation(tokens.starts, tokens.ends, ends_sentence, expansions)
        if not by_line:
            end_long_sentences(
                ends_sentence,
                found.word_counts(),
                lambda: merits_of(text, atoms, marks)[ends.token],
            )
        return found._replace(opens_sentence=rolled(ends_sentence, 1))

    def _ends(
        self, text: CleanText, atoms: Atoms, seen: SeenAtoms, marks: Int[np.ndarray, " atoms"]
    ) -> _Ends:
        """Return what the network's marks say, corrected where a rule is surer."""
        ends_sentence, ends_token = marks & ENDS_SENTENCE > 0, marks & ENDS_TOKEN > 0
        if self._is_cautious:
            ends_line = seen.line_ends > 0
            if self._needs_signs:
                ends_sentence &= follows_sign(atoms) | ends_line
            ends_sentence = outside_speech(atoms, ends_sentence, seen.has_next, ends_line)
            abbreviations = self.lists.abbreviations_among(atoms)
            is_inside = inside_numbers(atoms) | inside_contractions(atoms, abbreviations)
            ends_token &= ~is_inside
            ends_sentence &= ~is_inside
        stops = self.lists.false_stops(atoms, seen.has_next, seen.line_ends > 0)
        if len(stops):
            ends_sentence[stops] = False
            if self._joins_stops:
                ends_token[stops[atoms.kinds[stops - 1] == Kind.LETTER] - 1] = False
        underscores = _underscores_in_words(atoms)
        if len(underscores):
            inside = np.append(underscores - 1, underscores)
            ends_token[inside] = ends_sentence[inside] = False

        stands_alone = (atoms.kinds == Kind.EMOJI) | (atoms.kinds == Kind.FLAG)
        stands_alone |= _is_trade_mark(atoms.spans.codes[atoms.spans.starts])
        ends_token |= stands_alone | rolled(stands_alone, -1)
        if not self._joins_spaces:
            ends_token |= atoms.space_after
        if len(text.word_breaks):
            ends_token |= np.isin(atoms.spans.ends, text.word_breaks)
        # An abbreviation can look like a contraction, as German `z.` does like `zum`.
        may_expand = (atoms.kinds != Kind.ADDRESS) & (atoms.kinds != Kind.STOP)
        return _Ends(ends_token, ends_sentence, (marks & EXPANDS > 0) & may_expand)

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


def _as_seen(text: CleanText, atoms: Atoms) -> Atoms:
    """Return the atoms as the network reads them: in plain letters, and with a name for inline code."""
    spans, kinds = atoms.spans, atoms.kinds
    if spans.codes.max() >= _FIRST_LIGATURE:
        spans = clean_words(spans)
    if text.code:
        is_code = np.isin(atoms.spans.starts, text.code.starts)
        spans, kinds = with_code_as_names(spans, is_code), np.where(is_code, Kind.LETTER, kinds)
    return Atoms(spans, kinds, atoms.space_after)


def _follow_special_cases(
    matches: Sequence[CaseMatch], atoms: Atoms, ends: _Ends, last_atoms: Int[np.ndarray, " n"]
) -> None:
    """Make each match one token, in place. Its own stop ends no sentence, unless its passage ends."""
    for first, last, _ in matches:
        ends.token[first:last] = ends.sentence[first:last] = False
        ends.token[[first - 1, last]] = True
        if atoms.kinds[last] == Kind.STOP:
            ends.sentence[last] = False
    ends.sentence[last_atoms] = True


def _underscores_in_words(atoms: Atoms) -> Int[np.ndarray, " underscores"]:
    """Return the atoms that are an underscore between letters or digits, as in `user_id`."""
    places = (atoms.spans.codes[atoms.spans.starts[1:-1]] == ord("_")).nonzero()[0] + 1
    if not len(places):
        return places
    is_word = (atoms.kinds == Kind.LETTER) | (atoms.kinds == Kind.DIGIT)
    is_spaced = atoms.space_after[places - 1] | atoms.space_after[places]
    is_alone = atoms.kinds[places] != Kind.ADDRESS
    return places[is_word[places - 1] & is_word[places + 1] & is_alone & ~is_spaced]
