"""An annotated sentence, and the checks that its heads make a tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

MAX_WORDS = 2000
LIFT_MARK = "\t"
"""Joins the two parts of a lifted label. No label of a treebank can hold it."""
UNKNOWN_TAG = "\t"
"""In training, it stands for a tag that is not given."""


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
    deps: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.forms)

    def column(self, name: str) -> list[str]:
        """Return `upos`, `xpos`, `feats` or `lemma` as its file has it."""
        values = getattr(self, "lemmas" if name == "lemma" else name) or ["_"] * len(self)
        return ["_" if value == UNKNOWN_TAG else value for value in values]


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


def enhanced_arcs(deps: str) -> list[tuple[int, str]]:
    """Read a cell of DEPS as heads and labels. Arcs from empty nodes are left out."""
    arcs = (arc.partition(":") for arc in deps.split("|"))
    return [
        (int(head), label)
        for head, _, label in arcs
        if head.isdecimal() and len(head) < 10 and label
    ]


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
