"""The peers, each in a process that imports nothing of ours.

python -m experiments.bench.peers spacy|udpipe MODEL BATCH INPUT OUTPUT
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from experiments.raw_text import paragraphs

SPACY_BATCHES = (16, 32, 64, 256, 1000)
CALLS = 200
Lines = list[list[str]]
"""A sentence's lines, split into columns."""


def read(path: Path) -> Iterator[Lines]:
    with path.open(encoding="utf-8") as stream:
        for is_blank, lines in groupby(stream, str.isspace):
            if not is_blank:
                yield [line.split("\t") for line in lines]


def words(sentence: Lines) -> Lines:
    return [columns for columns in sentence if columns[0].isdigit()]


def text(sentences: Iterable[Lines]) -> str:
    return "".join("".join(map("\t".join, sentence)) + "\n" for sentence in sentences)


def written(sentence: Lines) -> str:
    found = (line[0] for line in sentence if line[0].startswith("# text = "))
    return next(found).removeprefix("# text = ").strip()


class Spacy:
    def __init__(self, model: str) -> None:
        import spacy

        self.nlp = spacy.load(model, exclude=["ner", "lemmatizer", "attribute_ruler", "senter"])

    def job(self, sentences: list[Lines], batch: int) -> Callable[[], Any]:
        """Words in, heads out."""
        from spacy.tokens import Doc

        forms = [[columns[1] for columns in words(sentence)] for sentence in sentences]
        return lambda: list(
            self.nlp.pipe((Doc(self.nlp.vocab, words=one) for one in forms), batch_size=batch)
        )

    def annotate(self, sentences: list[Lines], batch: int) -> str:
        for sentence, doc in zip(sentences, self.job(sentences, batch)(), strict=True):
            for columns, token in zip(words(sentence), doc, strict=True):
                head = 0 if token.head.i == token.i else token.head.i + 1
                columns[4], columns[6], columns[7] = token.tag_, str(head), token.dep_
        return text(sentences)


class UDPipe:
    """Its tagger and greedy parser. It reads and writes CoNLL-U itself."""

    def __init__(self, model: str) -> None:
        from ufal import udpipe

        self.model = udpipe.Model.load(model)
        self.pipeline = udpipe.Pipeline(
            self.model, "conllu", udpipe.Pipeline.DEFAULT, "beam_search=1", "conllu"
        )

    def job(self, sentences: list[Lines], batch: int) -> Callable[[], Any]:
        conllu = text(sentences)
        return lambda: self.pipeline.process(conllu)

    def annotate(self, sentences: list[Lines], batch: int) -> str:
        return self.job(sentences, batch)()


def train_udpipe(treebank: Path, model: Path) -> None:
    """Train for one pass with the default sizes, which is enough to measure speed."""
    from ufal import udpipe

    reader, sentences = udpipe.InputFormat.newConlluInputFormat(), udpipe.Sentences()
    reader.setText(treebank.read_text(encoding="utf-8"))
    while reader.nextSentence(sentence := udpipe.Sentence()):
        sentences.push_back(sentence)
    options = ("none", "iterations=1", "iterations=1;structured_interval=0")
    model.write_bytes(
        udpipe.Trainer.train("morphodita_parsito", sentences, udpipe.Sentences(), *options)
    )


PEERS: dict[str, type[Spacy | UDPipe]] = {"spacy": Spacy, "udpipe": UDPipe}


def peer(name: str, model: str, batch: int) -> Callable[[Path], Callable[[], Any]]:
    loaded = PEERS[name](model)
    return lambda path: loaded.job(list(read(path)), batch)


def udpipe_from_text(model: str) -> Callable[[Path], Callable[[], str]]:
    """Its whole pipeline, with the settings that the model was trained for."""
    from ufal import udpipe

    loaded, default = udpipe.Model.load(model), udpipe.Pipeline.DEFAULT

    def work(path: Path) -> Callable[[], str]:
        # A pipeline does not keep its model alive, so it lasts only for the call.
        text = "\n\n".join(paragraphs(path))
        return lambda: udpipe.Pipeline(loaded, "tokenize", default, default, "conllu").process(text)

    return work


def spacy_documents(model: str, batch: int) -> Callable[[Path], Callable[[], Any]]:
    """Tags, features, lemmas and trees for each paragraph, in memory and with nothing written."""
    import spacy

    nlp = spacy.load(model, exclude=["ner"])

    def work(path: Path) -> Callable[[], Any]:
        texts = paragraphs(path)
        return lambda: list(nlp.pipe(texts, batch_size=batch))

    return work


def spacy_one_at_a_time(model: str) -> Callable[[Path], Callable[[], Any]]:
    import spacy

    return partial(call_on_each, spacy.load(model, exclude=["ner"]))


def call_on_each(parse: Callable[[str], Any], path: Path) -> Callable[[], Any]:
    """Parse the text of some short sentences, each in a call of its own."""
    short = (one for one in read(path) if 5 <= len(words(one)) <= 15)
    texts = [*map(written, islice(short, CALLS))]
    assert len(texts) == CALLS
    return lambda: [parse(text) for text in texts]


def main(name: str, model: str, batch: str, source: str, target: str) -> None:
    parser, sentences = PEERS[name](model), read(Path(source))
    with open(target, "w", encoding="utf-8") as output:
        while some := list(islice(sentences, 2048)):
            output.write(parser.annotate(some, int(batch)))


if __name__ == "__main__":
    main(*sys.argv[1:])
