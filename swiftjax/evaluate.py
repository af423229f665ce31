"""Score a parsed file against a gold one."""

import json
from collections.abc import Sequence
from pathlib import Path

from swiftjax.cli import ArgumentParser, reporting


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
    arguments = parser.parse_args(argv)
    with reporting(parser.prog):
        from swiftjax.metrics.attachment import score_files

        scores = score_files(
            arguments.gold, arguments.predicted, punctuation=not arguments.no_punct
        )
        if arguments.json:
            print(json.dumps(vars(scores)))
        else:
            print(f"words {scores.words}")
            print(f"UAS   {scores.uas:.2f}\nLAS   {scores.las:.2f}\nUPOS  {scores.upos:.2f}")


if __name__ == "__main__":
    main()
