"""Score a parsed file against a gold one."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from swiftjax.cli import command
from swiftjax.config import Setting
from swiftjax.errors import SwiftjaxError
from swiftjax.support.process import run_as_program

_FLAGS = {
    "GOLD": Setting(Path, "the right trees"),
    "PREDICTED": Setting(Path, "a parse of the same text"),
    "no_punct": Setting(bool, "leave out words whose gold tag is punctuation"),
    "json": Setting(bool, "print the scores as JSON"),
    "non_projective": Setting(bool, "add precision and recall on non-projective arcs"),
    "by_relation": Setting(bool, "add precision and recall for each, and the commonest confusions"),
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


@command("evaluate", __doc__, _FLAGS)
def main(arguments: Namespace) -> None:
    from swiftjax.formats.streams import name_of
    from swiftjax.formats.treebank import read_trees
    from swiftjax.metrics.characters import have_same_words
    from swiftjax.metrics.f1 import F1Counts
    from swiftjax.metrics.non_projective import non_projective_scores
    from swiftjax.metrics.stretches import stretches

    paths, punctuation = (arguments.gold, arguments.predicted), not arguments.no_punct
    counts, same_words = F1Counts(punctuation, (name_of(paths[0]), name_of(paths[1]))), True
    wants_arcs = arguments.non_projective or arguments.all

    def pairs() -> Iterator[Any]:
        """Either file may be a pipe, so all is counted in one pass."""
        nonlocal same_words
        for gold, predicted in stretches(*map(read_trees, paths)):
            counts.add(gold, predicted)
            same_words = same_words and have_same_words(gold, predicted)
            if arguments.non_projective and not same_words:
                raise SwiftjaxError(
                    "--non-projective needs the same words and sentences in both files"
                )
            if wants_arcs and same_words:
                yield from zip(gold, predicted, strict=True)

    arcs, found = non_projective_scores(pairs(), punctuation), counts.scores()
    if wants_arcs and same_words:
        found["non_projective"] = arcs
    if arguments.by_relation:
        found |= {
            "relations": counts.relations.scores(),
            "confusions": counts.relations.confusions(),
        }
    print(json.dumps(found) if arguments.json else _as_text(found) + _by_relation(found))


def _by_relation(found: dict[str, Any]) -> str:
    if "relations" not in found:
        return ""
    from swiftjax.support.tables import Table, fixed

    rows = [
        [
            name,
            *(fixed(value, "d" if isinstance(value, int) else ".2f") for value in scores.values()),
        ]
        for name, scores in found["relations"].items()
    ]
    confusions = [[*map(str, confusion.values())] for confusion in found["confusions"]]
    tables = (
        Table(["relation", "gold", "predicted", "precision", "recall", "F1"], rows),
        Table(["gold relation", "taken for", "words"], confusions, name_columns=2),
    )
    return "".join(f"\n\n{table.text()}" for table in tables if table.rows)


def _as_text(found: dict[str, Any]) -> str:
    text = "words {words}\nUAS   {uas:.2f}\nLAS   {las:.2f}\nUPOS  {upos:.2f}".format(**found)
    if arcs := found.get("non_projective"):
        text += f"\nnon-projective arcs: {arcs['gold']} gold, {arcs['predicted']} predicted"
        for name in ("precision", "recall", "labelled_precision", "labelled_recall"):
            share = "-" if arcs[name] is None else f"{arcs[name]:.2f}"
            text += f"\n{name.replace('_', ' '):19}{share}"
    return text + "".join(f"\n{row:10}{found[name]:.2f}" for name, row in _LAST_ROWS.items())


if __name__ == "__main__":
    run_as_program(main)
