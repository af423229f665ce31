"""What a model found for a batch of words."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from swiftjax.support.spans import Spans

GIVEN_LABEL = -1
"""The label of a word that keeps the one it has in the input."""


@dataclass(frozen=True)
class Predictions:
    """One entry per word, for sentences laid end to end. Tags and labels are vocabulary indices."""

    tags: dict[str, Int[np.ndarray, " words"]]
    heads: Int[np.ndarray, " words"]
    labels: Int[np.ndarray, " words"]
    confidence: Float[np.ndarray, " words"] | None = None
    scores: Float[np.ndarray, " sentences"] | None = None
    """In a k-best list, each tree's score, or -inf where a sentence has no tree of this rank."""
    lemmas: Spans | None = None

    def part(self, words: slice, sentences: slice) -> "Predictions":
        return Predictions(
            {column: tags[words] for column, tags in self.tags.items()},
            self.heads[words],
            self.labels[words],
            None if self.confidence is None else self.confidence[words],
            None if self.scores is None else self.scores[sentences],
            None if self.lemmas is None else self.lemmas.take(words).packed(),
        )
