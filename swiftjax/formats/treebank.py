"""Annotated sentences, for training and scoring."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.block import DEPREL, FEATS, FORM, HEAD, LEMMA, MISC, UPOS, XPOS, Block
from swiftjax.formats.chunks import CHUNK_BYTES, cut_chunks
from swiftjax.formats.reader import read_block
from swiftjax.formats.streams import name_of, read_pieces
from swiftjax.trees.sentence import MultiwordToken, Parse, Sentence, find_cycle, head_number

_RANGE = re.compile(rb"(\d{1,9})-(\d{1,9})\t([^\t]*).*\t(.*)")


def as_conllu(sentences: Sequence[Sentence], parses: Sequence[Parse]) -> bytes:
    """Write the sentences' words, multiword tokens and XPOS, with the parses' tags and trees."""
    lines = []
    for sentence, parse in zip(sentences, parses, strict=True):
        words = zip(
            sentence.forms, parse.upos, sentence.xpos, parse.heads, parse.deprels, strict=True
        )
        tokens = {token.first: token for token in sentence.multiword_tokens}
        for number, (form, upos, xpos, head, label) in enumerate(words, 1):
            if token := tokens.get(number):
                lines.append(f"{number}-{token.last}\t{token.form}" + "\t_" * 8 + "\n")
            lines.append(f"{number}\t{form}\t_\t{upos}\t{xpos}\t_\t{head}\t{label}\t_\t_\n")
        lines.append("\n")
    return "".join(lines).encode()


def read_trees(path: Path, max_words: int | None = None) -> Iterator[Sentence]:
    """Yield a file's sentences. Each word needs a head, and no heads may form a cycle."""
    for chunk in cut_chunks(read_pieces(path, CHUNK_BYTES), name_of(path)):
        block = read_block(chunk, max_words)
        if block.problems:
            raise block.problems[0]
        wanted = (FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL)
        columns = [block.column(one).strings() for one in wanted]
        word_lines = (block.word_lines + chunk.first_line).tolist()
        misc = [
            bytes(block.data[a + 1 : a + n]).decode()
            for a, n in zip(*block.cell(MISC), strict=True)
        ]
        end = 0
        for length, tokens in zip(block.lengths.tolist(), _multiword_tokens(block), strict=True):
            start, end = end, end + length
            forms, lemmas, upos, xpos, feats, heads, deprels = (one[start:end] for one in columns)
            lines = word_lines[start:end]
            tree = _checked_heads(heads, chunk.source, lines)
            above = range(block.word_lines[start - 1] if start else 0, block.word_lines[start])
            texts = (
                bytes(block.data[block.line_starts[n] : block.line_ends[n] - 1]) for n in above
            )
            comments = [text.decode() for text in texts if text.startswith(b"#")]
            yield Sentence(
                chunk.source,
                lines,
                forms,
                upos,
                xpos,
                tree,
                deprels,
                feats,
                tokens,
                lemmas,
                misc[start:end],
                comments,
            )


def _multiword_tokens(block: Block) -> list[tuple[MultiwordToken, ...]]:
    """Return those of each sentence. Only the few lines that may be ranges are looked at."""
    found: list[tuple[MultiwordToken, ...]] = [()] * len(block.lengths)
    first_bytes = block.data.take(block.line_starts, mode="clip")
    may_be_range = (first_bytes >= ord("0")) & (first_bytes <= ord("9"))
    may_be_range[block.word_lines] = False
    lines = np.flatnonzero(may_be_range)
    next_words = np.searchsorted(block.word_lines, lines)
    sentences = np.searchsorted(np.cumsum(block.lengths), next_words, side="right")
    for line, sentence in zip(lines.tolist(), sentences.tolist(), strict=True):
        match = _RANGE.match(block.data[block.line_starts[line] : block.line_ends[line]].tobytes())
        if match and sentence < len(found):
            found[sentence] += (
                MultiwordToken(int(match[1]), int(match[2]), match[3].decode(), match[4].decode()),
            )
    return found


def _checked_heads(column: Sequence[str], source: str, lines: Sequence[int]) -> list[int]:
    for text, line in zip(column, lines, strict=True):
        if head_number(text, len(column)) is None:
            raise InputError(
                source, line, f"HEAD is {text[:20]!r}, not a number from 0 to {len(column)}"
            )
    heads = [int(text) for text in column]
    if cycle := find_cycle(heads):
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
