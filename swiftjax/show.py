"""Draw parsed trees in one HTML page."""

import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from swiftjax.cli import CODE, SYSTEM_FLAGS, UsageError, command, import_code, positive
from swiftjax.config import Setting
from swiftjax.errors import SwiftjaxError
from swiftjax.support.process import run_as_program

_FLAGS = {
    "FILE": Setting(Path, "trees in CoNLL-U (default: standard input)", default="-", nargs="?"),
    "output": Setting(Path, "default: standard output", metavar="PAGE"),
    "gold": Setting(Path, "mark the differences from these trees", metavar="FILE"),
    "first": Setting(positive, "the sentence to start at", default=1),
    "count": Setting(positive, "how many to draw (default: 200)", default=200),
    "derivation": Setting(bool, "step through the oracle's moves for each tree"),
    "code": CODE,
}


@command("show", __doc__, _FLAGS | SYSTEM_FLAGS)
def main(arguments: Namespace) -> None:
    if not arguments.derivation and (arguments.system or arguments.capacity or arguments.distance):
        raise UsageError("--system, --capacity and --distance go with --derivation")
    from swiftjax.formats.streams import name_of, open_output, refuse_to_replace
    from swiftjax.pictures.page import Picture, page

    for path in filter(None, (arguments.file, arguments.gold)):
        refuse_to_replace(path, arguments.output)
    title, last = name_of(arguments.file), arguments.first + arguments.count - 1
    numbered = enumerate(_trees(arguments.file, arguments.gold), 1)
    wanted = islice(numbered, min(arguments.first - 1, sys.maxsize), min(last, sys.maxsize))
    pictures = [Picture(number, *pair) for number, pair in wanted]
    if not pictures:
        raise SwiftjaxError(f"{title}: it has no sentence {arguments.first}")
    if next(numbered, None):
        logging.getLogger("swiftjax").info(
            f"Drew sentences {arguments.first:,} to {last:,}. For others, set --first and --count."
        )
    if arguments.derivation:
        from swiftjax import systems
        from swiftjax.pictures.steps import steps_of

        import_code(arguments)
        name = arguments.system or "asw"
        system = systems.get(name, capacity=arguments.capacity, distance=arguments.distance)
        derived = steps_of(system, [picture.tree for picture in pictures])
        pictures = [
            picture._replace(steps=steps) for picture, steps in zip(pictures, derived, strict=True)
        ]
        title += f", as {name} derives it"
    with open_output(arguments.output) as stream:
        stream.write(page(title, pictures))


def _trees(path: Path, gold: Path | None) -> Iterator[tuple[Any, Any]]:
    """Yield each tree with its gold one, if any."""
    from swiftjax.formats.treebank import MissingHeadsError, read_trees
    from swiftjax.metrics.attachment import aligned
    from swiftjax.trees.sentence import MAX_WORDS

    try:
        if gold is None:
            yield from ((tree, None) for tree in read_trees(path, MAX_WORDS))
        else:
            yield from (pair[::-1] for pair in aligned(read_trees(gold, MAX_WORDS), gold, path))
    except MissingHeadsError as error:
        raise error.hinting("to draw unparsed text, pipe it from swiftjax parse") from None


if __name__ == "__main__":
    run_as_program(main)
