"""Score a parsed file against a gold one."""

import json
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from swiftjax.cli import ArgumentParser
from swiftjax.errors import SwiftjaxError
from swiftjax.support.program import run_as_program
from swiftjax.support.reporting import reporting

_LAST_ROWS = {
    "tokens": "Tokens",
    "sentences": "Sentences",
    "words_f1": "WordsF1",
    "lemmas": "Lemmas",
    "feats": "Feats",
    "xpos": "XPOS",
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="swiftjax evaluate", description=__doc__)
    parser.add_argument("gold", type=Path, metavar="GOLD")
    parser.add_argument("predicted", type=Path, metavar="PREDICTED")
    parser.add_argument(
        "--no-punct", action="store_true", help="leave out words whose gold tag is punctuation"
    )
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    parser.add_argument(
        "--all",
        action="store_true",
        help="put every measure in the JSON, even if both files have the same words and sentences",
    )
    parser.add_argument(
        "--non-projective",
        action="store_true",
        help="add precision and recall on non-projective arcs",
    )
    arguments = parser.parse_args(argv)
    with reporting(parser.prog):
        found = _measure(arguments)
        print(json.dumps(found) if arguments.json else _as_text(found))


def _measure(arguments: Namespace) -> dict[str, Any]:
    from swiftjax.corpus.streams import name_of
    from swiftjax.corpus.treebank import read_trees
    from swiftjax.metrics.attachment import score
    from swiftjax.metrics.characters import have_same_words
    from swiftjax.metrics.f1 import f1_scores
    from swiftjax.metrics.non_projective import non_projective_scores

    # Either file may be a pipe, which cannot be read twice.
    gold, predicted = list(read_trees(arguments.gold)), list(read_trees(arguments.predicted))
    names, punctuation = (
        (name_of(arguments.gold), name_of(arguments.predicted)),
        not arguments.no_punct,
    )
    same_words = have_same_words(gold, predicted)
    found: dict[str, Any] = {}
    if arguments.all or not arguments.json or not same_words:
        found |= vars(f1_scores(gold, predicted, punctuation, names))
    if same_words:
        pairs = list(zip(gold, predicted, strict=True))
        found |= vars(score(pairs, punctuation))  # To the bit what sweeps and training report.
        if arguments.non_projective:
            found["non_projective"] = non_projective_scores(pairs, punctuation)
    elif arguments.non_projective:
        raise SwiftjaxError("--non-projective needs the same words and sentences in both files")
    return found


def _as_text(found: dict[str, Any]) -> str:
    text = "words {words}\nUAS   {uas:.2f}\nLAS   {las:.2f}\nUPOS  {upos:.2f}".format(**found)
    if arcs := found.get("non_projective"):
        text += f"\nnon-projective arcs: {arcs['gold']} gold, {arcs['predicted']} predicted"
        for name in ("precision", "recall", "labelled_precision", "labelled_recall"):
            text += f"\n{name.replace('_', ' '):19}" + (
                "-" if arcs[name] is None else f"{arcs[name]:.2f}"
            )
    return text + "".join(f"\n{row:10}{found[name]:.2f}" for name, row in _LAST_ROWS.items())


if __name__ == "__main__":
    run_as_program(main)
