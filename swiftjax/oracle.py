"""Print the oracle's moves for each tree that a system can derive."""

import logging
import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from swiftjax.cli import ArgumentParser, add_system_flags
from swiftjax.support.process import run_as_program
from swiftjax.support.reporting import reporting

_TREES_AT_ONCE = 10_000


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="swiftjax oracle", description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    add_system_flags(parser)
    parser.set_defaults(system="asw")
    arguments = parser.parse_args(argv)
    with reporting(parser.prog):
        _print_derivations(arguments.file, arguments.system, arguments.capacity, arguments.distance)


def _print_derivations(
    path: Path, system_name: str, capacity: int | None, distance: int | None
) -> None:
    from swiftjax import systems
    from swiftjax.formats.treebank import read_trees
    from swiftjax.systems.derivation import derive
    from swiftjax.trees.sentence import MAX_WORDS

    system = systems.get(system_name, capacity=capacity, distance=distance)
    trees, left_out = read_trees(path, MAX_WORDS), 0
    while some := list(islice(trees, _TREES_AT_ONCE)):
        derivations = derive(system, [tree.heads for tree in some])
        for tree, derivation in zip(some, derivations, strict=True):
            if derivation is None:
                left_out += 1
            else:
                line = " ".join(derivation.names(system, tree.deprels))
                sys.stdout.buffer.write(line.encode() + b"\n")
    if left_out:
        logging.getLogger("swiftjax").info(
            f"Trees left out because {system_name} cannot derive them: {left_out:,}"
        )


if __name__ == "__main__":
    run_as_program(main)
