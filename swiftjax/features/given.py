"""The columns of the input that a model reads as features, and input that lacks them."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from swiftjax.batch import Batch, as_utf8
from swiftjax.formats.cleaning import clean_words
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.support.spans import Spans
from swiftjax.trees.sentence import Sentence

_WITNESSES, _LEAST_COUNT = 100, 5


class GivenValues:
    """Counts the values of the columns, and the forms that have and lack one."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.counts = {column: Counter[str]() for column in columns}
        self._filled = {column: Counter[str]() for column in self.counts}
        self._blank = {column: set[str]() for column in self.counts}

    def add(self, tree: Sentence) -> None:
        for column, counts in self.counts.items():
            counts.update(values := tree.column(column))
            for form, value in zip(tree.forms, values, strict=True):
                (self._blank if value == "_" else self._filled)[column].update([form])

    def always_filled(self) -> dict[str, list[str]]:
        """For each column that is ever blank, list common forms for which it never is."""
        return {
            column: [
                form
                for form, count in filled.most_common()
                if count >= _LEAST_COUNT and form not in self._blank[column]
            ][:_WITNESSES]
            for column, filled in self._filled.items()
            if self._blank[column]
        }


def given_in(batch: Batch, columns: Sequence[str]) -> dict[str, Spans]:
    return {name: clean_words(as_utf8(batch.words[name]).spans()) for name in columns}


def given_by(trees: Sequence[Sentence], columns: Iterable[str]) -> dict[str, Spans]:
    return {
        name: clean_words(Spans.of([value for tree in trees for value in tree.column(name)]))
        for name in columns
    }


def lacks(column: str) -> str:
    return f"this model reads each word's {column.upper()}, and the input has none"


def without_columns(batch: Batch, columns: Sequence[str], vocabulary: Vocabulary) -> dict[int, str]:
    """Return the sentences that lack a column, each with the cause.

    Where `_` is a value, as in FEATS, a whole chunk must be blank, and hold a word that never was.
    """
    found: dict[int, str] = {}
    sentences = np.arange(len(batch.lengths))
    for column in reversed(columns):
        witnesses = vocabulary.always_filled.get(column)
        groups = sentences if witnesses is None else batch.sentences["chunk"]
        of_words, is_blank = groups.repeat(batch.lengths), as_utf8(batch.words[column]).is_blank()
        is_suspect = ~np.isin(of_words, of_words[~is_blank])
        if witnesses is not None and is_suspect.any():
            forms = as_utf8(batch.words["form"]).spans()
            is_suspect &= np.isin(forms.keys(), Spans.of(witnesses).keys())
        is_lacking = np.isin(groups, of_words[is_suspect]) & (batch.lengths > 0)
        found |= dict.fromkeys(sentences[is_lacking].tolist(), lacks(column))
    if batch.format == "words":
        plain = (n for n, tokens in enumerate(batch.sentences["token_list"]) if tokens is None)
        found |= dict.fromkeys(
            (n for n in plain if batch.lengths[n]), f"{lacks(columns[0])}; give it TokenLists"
        )
    return found
