"""Print the oracle's moves for each tree that a system can derive."""

import logging
import sys
from argparse import Namespace
from itertools import islice
from pathlib import Path

from swiftjax.cli import CODE, SYSTEM_FLAGS, command, flags_of_own_code, import_code
from swiftjax.config import Setting
from swiftjax.errors import UsageError
from swiftjax.support.process import run_as_program

_TREES_AT_ONCE = 10_000


@command(
    "oracle",
    __doc__,
    {"FILE": Setting(Path, "gold trees"), **SYSTEM_FLAGS, "code": CODE},
    own_flags=flags_of_own_code,
)
def main(arguments: Namespace) -> None:
    if arguments.code and not arguments.system:
        raise UsageError("--code goes with --system, which names the system in it")
    from swiftjax import systems
    from swiftjax.formats.treebank import read_trees
    from swiftjax.systems.derivation import derive
    from swiftjax.trees.sentence import MAX_WORDS

    import_code(arguments)
    name = arguments.system or "asw"
    system = systems.get(
        name, capacity=arguments.capacity, distance=arguments.distance, **arguments.own_settings
    )
    trees = read_trees(arguments.file, MAX_WORDS)
    left_out = 0
    while group := list(islice(trees, _TREES_AT_ONCE)):
        derivations = derive(system, [tree.heads for tree in group])
        for tree, derivation in zip(group, derivations, strict=True):
            if derivation is None:
                left_out += 1
            else:
                line = " ".join(derivation.names(system, tree.deprels))
                sys.stdout.buffer.write(line.encode() + b"\n")
    if left_out:
        logging.getLogger("swiftjax").info(
            f"Trees left out because {name} cannot derive them: {left_out:,}"
        )


if __name__ == "__main__":
    run_as_program(main)
