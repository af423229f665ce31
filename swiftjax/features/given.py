"""The columns of a treebank, such as UPOS, that a model reads as features in place of predicting."""

from collections import Counter
from collections.abc import Iterable, Sequence

from swiftjax.formats.cleaning import clean_words
from swiftjax.support.spans import Spans
from swiftjax.trees.sentence import Sentence

_MOST_FORMS, _LEAST_COUNT = 100, 5


class GivenValues:
    """Counts the values of some columns over a treebank, and notes which forms ever lack one."""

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
        """Return, for each column that is ever blank, some common forms for which it never is.

        Input in which those forms are blank too has no such column at all.
        """
        return {
            column: [
                form
                for form, count in filled.most_common()
                if count >= _LEAST_COUNT and form not in self._blank[column]
            ][:_MOST_FORMS]
            for column, filled in self._filled.items()
            if self._blank[column]
        }


def given_by(trees: Sequence[Sentence], columns: Iterable[str]) -> dict[str, Spans]:
    """Return some columns of gold trees, laid end to end and normalised as a model reads them."""
    return {
        name: clean_words(Spans.of([value for tree in trees for value in tree.column(name)]))
        for name in columns
    }
