"""Write a block as CoNLL-U with the predicted columns, and every other byte as it was."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from swiftjax.formats.block import DEPREL, DEPS, FEATS, HEAD, LEMMA, MISC, UPOS, XPOS, Block
from swiftjax.formats.text_block import TextBlock, newdoc_comment
from swiftjax.support.byte_runs import ByteStore, Runs, Strings
from swiftjax.trees.predictions import GIVEN_LABEL, Predictions
from swiftjax.trees.sentence import MAX_WORDS
from swiftjax.trees.text_batch import Document

CONFIDENCE = "Confidence"
TAG_PLACES = {"upos": UPOS, "xpos": XPOS, "feats": FEATS}
ONLY_ONCE = r"(newdoc|newpar|parallel_id|global\.)"
"""Matches the start of the comments that a sentence's lesser trees must not repeat."""

_GRADES = 1000
_OLD_RANK = re.compile(rb"(?m)^# rank = \d+\n# score = .*\n")
_COMMENTS = re.compile(rb"(#.*\n)*")
_ONLY_ONCE = re.compile(rf"(?m)^#\s*{ONLY_ONCE}.*\n".encode())
_SENT_ID = re.compile(rb"(?m)^#\s*sent_id\s*=.*\S")


def as_probability(value: float) -> str:
    return f"{value:.3f}"


def rank_suffix(rank: int) -> str:
    """What a lesser tree adds to its sentence's id."""
    return f"-rank{rank}"


class BlockWriter:
    def __init__(self, tags: Mapping[str, Sequence[str]], labels: Sequence[str]) -> None:
        values = {TAG_PLACES[name]: known for name, known in tags.items()}
        values |= {HEAD: [*map(str, range(MAX_WORDS + 1))], DEPREL: labels}
        self._values = {
            column: Strings([f"\t{value}" for value in known]) for column, known in values.items()
        }
        grades = (as_probability(grade / _GRADES) for grade in range(_GRADES + 1))
        self._confidence = Strings([f"|{CONFIDENCE}={grade}" for grade in grades])

    def write(self, block: Block | TextBlock, found: Predictions) -> bytes | memoryview:
        store = ByteStore(block.data)
        numbers = {TAG_PLACES[name]: tags for name, tags in found.tags.items()}
        cells = {
            column: [store.add(self._values[column]).take(values)]
            for column, values in (numbers | {HEAD: found.heads, DEPREL: found.labels}).items()
        }
        if found.lemmas is not None:
            cells[LEMMA] = [store.merged(store.add(["\t"]), store.add_spans(found.lemmas))]
        if isinstance(block, Block):
            if (is_given := found.labels == GIVEN_LABEL).any():
                cells[DEPREL] = [cells[DEPREL][0].unless(is_given, block.cell(DEPREL))]
            cells |= _without_old_arcs(block, store)
        if found.confidence is not None:
            (misc,) = cells.get(MISC) or [block.misc(store)]
            grades = store.add(self._confidence).take(
                np.rint(found.confidence * _GRADES).astype(int)
            )
            is_blank = misc.sizes == 1 + (store.bytes_at(misc.starts + 1) == ord("_"))
            # Of a blank MISC only the tab stays, and no bar follows it.
            cells[MISC] = [
                Runs(misc.starts, np.where(is_blank, 1, misc.sizes)),
                Runs(grades.starts + is_blank, grades.sizes - is_blank),
            ]
        output = store.join(block.rows(store, cells)).data
        return (
            _OLD_RANK.sub(b"", output) if isinstance(block, Block) and _may_rank(block) else output
        )

    def write_ranked(self, block: Block | TextBlock, ranked: Sequence[Predictions]) -> bytes:
        """Write each sentence once for each of its trees, with comments for the rank and the score."""
        # One blank line follows each sentence, and only there can two newlines meet.
        versions = [
            bytes(self.write(block, replace(one, heads=one.heads.clip(0)))).split(b"\n\n")
            for one in ranked
        ]
        output = versions[0].copy()
        scores = np.stack([np.asarray(one.scores) for one in ranked], axis=1).tolist()
        for number, of_sentence in zip(block.numbers.tolist(), scores, strict=True):
            output[number] = b"\n\n".join(
                _ranked(versions[place][number], place + 1, score)
                for place, score in enumerate(of_sentence)
                if score > -np.inf
            )
        return b"\n\n".join(output)


def with_newdoc(conllu: bytes | memoryview, document: Document) -> bytes:
    """Open a document, unless the first sentence does so already or there is none."""
    text = bytes(conllu)
    is_settled = not text or re.match(rb"(#.*\n)*?#\s*newdoc", text)
    return text if is_settled else newdoc_comment(document).encode() + text


def _may_rank(block: Block) -> bool:
    starts = block.line_starts[block.data.take(block.line_starts, mode="clip") == ord("#")]
    return bool((block.data.take(starts + len("# "), mode="clip") == ord("r")).any())


def _without_old_arcs(block: Block, store: ByteStore) -> dict[int, list[Runs]]:
    """Clear what spoke of the old head: its confidence, and CoNLL-X's PHEAD and PDEPREL."""
    cells, misc = {}, block.cell(MISC)
    # Searching only this column, and only where it is long enough, keeps the usual case quick.
    long = np.flatnonzero(misc.sizes > len(CONFIDENCE) + 1)
    entries = store.join(misc.take(long)).tobytes()
    if b"Confidence=" in entries:
        cleaned = [
            b"|".join(one for one in cell.split(b"|") if not one.startswith(b"Confidence="))
            for cell in entries.split(b"\t")[1:]
        ]
        misc = Runs(misc.starts.copy(), misc.sizes)
        misc.starts[long], misc.sizes[long] = store.add([b"\t" + (one or b"_") for one in cleaned])
        cells[MISC] = [misc]
    if block.is_conllx.any():
        blank = store.add(["\t_"])
        cells[DEPS] = [block.cell(DEPS).unless(block.is_conllx, blank)]
        cells[MISC] = [misc.unless(block.is_conllx, blank)]
    return cells


def _ranked(sentence: bytes, rank: int, score: float) -> bytes:
    old = _COMMENTS.match(sentence)
    assert old is not None
    comments = old[0]
    if rank > 1:
        comments = _SENT_ID.sub(
            rb"\g<0>" + rank_suffix(rank).encode(), _ONLY_ONCE.sub(b"", comments)
        )
    return comments + f"# rank = {rank}\n# score = {score:.4f}\n".encode() + sentence[old.end() :]
