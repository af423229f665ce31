"""Annotated sentences, for training and scoring."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from swiftjax.batch import Batch, Chunk
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.conllu_reader import read_conllu
from swiftjax.formats.conllu_writer import write_conllu
from swiftjax.formats.lines import MAY_BE_TEXT
from swiftjax.formats.sources import Source
from swiftjax.support.utf8 import Utf8
from swiftjax.trees.kept_arcs import FREE
from swiftjax.trees.sentence import MultiwordToken, Parse, Sentence, find_cycle, head_number

_RANGE = re.compile(r"(?m)^(\d{1,9})-(\d{1,9})\t([^\t]*).*\t(.*)")
_COLUMNS = {"forms": "form", "lemmas": "lemma", "deprels": "deprel"}
_COLUMNS |= {name: name for name in ("upos", "xpos", "feats", "misc", "deps")}


class MissingHeadsError(InputError):
    """A file that should hold trees has not been parsed."""


def as_conllu(sentences: Sequence[Sentence], parses: Sequence[Parse]) -> bytes:
    """Write the sentences' words, multiword tokens and XPOS, with the parses' tags and trees."""

    def column(trees: Sequence[Parse], name: str) -> Utf8:
        return Utf8.of([str(value) for tree in trees for value in getattr(tree, name)])

    above = []
    for sentence in sentences:
        tokens = {
            first: f"{first}-{last}\t{form}" for first, last, form, _ in sentence.multiword_tokens
        }
        above += [
            tokens[n] + "\t_" * 8 + "\n" if n in tokens else "" for n in range(1, len(sentence) + 1)
        ]
    words = {"form": column(sentences, "forms"), "xpos": column(sentences, "xpos")}
    words |= {"upos": column(parses, "upos"), "head": column(parses, "heads")}
    words |= {"deprel": column(parses, "deprels"), "above": Utf8.of(above)}
    return bytes(write_conllu(Batch([], np.array([*map(len, sentences)], np.intp), words)))


def read_trees(
    path: Path, max_words: int | None = None, partial: bool = False
) -> Iterator[Sentence]:
    """Yield a file's sentences. No heads may form a cycle, and only `partial` ones may be FREE."""
    for chunk in Source.of(path, "conllu").chunks():
        batch = read_conllu(Batch([chunk]), max_words, old_graph="always")
        for _, _, problem in batch.placed_problems():
            kind = MissingHeadsError if problem.remedy == MAY_BE_TEXT else InputError
            raise kind(*chunk.error(problem).args)
        yield from _sentences(batch, chunk, partial)


def _sentences(batch: Batch, chunk: Chunk, partial: bool) -> Iterator[Sentence]:
    columns = {field: batch.words[name].spans().strings() for field, name in _COLUMNS.items()}
    heads, lines = batch.words["head"].spans().strings(), batch.words["line"] + chunk.first_line
    owners = np.arange(len(batch.lengths)).repeat(batch.lengths)
    above = batch.words["above"].merged(owners, len(batch.lengths)).strings()
    bounds = pairwise([0, *batch.lengths.cumsum().tolist()])
    for (start, end), ranges, comments in zip(
        bounds, above, batch.sentences["comments"].strings(), strict=True
    ):
        if start < end:
            own_lines = lines[start:end].tolist()
            yield Sentence(
                chunk.source,
                own_lines,
                heads=_checked_heads(heads[start:end], chunk.source, own_lines, partial),
                multiword_tokens=tuple(
                    MultiwordToken(int(first), int(last), form, misc)
                    for first, last, form, misc in _RANGE.findall(ranges)
                ),
                comments=comments.split("\n")[:-1],
                **{field: column[start:end] for field, column in columns.items()},
            )


def _checked_heads(
    column: Sequence[str], source: str, lines: Sequence[int], partial: bool
) -> list[int]:
    for text, line in zip(column, lines, strict=True):
        if head_number(text, len(column)) is None and not (partial and text == "_"):
            raise (MissingHeadsError if text == "_" else InputError)(
                source, line, f"HEAD is {text[:20]!r}, not a number from 0 to {len(column)}"
            )
    heads = [FREE if text == "_" else int(text) for text in column]
    if cycle := find_cycle([max(head, 0) for head in heads]):
        path = " -> ".join(map(str, [*cycle, cycle[0]]))
        raise InputError(source, lines[cycle[0] - 1], f"the heads form a cycle: {path}")
    return heads


def find_splits(folder: Path) -> tuple[list[Path], Path | None]:
    """Return the training files and the dev file of a folder laid out as UD's are."""
    train, dev = (sorted(folder.glob(f"*{split}*.conll[ux]")) for split in ("train", "dev"))
    if not train:
        raise SwiftjaxError(f"{folder}: found no file named like *train*.conllu or *train*.conllx")
    if len(dev) > 1 or set(dev) & set(train):
        raise SwiftjaxError(f"{folder}: cannot tell which is the dev file; use --train and --dev")
    return train, dev[0] if dev else None


def find_test(folder: Path) -> Path:
    train, dev = find_splits(folder)
    files = [path for path in folder.glob("*test*.conll[ux]") if path not in (*train, dev)]
    if len(files) != 1:
        raise SwiftjaxError(f"{folder}: cannot tell which is the test file; use --test")
    return files[0]
