"""An annotated sentence, and the checks that its heads make a tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

MAX_WORDS = 2000
LIFT_MARK = "\t"
"""Joins the two parts of a lifted label. No label of a treebank can hold it."""


def too_long(length: int, limit: int) -> str:
    return f"the sentence has {length:,} words, and the limit is {limit:,}"


class MultiwordToken(NamedTuple):
    """A range such as `1-2 Won't`. Words count from 1."""

    first: int
    last: int
    form: str
    misc: str = "_"


@dataclass(frozen=True)
class Sentence:
    source: str
    lines: Sequence[int]
    forms: Sequence[str]
    upos: Sequence[str]
    xpos: Sequence[str]
    heads: Sequence[int]
    deprels: Sequence[str]
    feats: Sequence[str] = ()
    multiword_tokens: Sequence[MultiwordToken] = ()
    lemmas: Sequence[str] = ()
    misc: Sequence[str] = ()
    comments: Sequence[str] = ()
    """The lines before its first token, each with its `#`."""

    def __len__(self) -> int:
        return len(self.forms)


class Parse(Protocol):
    @property
    def upos(self) -> Sequence[str]: ...
    @property
    def heads(self) -> Sequence[int]: ...
    @property
    def deprels(self) -> Sequence[str]: ...


def base_label(label: str) -> str:
    """Drop a subtype, which no measure looks at."""
    return label.partition(":")[0]


def plain(label: str) -> str:
    """Drop what lifting added."""
    return label.partition(LIFT_MARK)[0]


def head_number(text: str, length: int) -> int | None:
    """Read the HEAD of a word in a sentence of this length."""
    return int(text) if text.isdecimal() and len(text) < 10 and int(text) <= length else None


def find_cycle(heads: Sequence[int]) -> list[int]:
    """Return the words of one cycle, or an empty list."""
    reaches_root = {0}
    for word in range(1, len(heads) + 1):
        path: dict[int, int] = {}
        ancestor = word
        while ancestor not in reaches_root:
            if ancestor in path:
                return list(path)[path[ancestor] :]
            path[ancestor] = len(path)
            ancestor = heads[ancestor - 1]
        reaches_root.update(path)
    return []
