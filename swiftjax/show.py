"""Draw parsed trees in one HTML page, or one tree as SVG."""

import logging
import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swiftjax.cli import (
    CODE,
    SYSTEM_FLAGS,
    command,
    flags_of_own_code,
    given,
    import_code,
    positive,
)
from swiftjax.config import Setting
from swiftjax.errors import SwiftjaxError, UsageError
from swiftjax.support.process import run_as_program

if TYPE_CHECKING:
    from swiftjax.pictures.page import Picture

_MOST_DRAWN = 200
_FLAGS = {
    "FILE": Setting(
        Path,
        "trees in CoNLL-U, or a .parquet table (default: standard input)",
        default="-",
        nargs="?",
    ),
    "output": Setting(
        Path, "an .html page, or .svg for one tree (default: standard output)", metavar="PAGE"
    ),
    "gold": Setting(Path, "mark the differences from these trees", metavar="FILE"),
    "doc_id": Setting(str, "draw only this document of a table", metavar="ID"),
    "first": Setting(positive, "the sentence to start at (default: 1)"),
    "count": Setting(positive, "how many to draw (default: 200, or 1 for .svg with --first)"),
    "derivation": Setting(bool, "step through the oracle's moves for each tree"),
    "code": CODE,
}


@command("show", __doc__, _FLAGS | SYSTEM_FLAGS, own_flags=flags_of_own_code)
def main(arguments: Namespace) -> None:
    if not arguments.derivation and (unused := given(arguments, [*SYSTEM_FLAGS, "code"])):
        raise UsageError(f"--{next(iter(unused))} goes with --derivation")
    if arguments.code and not arguments.system:
        raise UsageError("--code goes with --system, which names the system in it")
    from swiftjax.formats.streams import STANDARD_STREAM, name_of, open_output, refuse_to_replace
    from swiftjax.pictures.page import drawing, page

    if arguments.file == arguments.gold == STANDARD_STREAM:
        raise UsageError("FILE and --gold cannot both be standard input")
    for path in filter(None, (arguments.file, arguments.gold)):
        refuse_to_replace(path, arguments.output)
    is_svg = _is_svg(arguments.output)
    if is_svg and arguments.derivation:
        raise UsageError("--derivation needs an .html output")
    title = name_of(arguments.file)
    pictures = _pictures(arguments, title)
    if is_svg and len(pictures) > 1:
        raise UsageError("an .svg file holds one tree; give --count 1, or an .html output")
    if arguments.derivation:
        name = arguments.system or "asw"
        pictures = _with_steps(pictures, name, arguments)
        title += f", as {name} derives it"
    with open_output(arguments.output) as stream:
        stream.write(drawing(pictures[0]).encode() if is_svg else page(title, pictures))


def _is_svg(output: Path | None) -> bool:
    """Tell whether the output's name asks for SVG and not HTML. Refuse a name of any other kind."""
    from swiftjax.formats.streams import uncompressed_name

    suffix = uncompressed_name(output).suffix.lower() if output else ""
    if suffix not in ("", ".html", ".htm", ".svg"):
        raise UsageError(f"cannot write {suffix}; name the output .html, or .svg for one tree")
    return suffix == ".svg"


def _pictures(arguments: Namespace, title: str) -> "list[Picture]":
    """Read the sentences that `--first` and `--count` choose."""
    from swiftjax.pictures.page import Picture

    first = arguments.first or 1
    count = arguments.count or (1 if arguments.first and _is_svg(arguments.output) else _MOST_DRAWN)
    last = first + count - 1
    if arguments.file.suffix.lower() == ".parquet":
        numbered = _of_table(arguments)
    elif arguments.doc_id is not None:
        raise UsageError("--doc-id needs a .parquet table")
    else:
        trees = enumerate(_trees(arguments.file, arguments.gold), 1)
        numbered = (Picture(number, tree, gold) for number, (tree, gold) in trees)
    wanted = (picture for picture in numbered if picture.number >= first)
    pictures = list(islice(wanted, min(count, sys.maxsize)))
    if not pictures:
        document = "" if arguments.doc_id is None else f" in the document {arguments.doc_id!r}"
        raise SwiftjaxError(f"{title}: it has no sentence {first}{document}")
    if next(numbered, None) and not _is_svg(arguments.output):
        logging.getLogger("swiftjax").info(
            f"Drew sentences {first:,} to {last:,}. For others, set --first and --count."
        )
    return pictures


def _of_table(arguments: Namespace) -> "Iterator[Picture]":
    """Yield a table's sentences. In one document they keep their own numbers, and are else counted."""
    from swiftjax.formats.table_reader import read_table_trees
    from swiftjax.pictures.page import Picture

    if arguments.gold:
        raise UsageError("--gold needs CoNLL-U, and not a table")
    trees = read_table_trees(arguments.file, arguments.doc_id)
    for count, (document, number, tree) in enumerate(trees, 1):
        title = f"{document}, sentence {number}"
        yield Picture(count if arguments.doc_id is None else number, tree, title=title)


def _with_steps(pictures: "list[Picture]", name: str, arguments: Namespace) -> "list[Picture]":
    """Add to each picture the oracle's derivation of its tree, in the system with this name."""
    from swiftjax import systems
    from swiftjax.pictures.steps import steps_of

    import_code(arguments)
    system = systems.get(
        name, capacity=arguments.capacity, distance=arguments.distance, **arguments.own_settings
    )
    derived = steps_of(system, [picture.tree for picture in pictures])
    return [picture._replace(steps=steps) for picture, steps in zip(pictures, derived, strict=True)]


def _trees(path: Path, gold: Path | None) -> Iterator[tuple[Any, Any]]:
    """Yield each tree with its gold one, if any."""
    from swiftjax.formats.treebank import MissingHeadsError, read_trees
    from swiftjax.metrics.attachment import aligned
    from swiftjax.trees.sentence import MAX_WORDS

    try:
        if gold is None:
            yield from ((tree, None) for tree in read_trees(path, MAX_WORDS))
        else:
            pairs = aligned(read_trees(gold, MAX_WORDS), gold, path)
            yield from ((tree, gold_tree) for gold_tree, tree in pairs)
    except MissingHeadsError as error:
        raise error.hinting("to draw unparsed text, pipe it from swiftjax parse") from None


if __name__ == "__main__":
    run_as_program(main)
