"""Find a treebank's files, read its annotated sentences, and turn sentences back into CoNLL-U."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from swiftjax.batch import Batch, Chunk, ConlluCells, Labels, Sentences, Words, as_spans, as_utf8
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.conllu_reader import read_conllu
from swiftjax.formats.conllu_writer import write_conllu
from swiftjax.formats.lines import MAY_BE_TEXT
from swiftjax.formats.sources import Source
from swiftjax.support.files import atomic_write
from swiftjax.support.spans import ranges
from swiftjax.support.utf8 import Utf8
from swiftjax.trees.kept_arcs import FREE
from swiftjax.trees.sentence import MultiwordToken, Parse, Sentence, find_cycle, head_number

_RANGE = re.compile(r"(?m)^(\d{1,9})-(\d{1,9})\t([^\t]*).*\t(.*)")


class MissingHeadsError(InputError):
    """A file that should hold trees has not been parsed."""


def as_conllu(sentences: Sequence[Sentence], parses: Sequence[Parse]) -> bytes:
    """Return CoNLL-U with the sentences' words, ranges and XPOS, and the parses' UPOS and trees."""

    def column(trees: Sequence[Parse], name: str) -> Utf8:
        return Utf8.of([str(value) for tree in trees for value in getattr(tree, name)])

    range_lines = []
    for sentence in sentences:
        own = [""] * len(sentence)
        for first, last, form, _ in sentence.multiword_tokens:
            if 1 <= first <= len(own):
                own[first - 1] = f"{first}-{last}\t{form}" + "\t_" * 8 + "\n"
        range_lines += own
    lengths = np.array([*map(len, sentences)], np.intp)
    numbers = ranges(np.ones_like(lengths), lengths)
    cells = ConlluCells(
        id=as_utf8(numbers),
        head=column(parses, "heads"),
        deprel=column(parses, "deprels"),
        misc=as_utf8(Labels.blank(len(numbers))),
        leading_lines=Utf8.of(range_lines),
        line=numbers,
    )
    words = Words(
        form=column(sentences, "forms"),
        upos=column(parses, "upos"),
        xpos=column(sentences, "xpos"),
        conllu=cells,
    )
    return bytes(write_conllu(Batch([], lengths, words, Sentences(np.zeros_like(lengths)))))


def write_trees(path: Path, trees: Iterable[Sentence]) -> None:
    """Write sentences as CoNLL-U, with all that they hold apart from DEPS."""
    with atomic_write(path) as file:
        for tree in trees:
            blank = ["_"] * len(tree)
            heads = ["_" if head == FREE else str(head) for head in tree.heads]
            columns = tree.forms, tree.lemmas, tree.upos, tree.xpos, tree.feats, heads, tree.deprels
            rows = zip(*(column or blank for column in (*columns, blank, tree.misc)), strict=True)
            lines = ["\t".join([str(number), *row]) for number, row in enumerate(rows, 1)]
            for first, last, form, misc in reversed(tree.multiword_tokens):
                lines.insert(first - 1, "\t".join([f"{first}-{last}", form, *"_" * 7, misc]))
            file.write("\n".join([*tree.comments, *lines, "\n"]).encode())


def read_trees(
    path: Path, max_words: int | None = None, partial: bool = False
) -> Iterator[Sentence]:
    """Yield a file's sentences. Their heads form no cycle, and only with `partial` may one be `_`."""
    for chunk in Source.of(path, "conllu").chunks():
        batch = read_conllu([chunk], max_words, old_graph="always")
        for _, _, problem in batch.placed_problems():
            kind = MissingHeadsError if problem.remedy == MAY_BE_TEXT else InputError
            raise kind(*chunk.error(problem).args)
        yield from _sentences(batch, chunk, partial)


def _sentences(batch: Batch, chunk: Chunk, partial: bool) -> Iterator[Sentence]:
    words, cells = batch.words, batch.words.conllu
    assert cells
    assert batch.sentences.comments is not None
    by_field: dict[str, Any] = {
        "forms": words.form,
        "lemmas": words.lemma,
        "upos": words.upos,
        "xpos": words.xpos,
        "feats": words.feats,
        "deprels": cells.deprel,
        "deps": words.deps,
        "misc": cells.misc,
    }
    columns: dict[str, Any] = {field: as_spans(one).strings() for field, one in by_field.items()}
    heads = cells.head.spans().strings()
    lines = (cells.line + chunk.first_line).tolist()
    bounds = pairwise([0, *batch.lengths.cumsum().tolist()])
    range_lines = cells.leading_lines.merged(batch.word_sentences(), len(batch.lengths)).strings()
    comments = batch.sentences.comments.strings()
    for (start, end), own_ranges, own_comments in zip(bounds, range_lines, comments, strict=True):
        if start < end:
            yield Sentence(
                chunk.source,
                lines[start:end],
                heads=_checked_heads(heads[start:end], chunk.source, lines[start:end], partial),
                multiword_tokens=tuple(
                    MultiwordToken(int(first), int(last), form, misc)
                    for first, last, form, misc in _RANGE.findall(own_ranges)
                ),
                comments=own_comments.split("\n")[:-1],
                **{field: column[start:end] for field, column in columns.items()},
            )


def _checked_heads(
    column: Sequence[str], source: str, lines: Sequence[int], partial: bool
) -> list[int]:
    """Return a sentence's heads as numbers, or raise an error with the line of a bad one."""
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
    """Return the test file of a folder laid out as UD's are."""
    train, dev = find_splits(folder)
    files = [path for path in folder.glob("*test*.conll[ux]") if path not in (*train, dev)]
    if len(files) != 1:
        raise SwiftjaxError(f"{folder}: cannot tell which is the test file; use --test")
    return files[0]
