"""Print the oracle's moves for each tree that a system can derive."""

import logging
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from swiftjax.cli import ArgumentParser, reporting

_TREES_AT_ONCE = 10_000


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="swiftjax oracle", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--system", default="asw", help="asw (the default), asd, aeS, aeR or ah")
    arguments = parser.parse_args(argv)
    with reporting(parser.prog):
        _print_derivations(arguments.file, arguments.system)


def _print_derivations(path: Path, system_name: str) -> None:
    from swiftjax import systems
    from swiftjax.corpus.reader import MAX_WORDS
    from swiftjax.corpus.treebank import read_trees
    from swiftjax.systems.derivation import derive

    system, trees, left_out = systems.get(system_name), read_trees(path, MAX_WORDS), 0
    while some := list(islice(trees, _TREES_AT_ONCE)):
        for tree, derivation in zip(
            some, derive(system, [tree.heads for tree in some]), strict=True
        ):
            if derivation is None:
                left_out += 1
            else:
                sys.stdout.buffer.write(" ".join(derivation.names(tree.deprels)).encode() + b"\n")
    if left_out:
        logging.getLogger("swiftjax").info(
            f"Trees left out because {system_name} cannot derive them: {left_out:,}"
        )


if __name__ == "__main__":
    main()
