"""Score a parsed file against a gold one."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from swiftjax.cli import command
from swiftjax.config import Setting
from swiftjax.errors import UsageError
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


@command("evaluate", __doc__, _FLAGS)
def main(arguments: Namespace) -> None:
    from swiftjax.formats.streams import STANDARD_STREAM, name_of
    from swiftjax.formats.treebank import read_trees
    from swiftjax.metrics.evaluation import score_trees

    if arguments.gold == arguments.predicted == STANDARD_STREAM:
        raise UsageError("GOLD and PREDICTED cannot both be standard input")
    scores = score_trees(
        read_trees(arguments.gold),
        read_trees(arguments.predicted),
        (name_of(arguments.gold), name_of(arguments.predicted)),
        no_punct=arguments.no_punct,
        non_projective=arguments.non_projective or (None if arguments.all else False),
        by_relation=arguments.by_relation,
    )
    print(json.dumps(scores) if arguments.json else _as_text(scores) + _relation_tables(scores))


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
