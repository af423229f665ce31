"""The splitter's training data: gold text as one stream of atoms, with features and targets.

An atom's marks are the bits ENDS_TOKEN, ENDS_SENTENCE and EXPANDS. `features.py` defines settings
and habits.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from swiftjax.batch import Chunk
from swiftjax.features.lookup import count_values
from swiftjax.formats.cleaning import Gap, clean
from swiftjax.splitter.atoms import Atoms, Kind, find_atoms
from swiftjax.splitter.expansion import plainly
from swiftjax.splitter.features import SPELLING, AtomFeatures, SeenAtoms, habits_of
from swiftjax.splitter.gold_text import GoldParagraph, written
from swiftjax.splitter.line_ends import line_ends
from swiftjax.splitter.marks import ENDS_SENTENCE, ENDS_TOKEN, EXPANDS, MARKS
from swiftjax.support.spans import Spans, offsets

_FOLDS = 10
"""The number of folds over which habits are cross-validated."""
_LEAST_COUNT = 2
"""How often a spelling feature's value must occur, per copy of the text, to get an embedding."""
_MOST_HIDDEN = 0.05
"""The share of tokens that may end inside an atom before every letter becomes one."""
_LEAST_SPACED = 0.001
"""The share of tokens that must hold a space before a splitter makes any such."""


class Marked(NamedTuple):
    """The atoms of gold text, with each one's gold marks, paragraph number and line end."""

    atoms: Atoms
    marks: Int[np.ndarray, " atoms"]
    paragraph: Int[np.ndarray, " atoms"]
    line_ends: UInt8[np.ndarray, " atoms"]
    expansions: list[tuple[str, str]]
    """Each multiword token's form, and its words joined by tabs."""
    cuts_letters: bool
    hidden: float
    """The share of tokens that end inside an atom."""


def marked(paragraphs: Sequence[GoldParagraph], cuts_letters: bool) -> Marked:
    """Write gold paragraphs out as text, cut that into atoms, and find each atom's gold marks."""
    sentences = [sentence for paragraph in paragraphs for sentence in paragraph]
    tokens = [token for sentence in sentences for token in sentence]
    texts = ["".join(map(written, paragraph)) for paragraph in paragraphs]
    text = clean([Chunk("text", paragraph) for paragraph in texts])
    atoms = find_atoms(text, cuts_letters)
    starts, ends = atoms.spans.starts, atoms.spans.ends

    counts = [sum(map(len, paragraph)) for paragraph in paragraphs]
    paragraph_of = np.repeat(np.arange(len(paragraphs)), counts)
    # Cleaning puts one more character between two paragraphs.
    places = offsets(np.array([token.width for token in tokens])) + paragraph_of
    # The gold tokens in which each atom starts and ends.
    first = np.searchsorted(places, text.firsts[starts], "right") - 1
    last = np.searchsorted(places, text.lasts[ends - 1], "right") - 1
    sentence_of = np.repeat(np.arange(len(sentences)), [*map(len, sentences)])
    following = np.append(first, -1)[1:]
    ends_token = last != following
    ends_sentence = np.append(sentence_of, -1)[following] != sentence_of[last]
    marks = ENDS_TOKEN * ends_token + ENDS_SENTENCE * ends_sentence

    opening, closing = np.flatnonzero(np.roll(ends_token, 1)), np.flatnonzero(ends_token)
    words_before = np.cumsum([0, *(len(token.words) or 1 for token in tokens)])
    expands = words_before[last[closing] + 1] - words_before[first[opening]] > 1
    opening, closing = opening[expands], closing[expands]
    marks[closing] += EXPANDS
    forms = Spans(text.pieces.codes, starts[opening], ends[closing])
    words = [
        "\t".join(word for token in tokens[a : b + 1] for word in token.words or [token.form])
        for a, b in zip(first[opening], last[closing], strict=True)
    ]
    pairs = zip(plainly(forms).strings(), plainly(Spans.of(words)).strings(), strict=True)
    hidden = (last - first).sum() / len(tokens)
    # Some treebanks give a word of a multiword token no form.
    usable = [(form, words) for form, words in pairs if "_" not in words.split("\t")]
    breaks = line_ends(text, atoms, text.gaps > Gap.LINE)
    return Marked(atoms, marks, paragraph_of[first], breaks, usable, cuts_letters, hidden)


def needs_letter_atoms(paragraphs: Sequence[GoldParagraph]) -> bool:
    """Tell whether so many tokens end inside a run of letters that each letter must be an atom."""
    return bool(marked(paragraphs, cuts_letters=False).hidden > _MOST_HIDDEN)


class AtomStream(NamedTuple):
    """Training examples for all atoms end to end. `begins` marks each paragraph's first."""

    features: Int[np.ndarray, "atoms features"]
    begins: Bool[np.ndarray, " atoms"]
    targets: Float[np.ndarray, "atoms marks"]


def _targets(text: Marked, seen: SeenAtoms, smoothing: float) -> Float[np.ndarray, "atoms marks"]:
    """Return each atom's target probability for each mark, with label smoothing on sentence ends.

    A sign's target for ending a sentence is pulled towards the mean for that sign in the same
    setting. Treebanks are inconsistent about a `!` or a `...`, and a small one is learnt by heart.
    With smoothing, the network goes against the majority only where it is sure.
    """
    targets = (text.marks[:, None] & np.array(MARKS) > 0).astype(np.float32)
    signs = np.flatnonzero(text.atoms.kinds >= Kind.STOP)
    settings = 2 * seen.settings() + (seen.line_ends > 0)
    _, group = np.unique(
        seen.places[signs] * (settings.max() + 1) + settings[signs], return_inverse=True
    )
    ends = targets[:, MARKS.index(ENDS_SENTENCE)]
    usual = np.bincount(group, ends[signs]) / np.bincount(group)
    ends[signs] += smoothing * (usual[group] - ends[signs])
    return targets


def _joins_stops(text: Marked) -> bool:
    """Tell whether the treebank makes one token of an abbreviation and its full stop."""
    atoms = text.atoms
    is_stop = atoms.spans.codes[atoms.spans.starts] == ord(".")
    stops = np.flatnonzero(is_stop & atoms.space_after & (text.marks & ENDS_SENTENCE == 0))
    words = stops[(atoms.kinds[stops - 1] == Kind.LETTER) & ~atoms.space_after[stops - 1]] - 1
    return bool(2 * np.count_nonzero(text.marks[words] & ENDS_TOKEN) < len(words))


def atom_stream(
    text: Marked, origins: Int[np.ndarray, " paragraphs"], copies: int, smoothing: float
) -> tuple[AtomStream, AtomFeatures, dict[str, np.ndarray]]:
    """Return the training examples, their featurizer, and the arrays that a model saves for it.

    The text is `copies` versions of the treebank, of which the first is unchanged. `origins` has
    the treebank's paragraph that each paragraph came from.
    """
    begins = np.diff(text.paragraph, prepend=-1) > 0
    atoms = text.atoms
    seen = SeenAtoms(atoms, np.flatnonzero(begins) - 1, text.line_ends)
    distinct, places = atoms.spans.distinct()
    spellings = Counter(dict(zip(distinct.strings(), np.bincount(places).tolist(), strict=True)))
    values = {
        name: sorted(
            value
            for value, count in count_values(name, spellings).items()
            if count > (_LEAST_COUNT - 0.5) * copies
        )
        for name in SPELLING
    }
    is_joined = text.marks & ENDS_TOKEN == 0
    joins_spaces = bool((is_joined & atoms.space_after).sum() > _LEAST_SPACED * (~is_joined).sum())

    first, keys = seen.pairs(joins_spaces)
    pairs, pair = np.unique(keys, return_inverse=True)
    paragraph_count = origins.max() + 1
    fold = origins[text.paragraph[first]] * _FOLDS // paragraph_count
    is_given = text.paragraph[first] < paragraph_count
    # How often each pair of atoms is joined, and how often split, in each fold of the first copy.
    tally = np.zeros((len(pairs), _FOLDS, 2), np.int32)
    np.add.at(tally, (pair[is_given], fold[is_given], 1 - is_joined[first[is_given]]), 1)
    totals = tally.sum(axis=1)
    # Counting only the other folds makes habits as fallible in training as they will be in use.
    habits = np.zeros(len(begins), np.uint8)
    habits[first] = habits_of(*(totals[pair] - tally[pair, fold]).T)

    featurize = AtomFeatures(values)
    features, places = featurize(seen, habits)
    known = totals.any(axis=1)
    about = {"features": values, "joins_spaces": joins_spaces, "cuts_letters": text.cuts_letters}
    about |= {"sees_lines": True, "plain_quotes": True, "joins_stops": _joins_stops(text)}
    saved = {"pairs": pairs[known], "habits": habits_of(*totals[known].T)}
    saved["description"] = np.frombuffer(json.dumps(about, ensure_ascii=False).encode(), np.uint8)
    return AtomStream(features[places], begins, _targets(text, seen, smoothing)), featurize, saved
