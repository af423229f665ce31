"""Score a parsed file against a gold one."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from swiftjax.cli import ArgumentParser
from swiftjax.support.program import run_as_program
from swiftjax.support.reporting import reporting


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="swiftjax evaluate", description=__doc__)
    parser.add_argument("gold", type=Path, metavar="GOLD")
    parser.add_argument("predicted", type=Path, metavar="PREDICTED")
    parser.add_argument(
        "--no-punct", action="store_true", help="leave out words whose gold tag is punctuation"
    )
    parser.add_argument(
        "--json", action="store_true", help="print words, uas, las and upos as JSON"
    )
    parser.add_argument(
        "--non-projective",
        action="store_true",
        help="add precision and recall on non-projective arcs",
    )
    arguments = parser.parse_args(argv)
    with reporting(parser.prog):
        from swiftjax.corpus.treebank import read_trees
        from swiftjax.metrics.attachment import aligned, score
        from swiftjax.metrics.non_projective import non_projective_scores

        punctuation = not arguments.no_punct
        pairs: Any = aligned(read_trees(arguments.gold), arguments.gold, arguments.predicted)
        if arguments.non_projective:
            pairs = list(pairs)  # Either file may be a pipe, which cannot be read twice.
        found = vars(score(pairs, punctuation))
        if arguments.non_projective:
            found["non_projective"] = non_projective_scores(pairs, punctuation)
        print(json.dumps(found) if arguments.json else _as_text(found))


def _as_text(found: dict[str, Any]) -> str:
    text = "words {words}\nUAS   {uas:.2f}\nLAS   {las:.2f}\nUPOS  {upos:.2f}".format(**found)
    if arcs := found.get("non_projective"):
        text += f"\nnon-projective arcs: {arcs['gold']} gold, {arcs['predicted']} predicted"
        for name in ("precision", "recall", "labelled_precision", "labelled_recall"):
            text += f"\n{name.replace('_', ' '):19}" + (
                "-" if arcs[name] is None else f"{arcs[name]:.2f}"
            )
    return text


if __name__ == "__main__":
    run_as_program(main)
