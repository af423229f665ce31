"""Find the sentences, words and columns in CoNLL-U or CoNLL-X, keeping the bytes as they are.

What speaks only of the old tree is left behind: DEPS and empty nodes, an arc's confidence, a tree's
rank and score, and CoNLL-X's PHEAD and PDEPREL.
"""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Literal

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import Batch, Labels, Problem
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

_Faults = dict[int, tuple[int, str]]
"""The first bad line of each sentence that has one, and the cause."""


def read_conllu(
    batch: Batch,
    max_words: int | None = None,
    keep_heads: bool = False,
    refused: Mapping[int, str] | None = None,
    old_graph: Literal["always", "if kept", "never"] = "if kept",
) -> Batch:
    """`old_graph` says when DEPS stays. "if kept" is where `keep_heads` finds every arc given.

    `refused` has sentences in which an earlier reading showed a fault, with the cause.
    """
    ended = [piece for chunk in batch.chunks for piece in (chunk.content, _CHUNK_END)]
    lines = ConlluLines(b"".join(ended))
    chunk_lines = _first_lines(lines, ended)
    sentence, first_lines = _sentences(lines, chunk_lines)
    count, faults = len(first_lines), _Faults()
    for line, cause in sorted(lines.faults(max_words), key=lambda fault: fault[0]):
        faults.setdefault(int(sentence[line]), (int(line), cause))

    for bad, cause in (refused or {}).items():
        faults[bad] = int(lines.words[lines.words.searchsorted(first_lines[bad])]), cause
    words = lines.words[~np.isin(sentence[lines.words], list(faults))] if faults else lines.words
    columns, has_old_tree = _columns(lines, words), np.zeros(count, bool)
    if keep_heads:
        heads = _heads_to_keep(columns["head"], words, sentence[words], faults)
        words = words[~np.isin(sentence[words], list(faults))]
        columns = _columns(lines, words)
        is_free = (heads == FREE) | columns["deprel"].is_blank()
        has_old_tree = (np.bincount(sentence[words], is_free, count) == 0) & (old_graph != "never")
    is_conllx, deps = _is_number(columns["deps"]), columns.pop("deps")
    columns["misc"] = _without_confidence(_blanked(columns["misc"], is_conllx))
    chunks = chunk_lines.searchsorted(first_lines, "right") - 1
    lengths = np.bincount(sentence[words], minlength=count)
    is_bad = np.isin(np.arange(count), list(faults))
    comments, above, below = _other_lines(lines, sentence, words, lengths, is_bad, has_old_tree)
    remedy = MAY_SKIP if len(lines.words) or re.search(rb"(?m)^\d+\t", lines.data) else MAY_BE_TEXT
    found = Batch(
        batch.chunks,
        lengths,
        {**columns, "above": above, "line": words - chunk_lines[chunks].repeat(lengths)},
        {"chunk": chunks, "comments": comments, "below": below},
        {
            bad: Problem(cause, line - int(chunk_lines[chunks[bad]]), remedy)
            for bad, (line, cause) in faults.items()
        },
    )
    if not keep_heads:
        return found.adding(deps=deps) if old_graph == "always" else found
    return found.adding(
        deps=_blanked(deps, is_conllx | ~has_old_tree.repeat(lengths)),
        kept_head=heads,
        kept_label=Labels.of(columns["deprel"].strings()),
    )


def _first_lines(lines: ConlluLines, ended: list[bytes]) -> Int[np.ndarray, " chunks"]:
    sizes = np.array([*map(len, ended)]).reshape(-1, 2).sum(1)
    if len(lines.data) == sizes.sum():
        return lines.ends.searchsorted(offsets(sizes))
    return offsets(
        np.array([data.count(b"\n") + len(_CHUNK_END) for data in ended[::2]])
    )  # CRs have gone.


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


def _columns(lines: ConlluLines, words: Int[np.ndarray, " words"]) -> dict[str, Utf8]:
    first_marks, starts, columns = lines.first_mark[words], lines.starts[words], {}
    for place, name in enumerate(COLUMNS):
        ends = lines.marks[place:].take(first_marks)
        columns[name], starts = Utf8(lines.bytes, starts, ends - starts), ends + 1
    return columns


def _heads_to_keep(
    column: Utf8,
    words: Int[np.ndarray, " words"],
    sentence: Int[np.ndarray, " words"],
    faults: _Faults,
) -> Int[np.ndarray, " kept"]:
    """A sentence whose arcs cannot be kept joins the faults."""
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
    is_bad: Bool[np.ndarray, " sentences"],
    has_old_tree: Bool[np.ndarray, " sentences"],
) -> tuple[Utf8, Utf8, Utf8]:
    """Return each sentence's comments, what stands above each word, and what ends each sentence."""
    starts = np.where(lines.is_blank, lines.ends, lines.starts)
    stays = ~lines.is_blank | lines.ends_sentence
    stays[words] = False
    nodes = lines.other_tokens[lines.signs == ord(".")]
    stays[nodes] = (is_bad | has_old_tree)[sentence[nodes]]
    others = np.flatnonzero(stays)
    for line in others[lines.bytes.take(starts[others] + 2, mode="clip") == ord("r")].tolist():
        stays[line : line + 2] &= not _OLD_RANK.match(lines.data, starts[line])
    others = others[stays[others]]

    owners, next_words = sentence[others], words.searchsorted(others)
    first_words = offsets(lengths)[owners]
    is_below = next_words == first_words + lengths[owners]
    is_comment = ~is_below & (next_words == first_words) & ~lines.is_token[others]
    is_comment[1:] &= ~(lines.is_token[others[:-1]] & (owners[1:] == owners[:-1]))
    is_above = ~is_below & ~is_comment
    texts = Utf8(lines.bytes, starts[others], lines.ends[others] + 1 - starts[others])

    def merged(marks: Bool[np.ndarray, " n"], by: Int[np.ndarray, " n"], count: int) -> Utf8:
        return texts.take(np.flatnonzero(marks)).packed().merged(by[marks], count)

    return (
        merged(is_comment, owners, len(lengths)),
        merged(is_above, next_words, len(words)),
        merged(is_below, owners, len(lengths)),
    )


def _is_number(cells: Utf8) -> Bool[np.ndarray, " words"]:
    """In the ninth column, a bare number is CoNLL-X's PHEAD, and not DEPS."""
    is_number = np.zeros(len(cells), bool)
    # DEPS ends in a letter, or in a digit only after a colon.
    maybe = np.flatnonzero(cells.data.take(cells.starts + cells.sizes - 1) - ord("0") <= 9)
    is_number[maybe] = [*map(str.isdecimal, cells.take(maybe).strings())]
    return is_number


def _blanked(cells: Utf8, marks: Bool[np.ndarray, " words"]) -> Utf8:
    return cells.replaced(np.flatnonzero(marks), _BLANK)


def _without_confidence(misc: Utf8) -> Utf8:
    # Searching only this column, and only where it is long enough, keeps the usual case quick.
    long, entry = np.flatnonzero(misc.sizes >= len(f"{CONFIDENCE}=0")), f"{CONFIDENCE}="
    if entry.encode() not in misc.take(long).packed().data.tobytes():
        return misc
    cleaned = [
        "|".join(part for part in cell.split("|") if not part.startswith(entry)) or "_"
        for cell in misc.take(long).strings()
    ]
    return misc.replaced(long, Utf8.of(cleaned))
