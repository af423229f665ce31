"""Take `conllu.TokenList`s wherever a treebank's file is wanted.

They are saved as temporary files, since a run streams its data several times, and knows it by its
checksum. So they also pass the same checks as a file does.
"""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.objects import is_iterable


@contextmanager
def as_files(keywords: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the keywords, with a path in place of the trees of `train`, `dev`, `test` or `gold`.

    `train` may also list several sources, each of which is a path or some trees.
    """
    with ExitStack() as files:
        result = dict(keywords)
        for name in ("train", "dev", "test", "gold"):
            value = keywords.get(name)
            if value is None or _is_path(value):
                continue
            items = _listed(value, name)
            if name == "train" and not _is_tree(items[0]):
                result[name] = [
                    item if _is_path(item) else files.enter_context(_saved(item, f"{name}[{n}]"))
                    for n, item in enumerate(items)
                ]
            else:
                result[name] = files.enter_context(_saved(items, name))
        yield result


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_tree(value: Any) -> bool:
    from conllu import TokenList

    return isinstance(value, TokenList) or hasattr(value, "to_tokenlist")


def _listed(value: Any, name: str) -> list[Any]:
    if not is_iterable(value) or _is_tree(value):
        kind = type(value).__name__
        raise SwiftjaxError(f"{name} must be a path or a list of TokenLists, not {kind}")
    if not (items := list(value)):
        raise SwiftjaxError(f"{name} is empty")
    return items


@contextmanager
def _saved(trees: Iterable[Any], name: str) -> Iterator[Path]:
    """Yield a CoNLL-U file of some trees. An error at one of its lines is reported by the tree's index."""
    with TemporaryDirectory(prefix="swiftjax-") as folder:
        path = Path(folder, f"{name}.conllu")
        first_lines = [1]
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            for index, tree in enumerate(_listed(trees, name)):
                lines = _lines(tree, f"{name}[{index}]")
                file.write("".join(f"{line}\n" for line in lines))
                first_lines.append(first_lines[-1] + len(lines))
        try:
            yield path
        except InputError as error:
            if error.source != str(path):
                raise
            index = bisect_right(first_lines, error.line) - 1
            raise SwiftjaxError(f"{name}[{index}]: {error.cause}") from None


def _lines(tree: Any, name: str) -> list[str]:
    """Return a tree's lines of CoNLL-U, and an empty one.

    `TokenList.serialize` would write only the fields that each token has, in their own order.
    """
    from conllu.exceptions import ParseException
    from conllu.parser import DEFAULT_FIELDS
    from conllu.serializer import serialize_field

    if not _is_tree(tree):
        raise SwiftjaxError(f"{name} must be a conllu.TokenList, not {type(tree).__name__}")
    tokens = tree.to_tokenlist() if hasattr(tree, "to_tokenlist") else tree
    comments = (f"{key} = {text}" if text else key for key, text in tokens.metadata.items())
    lines = ["# " + " ".join(comment.splitlines()) for comment in comments] if tokens else []
    numbers = count(1)
    for token in tokens:
        id = token.get("id") if isinstance(token.get("id"), tuple) else next(numbers)
        try:
            cells = [
                serialize_field(id),
                *(serialize_field(token.get(n)) for n in DEFAULT_FIELDS[1:]),
            ]
        except ParseException as error:
            raise SwiftjaxError(f"{name}: {error}") from None
        if any(sign in cell for cell in cells for sign in "\t\n\r"):
            raise SwiftjaxError(f"{name}: word {cells[0]} holds a tab or a line break")
        lines.append("\t".join(cell or "_" for cell in cells))
    return [*lines, ""]
