"""All the scores of a parse against gold trees, as `evaluate --json` and `Parser.evaluate` give them."""

from collections.abc import Iterable, Iterator
from typing import Any

from swiftjax.errors import SwiftjaxError
from swiftjax.metrics.characters import have_same_words
from swiftjax.metrics.f1 import F1Counts
from swiftjax.metrics.non_projective import non_projective_scores
from swiftjax.metrics.stretches import stretches
from swiftjax.trees.sentence import Sentence

NO_TAGS = "it has no tags, so --no-punct cannot tell which words are punctuation"


def score_trees(
    gold: Iterator[Sentence],
    predicted: Iterator[Sentence],
    names: tuple[str, str],
    *,
    no_punct: bool = False,
    non_projective: bool | None = False,
    by_relation: bool = False,
) -> dict[str, Any]:
    """Return each score by its key. `names` are those of the two sides, for messages.

    With `non_projective=None`, those scores are added if both sides have the same words.
    """
    counts = F1Counts(not no_punct, names)
    same_words = True
    gold_has_tags = False

    def count_and_pair() -> Iterator[tuple[Sentence, Sentence]]:
        """Add all sentences to `counts`, and yield the pairs that the non-projective scores need.

        Either side may come from a pipe, so everything is counted in one pass.
        """
        nonlocal same_words, gold_has_tags
        for expected, found in stretches(gold, predicted):
            counts.add(expected, found)
            gold_has_tags = gold_has_tags or has_tags(expected)
            same_words = same_words and have_same_words(expected, found)
            if non_projective and not same_words:
                raise SwiftjaxError(
                    "--non-projective needs the same words and sentences in both files"
                )
            if non_projective is not False and same_words:
                yield from zip(expected, found, strict=True)

    of_crossing_arcs = non_projective_scores(count_and_pair(), not no_punct)
    scores = counts.scores()
    if no_punct and not gold_has_tags:
        raise SwiftjaxError(f"{names[0]}: {NO_TAGS}")
    if non_projective is not False and same_words:
        scores["non_projective"] = of_crossing_arcs
    if by_relation:
        scores["relations"] = counts.relations.scores()
        scores["confusions"] = counts.relations.confusions()
    return scores


def has_tags(trees: Iterable[Sentence]) -> bool:
    """Tell whether any word has a UPOS or an XPOS tag, by which punctuation could be known."""
    return any(tag != "_" for tree in trees for tag in (*tree.upos, *tree.xpos))
