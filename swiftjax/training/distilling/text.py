"""Choose the sentences of plain text that a teacher is to label."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from swiftjax.batch import Batch, as_spans
from swiftjax.formats.cleaning import clean_strings
from swiftjax.formats.readers import ReadOptions, read
from swiftjax.formats.segmentation import RawText
from swiftjax.formats.sources import Source
from swiftjax.parser import Parser
from swiftjax.trees.sentence import Sentence

_LONGEST = 100
"""The most words in a sentence that is kept."""
_SHARED_RUN = 8
"""A sentence that has this many words in a row in common with a dev one is left out."""

log = logging.getLogger(__name__)


def fingerprints(words: Sequence[str]) -> set[str]:
    """Return keys for finding overlap with held-out text.

    They are the letters and digits of the whole sentence, and of each run of `_SHARED_RUN` words.
    """
    bare = re.findall(r"[^\W_]+", " ".join(words).lower())
    runs = range(len(bare) - _SHARED_RUN + 1)
    return {"".join(bare), *("".join(bare[start : start + _SHARED_RUN]) for start in runs)}


def texts_of(paths: Iterable[Path]) -> Iterator[str]:
    """Yield the text in some files of any format, as it is written, a line or a paragraph at a time."""
    for path in paths:
        for chunk in Source.of(path).chunks():
            if isinstance(found := read([chunk], ReadOptions()), RawText):
                for one in found.chunks:
                    yield from one.content.splitlines()


def chosen_sentences(
    splitter: Parser, paths: Iterable[Path], dev: Iterable[Sentence]
) -> Iterator[list[str]]:
    """Yield the words of each distinct sentence that is not too long, and is unlike any dev sentence."""
    excluded = {key for tree in dev for key in fingerprints(clean_strings(tree.forms))}
    seen: set[int] = set()
    overlapping = 0
    chunks = (chunk for path in paths for chunk in Source.of(path).chunks())
    for batch in splitter.stream(chunks, task=None):
        for words in _sentences(batch):
            if 0 < len(words) <= _LONGEST and (key := hash(tuple(words))) not in seen:
                seen.add(key)
                if excluded.isdisjoint(fingerprints(words)):
                    yield words
                else:
                    overlapping += 1
    if overlapping:
        log.info(f"Sentences left out for being like a dev sentence: {overlapping:,}")


def _sentences(batch: Batch) -> Iterator[list[str]]:
    """Yield each sentence's words as a model looks them up, without any markup."""
    forms = clean_strings(as_spans(batch.words.form).strings())
    is_markup = batch.words.is_markup
    for start, length in zip(batch.first_words.tolist(), batch.lengths.tolist(), strict=True):
        places = range(start, start + length)
        yield [forms[place] for place in places if is_markup is None or not is_markup[place]]
