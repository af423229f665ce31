"""Write a block back with the predicted columns, and every other byte as it was."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from jaxtyping import Int

from swiftjax.corpus.reader import DEPREL, FEATS, HEAD, MISC, UPOS, XPOS, Block
from swiftjax.support.spans import offsets, ranges
from swiftjax.trees.predictions import GIVEN_LABEL, Predictions
from swiftjax.trees.sentence import MAX_WORDS

CONFIDENCE = "Confidence"

_TAG_COLUMNS = {"upos": UPOS, "xpos": XPOS, "feats": FEATS}
_GRADES = 1000
_OLD_RANK = re.compile(rb"(?m)^# rank = \d+\n# score = .*\n")
_COMMENTS = re.compile(rb"(#.*\n)*")
_WITH_CONFIDENCE = re.compile(rb"(?m)^(\d+(?:\t[^\t\n]*){8}\t)([^\r\n]*Confidence=[^\r\n]*)")

_Runs = tuple[Int[np.ndarray, " words"], Int[np.ndarray, " words"]]
"""Where a run of bytes starts and ends, for each word."""


def as_probability(value: float) -> str:
    return f"{value:.3f}"


def without_confidence(data: bytes) -> bytes:
    """Take an earlier parse's confidence out of MISC."""

    def cleaned(line: re.Match[bytes]) -> bytes:
        entries = [entry for entry in line[2].split(b"|") if not entry.startswith(b"Confidence=")]
        return line[1] + (b"|".join(entries) or b"_")

    return _WITH_CONFIDENCE.sub(cleaned, data) if b"Confidence=" in data else data


class BlockWriter:
    def __init__(self, tags: Mapping[str, Sequence[str]], labels: Sequence[str]) -> None:
        groups = {
            **tags,
            "heads": [f"{head}\t" for head in range(MAX_WORDS + 1)],
            "labels": labels,
            "confidence": [
                f"|{CONFIDENCE}={as_probability(grade / _GRADES)}" for grade in range(_GRADES + 1)
            ],
        }
        texts = [text.encode() for text in chain.from_iterable(groups.values())]
        self._texts = np.frombuffer(b"".join(texts), np.uint8)
        self._lengths = np.array([len(text) for text in texts])
        self._starts = offsets(self._lengths)
        sizes = np.array([len(group) for group in groups.values()])
        self._firsts = dict(zip(groups, offsets(sizes), strict=True))

    def write(self, block: Block, predictions: Predictions) -> bytes:
        """Gather the output from runs of old bytes, with each word's new values between them."""
        runs = self._runs(block, predictions)
        # Lines that are not words use only their first run.
        starts, ends = np.zeros((2, len(block.line_starts), len(runs)), np.intp)
        starts[:, 0], ends[:, 0] = block.line_starts, block.line_ends
        starts[block.word_lines], ends[block.word_lines] = (
            np.stack(side, axis=1) for side in zip(*runs, strict=True)
        )
        source = np.concatenate([block.data, self._texts])
        return source.take(ranges(starts.ravel(), (ends - starts).ravel())).tobytes()

    def write_ranked(self, block: Block, ranked: Sequence[Predictions]) -> bytes:
        """Write each sentence once for each of its trees, with comments for the rank and the score."""
        # One blank line follows each sentence, and only there can two newlines meet.
        versions = [
            self.write(block, replace(one, heads=one.heads.clip(0))).split(b"\n\n")
            for one in ranked
        ]
        output = versions[0].copy()
        scores = np.stack([np.asarray(one.scores) for one in ranked], axis=1).tolist()
        for number, of_sentence in zip(block.numbers.tolist(), scores, strict=True):
            output[number] = b"\n\n".join(
                _commented(versions[rank][number], f"# rank = {rank + 1}\n# score = {score:.4f}\n")
                for rank, score in enumerate(of_sentence)
                if score > -np.inf
            )
        return b"\n\n".join(output)

    def _runs(self, block: Block, found: Predictions) -> list[_Runs]:
        def new(group: str, numbers: Int[np.ndarray, " words"]) -> _Runs:
            texts = self._firsts[group] + numbers
            starts = len(block.data) + self._starts[texts]
            return starts, starts + self._lengths[texts]

        tabs, at, runs = block.tabs, block.line_starts[block.word_lines], []
        for name, column in _TAG_COLUMNS.items():
            if name in found.tags:
                runs += [(at, tabs[:, column - 1] + 1), new(name, found.tags[name])]
                at = tabs[:, column]
        labels, is_given = new("labels", found.labels), found.labels == GIVEN_LABEL
        labels[0][is_given], labels[1][is_given] = tabs[is_given, HEAD] + 1, tabs[is_given, DEPREL]
        runs += [(at, tabs[:, HEAD - 1] + 1), new("heads", found.heads), labels]
        at, line_ends = tabs[:, DEPREL], block.line_ends[block.word_lines]
        if found.confidence is not None:
            start, end = tabs[:, MISC - 1] + 1, line_ends - 1
            is_blank = end - start == (block.data[start] == ord("_"))
            first, last = new("confidence", np.rint(found.confidence * _GRADES).astype(np.intp))
            # A blank MISC goes, and so does the bar that would have followed it.
            runs += [(at, np.where(is_blank, start, end)), (first + is_blank, last)]
            at = end
        return [*runs, (at, line_ends)]


def _commented(sentence: bytes, comments: str) -> bytes:
    old = _COMMENTS.match(sentence)
    assert old is not None
    return _OLD_RANK.sub(b"", old[0]) + comments.encode() + sentence[old.end() :]
