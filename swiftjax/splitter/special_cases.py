"""A user's own tokens, which the splitter keeps whole or cuts as they say."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.cleaning import as_cleaned
from swiftjax.formats.lexicon import cells_by_line
from swiftjax.formats.streams import name_of
from swiftjax.lemmatizer.keys import pack, unpack_strings
from swiftjax.splitter.atoms import Atoms, Kind
from swiftjax.storage.models import Model, SavedComponents
from swiftjax.support.spans import Spans, rolled
from swiftjax.support.typography import typewritten

COMPONENT = "special_cases"
_LONGEST = 100
"""In characters."""


def users_special_cases(path: Path, model: Model) -> SavedComponents:
    """Return the arrays of a file of special cases, which come before any that the model has."""
    cases = []
    for line, cells in cells_by_line(path, splits_at_spaces=False):
        words = [as_cleaned(cell) for cell in cells]
        if not all(words) or (len(words) > 1 and " " in "".join(words)):
            cause = "expected a token, or its words with one tab between each two"
            raise InputError(name_of(path), line, cause)
        if len("".join(words)) > _LONGEST:
            raise InputError(name_of(path), line, f"a token may have {_LONGEST} characters")
        cases.append("\t".join(words))
    if not cases:
        raise SwiftjaxError(f"{name_of(path)}: it has no special cases")
    if COMPONENT in model.components:
        cases += unpack_strings(model.components[COMPONENT]["cases"])
    return {COMPONENT: {"cases": pack(list(dict.fromkeys(cases)))}}


class CaseMatch(NamedTuple):
    """A run of atoms that spells a special case."""

    first: int
    last: int
    word_sizes: list[int]
    """The characters in each of its words."""


class SpecialCases:
    """Finds the special cases in a text. One in lower case also stands for itself in other cases."""

    def __init__(self, saved: Mapping[str, np.ndarray]) -> None:
        cases = unpack_strings(saved["cases"])
        recased = [
            change(case)
            for case in cases
            for change in (str.capitalize, str.upper)
            if case.islower()
        ]
        cases += recased
        tokens = typewritten(Spans.of([case.replace("\t", "") for case in cases]))
        self._word_sizes: dict[int, list[int]] = {}
        for key, case in zip(tokens.keys().tolist(), cases, strict=True):
            self._word_sizes.setdefault(key, [*map(len, case.split("\t"))])
        self._keys = np.array(list(self._word_sizes), np.uint64)
        self._initials = np.unique(tokens.codes[tokens.starts])
        self._lengths = np.unique(tokens.ends - tokens.starts)

    def find(self, atoms: Atoms, first_atoms: Int[np.ndarray, " passages"]) -> list[CaseMatch]:
        """Return the matches from left to right, and of two at one place the longer."""
        spans = typewritten(atoms.spans)
        is_word = (atoms.kinds == Kind.LETTER) | (atoms.kinds == Kind.DIGIT)
        is_glued = is_word & rolled(is_word, -1) & ~atoms.space_after  # As in `B12`.
        firsts = np.flatnonzero(
            np.isin(spans.codes[spans.starts], self._initials) & ~rolled(is_glued, 1)
        )
        last_at = np.full(len(spans.codes) + _LONGEST * 3, -1)
        last_at[spans.ends[~is_glued]] = np.flatnonzero(~is_glued)
        lasts = last_at[spans.starts[firsts, None] + self._lengths[::-1]]
        rows, columns = (lasts >= 0).nonzero()
        firsts, lasts = firsts[rows], lasts[rows, columns]
        keys = Spans(spans.codes, spans.starts[firsts], spans.ends[lasts]).keys()
        passage_of = np.searchsorted(first_atoms, [firsts, lasts], "right")
        is_case = np.isin(keys, self._keys) & (passage_of[0] == passage_of[1])
        matches: list[CaseMatch] = []
        for first, last, key in zip(
            *(a[is_case].tolist() for a in (firsts, lasts, keys)), strict=True
        ):
            if not matches or first > matches[-1].last:
                matches.append(CaseMatch(first, last, self._word_sizes[key]))
        return matches
