"""Parse gold trees with a model under training, and score it on them."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import jax

from swiftjax.features.vocabulary import learnt_columns
from swiftjax.formats.cleaning import clean_strings
from swiftjax.formats.objects import as_input
from swiftjax.metrics.attachment import Scores, score_known
from swiftjax.metrics.evaluation import score_trees
from swiftjax.parser import Parser
from swiftjax.storage.models import Model
from swiftjax.trees.partial import Coverage
from swiftjax.trees.sentence import UNKNOWN_TAG, MultiwordToken, Sentence
from swiftjax.trees.tree import Tree


def local_parser(model: Model, precision: str = "float32") -> Parser:
    """Return a parser on this process's first device."""
    return Parser(model, precision=precision, devices=jax.local_devices()[:1])


def parse_gold_words(
    model: Model, trees: Sequence[Sentence], precision: str = "float32", **options: Any
) -> list[Tree]:
    """Parse the words of gold trees. The model also sees any columns that it takes as features."""
    sentences = (as_input(tree, model.config.given_columns) for tree in trees)
    return local_parser(model, precision).parse(sentences, **options)


def dev_scores(model: Model, dev: Sequence[Sentence], precision: str = "float32") -> Scores:
    """Return UAS, LAS and UPOS accuracy, each over the words whose gold value is known."""
    parses = parse_gold_words(model, dev, precision, tags="upos")
    return score_known(zip(dev, parses, strict=True))


def raw_text_scores(
    parser: Parser, gold: Sequence[Sentence], texts: Sequence[str]
) -> dict[str, Any]:
    """Return the scores of `evaluate` for a parse of the raw `texts`, which spell the gold sentences."""
    parses = zip(texts, parser.pipe_text(texts), strict=True)
    predicted = (_as_sentence(text, tree) for text, trees in parses for tree in trees)
    return score_trees(iter(gold), predicted, ("the gold trees", "the parse of their text"))


def _as_sentence(text: str, tree: Any) -> Sentence:
    """Return a parse of raw text as a Sentence. Words that share a span are a multiword token."""
    numbers = range(1, len(tree.words) + 1)
    tokens = []
    for (start, end), group in groupby(numbers, lambda number: tree.spans[number - 1]):
        first, *others = group
        if others:
            tokens.append(MultiwordToken(first, others[-1], text[start:end]))
    blank = ["_"] * len(tree)
    columns = tree.words, tree.upos, tree.xpos or blank, tree.heads, tree.deprels
    return Sentence("", numbers, *columns, tree.feats or blank, tokens, tree.lemmas or blank)


def column_accuracies(model: Model, dev: Sequence[Sentence]) -> dict[str, float | None]:
    """Return the accuracy, in percent, of each tag column that the model learnt, and of its lemmas.

    Only words whose gold value is known count. A column with no such word has None.
    """
    columns = [name for name in learnt_columns(model.vocabulary) if name != "deprels"]
    if "lemmas" in model.components:
        columns.append("lemma")
    coverage = Coverage(dev)
    gold = [coverage.with_unknowns(tree) for tree in dev]
    parses = parse_gold_words(model, dev)
    return {
        name: _accuracy(name, gold, parses)
        for name in columns
        if name not in model.config.given_columns
    }


def _accuracy(column: str, gold: Sequence[Sentence], parses: Sequence[Tree]) -> float | None:
    field = "lemmas" if column == "lemma" else column
    wanted = [value for tree in gold for value in getattr(tree, field)]
    found = [value for tree in parses for value in getattr(tree, field)]
    if set(wanted) <= {"_"}:
        return None
    unknown = UNKNOWN_TAG
    if column == "lemma":
        wanted, found, unknown = clean_strings(wanted), clean_strings(found), "_"
    is_right = [one == other for one, other in zip(wanted, found, strict=True) if one != unknown]
    return 100 * sum(is_right) / len(is_right)
