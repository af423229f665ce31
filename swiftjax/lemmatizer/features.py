"""The features by which edits and casings are ranked, hashed to indices into a table of weights.

Saved weights depend on every detail here, so a change is a change of file format.
"""

import numpy as np
from jaxtyping import Bool, Int, UInt32, UInt64

from swiftjax.lemmatizer.edits import CASINGS, EditChoices, Edits
from swiftjax.lemmatizer.keys import MIX, SALTS, TaggedForms
from swiftjax.support.spans import Spans

EDIT_BITS, CASING_BITS = 17, 15
"""A table has 2**bits weights."""

_ONE_TO_THREE = np.arange(1, 4)[:, None]
_CASING_KEYS = SALTS[24:28]


def lemma_facts(
    lemmas: UInt64[np.ndarray, "*casings words"], upos: UInt64[np.ndarray, " words"], cased: bool
) -> UInt32[np.ndarray, "2 *casings words"]:
    """Return 32-bit keys for "this is a lemma" and for "this is a lemma with this UPOS".

    A lemmatizer saves the true ones, and prefers an edit whose result is a lemma that it knows.
    """
    lemmas = lemmas + (SALTS[1] if cased else SALTS[0])
    return (np.array([lemmas, lemmas + upos + MIX]) * MIX >> 32).astype(np.uint32)


def _hashed(keys: UInt64[np.ndarray, "features n"], bits: int) -> Int[np.ndarray, "features n"]:
    """Hash each row of keys, with a salt of its own, to indices of `bits` bits. `keys` is overwritten."""
    keys += SALTS[: len(keys)]
    keys *= MIX
    keys >>= 64 - bits
    return keys.view(np.intp)


def edit_features(
    edits: Edits, words: TaggedForms, found: EditChoices, known: Bool[np.ndarray, "2 candidates"]
) -> Int[np.ndarray, "features candidates"]:
    """Return the features of each candidate edit. `known` says which of its `lemma_facts` are true."""
    rule, added = edits.rule_keys.take(found.rules, axis=1)
    upos, tags = words.tags.take(found.words, axis=1)
    starts, ends = found.starts, found.ends
    last = words.forms.ends[found.words]
    # The last one, two and three letters of the stem, the two after it, and its first.
    left, right = np.empty((2, 5, len(ends)), np.intp)
    left[:3], right[:3] = np.maximum(ends - _ONE_TO_THREE, starts), ends
    left[3], right[3] = ends, np.minimum(ends + 2, last)
    left[4], right[4] = starts, starts + 1
    end1, end2, end3, after, initial = Spans(words.lower, left, right).keys()
    is_lemma = known[0] * SALTS[16] + known[1] * SALTS[17]
    length = np.minimum(ends - starts, 8).view(np.uint64) * SALTS[18]
    added_to_upos = added + upos
    features = [
        rule,
        rule + upos,
        rule + tags,
        rule + initial,
        rule + is_lemma,
        is_lemma + length,
        added + tags,
        added + tags + end2,
        added_to_upos + end1,
        added_to_upos + end2,
        added_to_upos + end3,
        added_to_upos + after,
        added + end1 * MIX + after,
        tags + (last - ends).view(np.uint64),
    ]
    return _hashed(np.array(features), EDIT_BITS)


def casing_features(
    words: TaggedForms,
    results: UInt64[np.ndarray, "casings words"],
    known: Bool[np.ndarray, "2 casings words"],
) -> Int[np.ndarray, "features casings words"]:
    """Return the features of each casing of each word's result. `results` holds their keys."""
    upos, tags = words.tags
    # Which casings agree with this one, and with the form's own, tells the shape of both.
    agreeing = ((results[:, None] == results) * _CASING_KEYS).sum(1)
    shape = agreeing * MIX + agreeing[0]
    is_lemma = known[0] * SALTS[16] + known[1] * SALTS[17]
    length = np.minimum(words.forms.ends - words.forms.starts, 8).view(np.uint64)
    shape_with_upos = shape + upos
    features = [
        CASINGS.view(np.uint64).repeat(len(upos), axis=1),
        shape,
        shape + tags,
        shape + is_lemma,
        shape_with_upos,
        shape_with_upos + length,
        is_lemma + upos,
    ]
    places = _hashed(np.array(features).reshape(len(features), -1), CASING_BITS)
    return places.reshape(-1, *results.shape)
