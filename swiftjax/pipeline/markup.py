"""Keep words of markup, such as `<br />` in plain text, from the model, and then add them to its trees."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import Batch, Labels, as_spans
from swiftjax.engine.predictor import ModelInput, Parses
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.support.spans import offsets

_TAGS = {"upos": "PUNCT", "xpos": "_", "feats": "_"}


class HiddenMarkup:
    """The markup of a batch. Each piece becomes punctuation on the word beside it."""

    def __init__(self, batch: Batch, is_markup: Bool[np.ndarray, " words"]) -> None:
        self._batch = batch
        sentences = batch.word_sentences()
        counts = np.bincount(sentences[~is_markup], minlength=len(batch.lengths))
        # A sentence of nothing else needs a root, so it is parsed as it is.
        self._is_hidden = is_markup & (counts[sentences] > 0)
        self._lengths = np.where(counts > 0, counts, batch.lengths)
        self._shown = np.flatnonzero(~self._is_hidden)
        self._hidden = np.flatnonzero(self._is_hidden)
        # For each word: the place among those shown of itself, or else of the word before it.
        first = offsets(self._lengths)[sentences]
        self._nearest = np.maximum((~self._is_hidden).cumsum() - 1, first)
        self._first = first

    def without(self, sentences: ModelInput) -> ModelInput:
        """Return the sentences as the model is to read them."""
        return ModelInput(self._lengths, sentences.forms.take(self._shown))

    def in_trees(self, parses: Parses, vocabulary: Vocabulary) -> Parses:
        """Return the trees with an arc to each piece of markup."""
        numbers = self._batch.word_numbers()[self._shown]
        heads = parses.heads[:, self._nearest]
        heads = np.where(heads > 0, numbers[self._first + heads.clip(1) - 1], heads)
        heads[:, self._hidden] = numbers[self._nearest[self._hidden]]
        label = "punct" if "punct" in vocabulary.word_labels else vocabulary.word_labels[0]
        labels = self.filled(parses.labels, vocabulary.labels.index(label))
        return parses._replace(heads=heads, labels=labels)

    def in_columns(self, predicted: Mapping[str, Labels]) -> dict[str, Labels]:
        """Return the tags and lemmas of all the words. Markup is its own lemma."""
        forms = as_spans(self._batch.words.form).take(self._hidden).packed().strings()
        columns = {}
        for name, column in predicted.items():
            column = column.take(self._nearest)
            if column.names != ["_"]:  # Or it would pass for a column that was learnt.
                values = [_TAGS[name]] * len(forms) if name in _TAGS else forms
                column = column.replaced(self._hidden, values)
            columns[name] = column
        return columns

    def filled(self, values: Int[np.ndarray, "trees shown"], of_markup: int) -> np.ndarray:
        """Return an array over the shown words as one over all, with one value for the markup."""
        return np.where(self._is_hidden, of_markup, values[:, self._nearest]).astype(values.dtype)
