"""Find the sentences, words and columns in CoNLL-U or CoNLL-X, keeping the bytes as they are.

What describes only the input's old tree is dropped: DEPS and empty nodes, an arc's confidence, a tree's
rank and score, and CoNLL-X's PHEAD and PDEPREL.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import (
    Batch,
    Chunk,
    ConlluCells,
    KeptArcs,
    Labels,
    Problem,
    Sentences,
    Words,
)
from swiftjax.formats.conllu_lines import COLUMNS, ConlluLines
from swiftjax.formats.lines import MAY_BE_TEXT
from swiftjax.support.spans import offsets
from swiftjax.support.utf8 import PADDING, Utf8
from swiftjax.trees.kept_arcs import FREE, ConflictError, checked_heads
from swiftjax.trees.token_lists import CONFIDENCE

MAY_SKIP = "--on-error skip passes such sentences through unparsed"
_OLD_RANK = re.compile(rb"# rank = \d+\n# score = ")
_CHUNK_END = b"\n" * (PADDING + 2)
_BLANK = Utf8.of(["_"])

OldGraph = Literal["always", "if kept", "never"]
"""When the input's DEPS stays. "if kept" is in the sentences whose every arc is given and kept."""
_Faults = dict[int, tuple[int, str]]
"""The first bad line of each sentence that has one, and the cause."""


def read_conllu(
    chunks: Sequence[Chunk],
    max_words: int | None = None,
    keep_heads: bool = False,
    refused: Mapping[int, str] | None = None,
    old_graph: OldGraph = "if kept",
) -> Batch:
    """Return the batch in some chunks of CoNLL-U. A malformed sentence becomes a problem.

    So does one of over `max_words`, and each that `refused` gives a cause for, by its index.
    With `keep_heads`, the input's arcs are read as the ones to keep.
    """
    ended = [data for chunk in chunks for data in (chunk.content, _CHUNK_END)]
    lines = ConlluLines(b"".join(ended))
    chunk_lines = _first_lines(lines, ended)
    sentence_of_line, sentence_lines = _sentences(lines, chunk_lines)
    count = len(sentence_lines)

    faults = _Faults()
    for line, cause in sorted(lines.faults(max_words), key=lambda fault: fault[0]):
        faults.setdefault(int(sentence_of_line[line]), (int(line), cause))
    for bad, cause in (refused or {}).items():
        faults[bad] = int(lines.words[lines.words.searchsorted(sentence_lines[bad])]), cause

    def words_without_faults() -> Int[np.ndarray, " words"]:
        if not faults:
            return lines.words
        return lines.words[~np.isin(sentence_of_line[lines.words], list(faults))]

    words = words_without_faults()
    cells = _cells(lines, words)
    kept, keeps_graph = None, np.zeros(count, bool)
    if keep_heads:
        heads = _heads_to_keep(cells["head"], words, sentence_of_line[words], faults)
        words = words_without_faults()
        cells = _cells(lines, words)
        kept = KeptArcs(heads, Labels.of(cells["deprel"].strings()))
        if old_graph != "never":
            is_free = (heads == FREE) | cells["deprel"].is_blank()
            keeps_graph = np.bincount(sentence_of_line[words], is_free, count) == 0

    lengths = np.bincount(sentence_of_line[words], minlength=count)
    is_conllx = _is_number(cells["deps"])
    deps = cells["deps"] if old_graph == "always" else None
    if keep_heads:
        deps = _blanked(cells["deps"], is_conllx | ~keeps_graph.repeat(lengths))
    keeps_empty_nodes = keeps_graph | np.isin(np.arange(count), list(faults))
    comments, leading, trailing = _other_lines(
        lines, sentence_of_line, words, lengths, keeps_empty_nodes
    )

    chunk_of_sentence = chunk_lines.searchsorted(sentence_lines, "right") - 1
    lines_before = chunk_lines[chunk_of_sentence]
    has_word_lines = len(lines.words) or re.search(rb"(?m)^\d+\t", lines.data)
    remedy = MAY_SKIP if has_word_lines else MAY_BE_TEXT
    return Batch(
        chunks,
        lengths,
        Words(
            form=cells["form"],
            lemma=cells["lemma"],
            upos=cells["upos"],
            xpos=cells["xpos"],
            feats=cells["feats"],
            deps=deps,
            kept=kept,
            conllu=ConlluCells(
                id=cells["id"],
                head=cells["head"],
                deprel=cells["deprel"],
                misc=_without_confidence(_blanked(cells["misc"], is_conllx)),
                leading_lines=leading,
                line=words - lines_before.repeat(lengths),
            ),
        ),
        Sentences(chunk_of_sentence, comments=comments, trailing_lines=trailing),
        problems={
            bad: Problem(cause, line - int(lines_before[bad]), remedy)
            for bad, (line, cause) in faults.items()
        },
    )


def _first_lines(lines: ConlluLines, ended: list[bytes]) -> Int[np.ndarray, " chunks"]:
    """Return each chunk's first line. `ended` has each chunk's bytes, and then its ending."""
    sizes = np.array([*map(len, ended)]).reshape(-1, 2).sum(1)
    if len(lines.data) == sizes.sum():
        return lines.ends.searchsorted(offsets(sizes))
    # Carriage returns were dropped, so the bytes have moved, and the lines must be counted.
    return offsets(np.array([data.count(b"\n") + len(_CHUNK_END) for data in ended[::2]]))


def _sentences(
    lines: ConlluLines, chunk_lines: Int[np.ndarray, " chunks"]
) -> tuple[Int[np.ndarray, " lines"], Int[np.ndarray, " sentences"]]:
    """Return each line's sentence, and each sentence's first line.

    Comments that no word follows in their chunk make a sentence of no words.
    """
    used = np.flatnonzero(~lines.is_blank)
    opens = np.zeros_like(lines.is_blank)
    after = used.searchsorted(np.concatenate([chunk_lines, np.flatnonzero(lines.ends_sentence)]))
    opens[used[after[after < len(used)]]] = True
    return opens.cumsum() - 1, np.flatnonzero(opens)


def _cells(lines: ConlluLines, words: Int[np.ndarray, " words"]) -> dict[str, Utf8]:
    """Return the ten columns of some word lines, by name."""
    first_marks, starts = lines.first_mark[words], lines.starts[words]
    columns = {}
    for place, name in enumerate(COLUMNS):
        ends = lines.marks[place:].take(first_marks)
        columns[name] = Utf8(lines.bytes, starts, ends - starts)
        starts = ends + 1
    return columns


def _heads_to_keep(
    column: Utf8,
    words: Int[np.ndarray, " words"],
    sentence: Int[np.ndarray, " words"],
    faults: _Faults,
) -> Int[np.ndarray, " kept"]:
    """Return the heads as numbers. A sentence whose arcs fit no tree is added to `faults` instead."""
    texts, heads = column.strings(), []
    for start, end in pairwise([*np.flatnonzero(np.diff(sentence, prepend=-1)), len(texts)]):
        try:
            heads += checked_heads(texts[start:end])
        except ConflictError as error:
            faults[int(sentence[start])] = int(words[start + error.word - 1]), str(error)
    return np.array(heads, np.int32)


def _other_lines(
    lines: ConlluLines,
    sentence: Int[np.ndarray, " lines"],
    words: Int[np.ndarray, " words"],
    lengths: Int[np.ndarray, " sentences"],
    keeps_empty_nodes: Bool[np.ndarray, " sentences"],
) -> tuple[Utf8, Utf8, Utf8]:
    """Return each sentence's comments, each word's leading lines, and each sentence's trailing lines."""
    starts = np.where(lines.is_blank, lines.ends, lines.starts)
    stays = ~lines.is_blank | lines.ends_sentence
    stays[words] = False
    nodes = lines.other_tokens[lines.signs == ord(".")]
    stays[nodes] = keeps_empty_nodes[sentence[nodes]]
    others = np.flatnonzero(stays)
    may_be_rank = lines.bytes.take(starts[others] + 2, mode="clip") == ord("r")
    for line in others[may_be_rank].tolist():
        if _OLD_RANK.match(lines.data, starts[line]):
            stays[line : line + 2] = False
    others = others[stays[others]]

    owners, next_words = sentence[others], words.searchsorted(others)
    first_words = offsets(lengths)[owners]
    is_trailing = next_words == first_words + lengths[owners]
    is_comment = ~is_trailing & (next_words == first_words) & ~lines.is_token[others]
    is_comment[1:] &= ~(lines.is_token[others[:-1]] & (owners[1:] == owners[:-1]))
    is_leading = ~is_trailing & ~is_comment
    texts = Utf8(lines.bytes, starts[others], lines.ends[others] + 1 - starts[others])

    def merged(marks: Bool[np.ndarray, " n"], by: Int[np.ndarray, " n"], count: int) -> Utf8:
        return texts.take(np.flatnonzero(marks)).packed().merged(by[marks], count)

    return (
        merged(is_comment, owners, len(lengths)),
        merged(is_leading, next_words, len(words)),
        merged(is_trailing, owners, len(lengths)),
    )


def _is_number(cells: Utf8) -> Bool[np.ndarray, " words"]:
    """Mark the cells that are a bare number. In the ninth column, that is CoNLL-X's PHEAD."""
    is_number = np.zeros(len(cells), bool)
    # DEPS ends in a letter, or in a digit only after a colon.
    maybe = np.flatnonzero(cells.data.take(cells.starts + cells.sizes - 1) - ord("0") <= 9)
    is_number[maybe] = [*map(str.isdecimal, cells.take(maybe).strings())]
    return is_number


def _blanked(cells: Utf8, marks: Bool[np.ndarray, " words"]) -> Utf8:
    """Return the cells with `_` in place of the marked ones."""
    return cells.replaced(np.flatnonzero(marks), _BLANK)


def _without_confidence(misc: Utf8) -> Utf8:
    """Return MISC without the confidence that an earlier parse wrote there."""
    entry = f"{CONFIDENCE}="
    # Searching only this column, and only where it is long enough, keeps the usual case quick.
    long = np.flatnonzero(misc.sizes > len(entry))
    if entry.encode() not in misc.take(long).packed().data.tobytes():
        return misc
    cleaned = [
        "|".join(item for item in cell.split("|") if not item.startswith(entry)) or "_"
        for cell in misc.take(long).strings()
    ]
    return misc.replaced(long, Utf8.of(cleaned))
