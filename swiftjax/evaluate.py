"""Score a parsed file against a gold one."""

import json
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from swiftjax.cli import UsageError, command
from swiftjax.config import Setting
from swiftjax.errors import SwiftjaxError
from swiftjax.support.process import run_as_program

_FLAGS = {
    "GOLD": Setting(Path, "the gold trees"),
    "PREDICTED": Setting(Path, "a parse of the same text"),
    "no_punct": Setting(bool, "leave out words whose gold tag is punctuation"),
    "json": Setting(bool, "print the scores as JSON"),
    "non_projective": Setting(bool, "add precision and recall on non-projective arcs"),
    "by_relation": Setting(
        bool, "add each relation's precision and recall, and the commonest confusions"
    ),
    "all": Setting(
        bool, "add the non-projective scores, if both files have the same words and sentences"
    ),
}
_LAST_ROWS = {
    "tokens": "Tokens",
    "sentences": "Sentences",
    "words_f1": "WordsF1",
    "lemmas": "Lemmas",
    "feats": "Feats",
    "xpos": "XPOS",
    **{name: name.upper() for name in ("clas", "mlas", "blex", "elas", "eulas")},
}
"""The name of each later row of the text output, by its JSON key."""
NO_TAGS = "it has no tags, so --no-punct cannot tell which words are punctuation"


@command("evaluate", __doc__, _FLAGS)
def main(arguments: Namespace) -> None:
    from swiftjax.formats.streams import STANDARD_STREAM, name_of
    from swiftjax.formats.treebank import read_trees
    from swiftjax.metrics.characters import have_same_words
    from swiftjax.metrics.f1 import F1Counts
    from swiftjax.metrics.non_projective import non_projective_scores
    from swiftjax.metrics.stretches import stretches

    if arguments.gold == arguments.predicted == STANDARD_STREAM:
        raise UsageError("GOLD and PREDICTED cannot both be standard input")
    punctuation = not arguments.no_punct
    counts = F1Counts(punctuation, (name_of(arguments.gold), name_of(arguments.predicted)))
    wants_non_projective = arguments.non_projective or arguments.all
    same_words = True
    gold_has_tags = False

    def count_and_pair() -> Iterator[Any]:
        """Add all sentences to `counts`, and yield the pairs that the non-projective scores need.

        Either file may be a pipe, so everything is counted in one pass.
        """
        nonlocal same_words, gold_has_tags
        for gold, predicted in stretches(*map(read_trees, (arguments.gold, arguments.predicted))):
            counts.add(gold, predicted)
            gold_has_tags = gold_has_tags or has_tags(gold)
            same_words = same_words and have_same_words(gold, predicted)
            if arguments.non_projective and not same_words:
                raise SwiftjaxError(
                    "--non-projective needs the same words and sentences in both files"
                )
            if wants_non_projective and same_words:
                yield from zip(gold, predicted, strict=True)

    non_projective = non_projective_scores(count_and_pair(), punctuation)
    scores = counts.scores()
    if arguments.no_punct and not gold_has_tags:
        raise SwiftjaxError(f"{name_of(arguments.gold)}: {NO_TAGS}")
    if wants_non_projective and same_words:
        scores["non_projective"] = non_projective
    if arguments.by_relation:
        scores["relations"] = counts.relations.scores()
        scores["confusions"] = counts.relations.confusions()
    print(json.dumps(scores) if arguments.json else _as_text(scores) + _relation_tables(scores))


def has_tags(trees: Iterable[Any]) -> bool:
    """Tell whether any word has a UPOS or an XPOS tag, by which punctuation could be known."""
    return any(tag != "_" for tree in trees for tag in (*tree.upos, *tree.xpos))


def _relation_tables(scores: dict[str, Any]) -> str:
    """Return the tables of `--by-relation`, or nothing if the scores lack them."""
    if "relations" not in scores:
        return ""
    from swiftjax.support.tables import Table, fixed

    def cell(value: float | None) -> str:
        return fixed(value, "d" if isinstance(value, int) else ".2f")

    rows = [[name, *map(cell, row.values())] for name, row in scores["relations"].items()]
    confusions = [[*map(str, confusion.values())] for confusion in scores["confusions"]]
    tables = (
        Table(["relation", "gold", "predicted", "precision", "recall", "F1"], rows),
        Table(["gold relation", "taken for", "words"], confusions, name_columns=2),
    )
    return "".join(f"\n\n{table.text()}" for table in tables if table.rows)


def _as_text(scores: dict[str, Any]) -> str:
    """Return the overall scores, one on each line."""
    text = "words {words}\nUAS   {uas:.2f}\nLAS   {las:.2f}\nUPOS  {upos:.2f}".format(**scores)
    if arcs := scores.get("non_projective"):
        text += f"\nnon-projective arcs: {arcs['gold']} gold, {arcs['predicted']} predicted"
        for name in ("precision", "recall", "labelled_precision", "labelled_recall"):
            share = "-" if arcs[name] is None else f"{arcs[name]:.2f}"
            text += f"\n{name.replace('_', ' '):19}{share}"
    return text + "".join(f"\n{row:10}{scores[key]:.2f}" for key, row in _LAST_ROWS.items())


if __name__ == "__main__":
    run_as_program(main)
