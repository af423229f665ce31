"""`Sentence`, one sentence of a treebank, with helpers to read its labels and check its heads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

MAX_WORDS = 2000
"""The most words in a sentence that is parsed."""
LIFT_MARK = "\t"
"""Separates a lifted word's label from its true head's. No treebank's label holds a tab."""
UNKNOWN_TAG = "\t"
"""The placeholder, in training, for a tag that the treebank does not give."""


def too_long(length: int, limit: int) -> str:
    """Return the error message for a sentence with too many words."""
    return f"the sentence has {length:,} words, and the limit is {limit:,}"


class MultiwordToken(NamedTuple):
    """A token that stands for several words, such as `1-2 Won't`. Words count from 1."""

    first: int
    last: int
    form: str
    misc: str = "_"


@dataclass(frozen=True)
class Sentence:
    """An annotated sentence as read from a CoNLL-U file, with an entry per word in each column.

    Heads count from 1, and 0 is ROOT. An optional column that was not read is empty.
    """

    source: str
    """The name of its file."""
    lines: Sequence[int]
    """Each word's line number in that file."""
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
    """The comment lines before its first token, each with its `#`."""
    deps: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.forms)

    def column(self, name: str) -> list[str]:
        """Return the column `upos`, `xpos`, `feats` or `lemma`, with `_` for each missing value."""
        values = getattr(self, "lemmas" if name == "lemma" else name) or ["_"] * len(self)
        return ["_" if value == UNKNOWN_TAG else value for value in values]


class Parse(Protocol):
    """The columns of a parsed sentence that scoring reads. `Sentence` and `Tree` both have them."""

    @property
    def upos(self) -> Sequence[str]: ...
    @property
    def heads(self) -> Sequence[int]: ...
    @property
    def deprels(self) -> Sequence[str]: ...


def base_label(label: str) -> str:
    """Return a label without its subtype: `nmod` for `nmod:poss`."""
    return label.partition(":")[0]


def plain(label: str) -> str:
    """Return a label without the mark that lifting may have added."""
    return label.partition(LIFT_MARK)[0]


def enhanced_arcs(deps: str) -> list[tuple[int, str]]:
    """Parse a word's DEPS value into (head, label) pairs, leaving out arcs from empty nodes."""
    arcs = (arc.partition(":") for arc in deps.split("|"))
    return [
        (int(head), label)
        for head, _, label in arcs
        if head.isdecimal() and len(head) < 10 and label
    ]


def head_number(text: str, length: int) -> int | None:
    """Parse a HEAD value, or return None unless it is a number from 0 to `length`."""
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
