"""The benchmark's text: documents of ten sentences, handed out so that none is used twice."""

import json
import lzma
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Literal, NamedTuple

SENTENCES_PER_DOCUMENT = 10
SENTENCE_WORDS = range(15, 22)
"""The lengths of a sentence that gets a call of its own."""
DOCUMENT_WORDS = range(170, 231)
"""The lengths of a document that gets a call of its own."""
_WARM_UP_WORDS = 2000
_WORD = re.compile(r"\w+(?:[.,]\w+)*|['’]\w+|\S")
"""A rough tokenizer, for text that comes with no gold words."""


class Sentence(NamedTuple):
    text: str
    words: list[str]
    opens_paragraph: bool


class Document(NamedTuple):
    text: str
    sentences: list[Sentence]

    @classmethod
    def of(cls, sentences: list[Sentence]) -> "Document":
        """Join sentences, with a blank line between paragraphs."""
        pieces = [sentences[0].text]
        for sentence in sentences[1:]:
            pieces += ["\n\n" if sentence.opens_paragraph else " ", sentence.text]
        return cls("".join(pieces), sentences)


def word_count(documents: Sequence[Document]) -> int:
    return sum(len(sentence.words) for document in documents for sentence in document.sentences)


def _contents(path: Path) -> str:
    data = path.read_bytes()
    return (lzma.decompress(data) if path.suffix == ".xz" else data).decode()


def conllu_blocks(path: Path) -> list[str]:
    """Return the lines of each sentence of a CoNLL-U file, as one string."""
    return _contents(path).strip().split("\n\n")


def conllu_sentence(block: str) -> Sentence:
    """Return the sentence in some lines of CoNLL-U, which must have a `# text` comment."""
    (text,) = re.findall(r"(?m)^# text = (.*)", block)
    words = re.findall(r"(?m)^\d+\t([^\t]*)", block)
    return Sentence(text, words, "# newdoc" in block or "# newpar" in block)


def _record_sentences(path: Path) -> Iterator[Sentence]:
    """Yield the sentences of JSON Lines records that have `text`, and `sentences` as its spans."""
    for line in _contents(path).strip().split("\n"):
        record = json.loads(line)
        last_end = 0
        for start, end in record["sentences"]:
            text = record["text"][start:end]
            opens_paragraph = last_end == 0 or "\n" in record["text"][last_end:start]
            yield Sentence(text, _WORD.findall(text), opens_paragraph)
            last_end = end


def read_documents(path: Path) -> list[Document]:
    """Cut a file of CoNLL-U or JSON Lines, perhaps compressed with xz, into documents."""
    if ".jsonl" in path.suffixes:
        sentences = [sentence for sentence in _record_sentences(path) if sentence.words]
    else:
        sentences = [conllu_sentence(block) for block in conllu_blocks(path)]
    starts = range(0, len(sentences), SENTENCES_PER_DOCUMENT)
    return [Document.of(sentences[start : start + SENTENCES_PER_DOCUMENT]) for start in starts]


@dataclass(frozen=True)
class Workload:
    """The text of one round: what goes into each call, and how many words there are in all."""

    unit: Literal["sentence", "document", "corpus"]
    words: int


class Supply:
    """Documents in a fixed random order, each handed out at most once."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._unused = iter(random.Random(0).sample(documents, len(documents)))

    def take(self, workload: Workload) -> list[Document]:
        """Return new text with at least the workload's words. A sentence comes as a document."""
        return first_words(self._units(workload.unit), workload.words)

    def warm_up_text(self, workload: Workload) -> list[Document]:
        """Return a little new text, repeated to the workload's size.

        It makes batches as large as a round's, but leaves few words in any cache.
        """
        little = self.take(Workload(workload.unit, min(workload.words, _WARM_UP_WORDS)))
        return first_words(cycle(little), workload.words)

    def _units(self, unit: str) -> Iterator[Document]:
        for document in self._unused:
            if unit == "sentence":
                for sentence in document.sentences:
                    if len(sentence.words) in SENTENCE_WORDS:
                        yield Document.of([sentence])
            elif unit == "corpus" or word_count([document]) in DOCUMENT_WORDS:
                yield document


def first_words(documents: Iterator[Document], words: int) -> list[Document]:
    """Return the fewest leading documents that have so many words."""
    taken = []
    for document in documents:
        taken.append(document)
        words -= word_count([document])
        if words <= 0:
            return taken
    raise SystemExit("The text has run out. Give more with --text, or lower --rounds or --scale.")
