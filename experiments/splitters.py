"""Compare sentence splitters and tokenisers on a treebank's raw text: F1, LAS and speed on one core.

It needs: pip install udtools spacy nltk blingfire somajo sentencex pysbd
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import swiftjax
from experiments.raw_text import paragraphs
from swiftjax.support.files import write_json
from swiftjax.text import tokenizer

Split = Callable[[str], list[str]]


def sentence_splitters() -> dict[str, Split]:
    nlp = import_module("spacy").blank("en")
    nlp.add_pipe("sentencizer")
    sentencex, blingfire = import_module("sentencex"), import_module("blingfire")
    return {
        "swiftjax": tokenizer.SPLITTER.tokenize,
        "nupunkt": import_module("nupunkt").sent_tokenize,
        "sentencex": lambda text: sentencex.segment("en", text),
        "spaCy": lambda text: [sentence.text for sentence in nlp(text).sents],
        "pySBD": import_module("pysbd").Segmenter().segment,
        "Bling Fire": lambda text: blingfire.text_to_sentences(text).split("\n"),
    }


def tokenizers() -> dict[str, Split]:
    spacy, blingfire = import_module("spacy").blank("en"), import_module("blingfire")
    nltk = import_module("nltk.tokenize").NLTKWordTokenizer()
    somajo = import_module("somajo").SoMaJo("en_PTB", split_sentences=False)
    return {
        "swiftjax": lambda text: [text[a:b] for a, b in tokenizer.split_words(text, 0, len(text))],
        "syntok": lambda text: [token.value for token in tokenizer.SYNTOK.tokenize(text)],
        "spaCy": lambda text: [token.text for token in spacy(text)],
        "NLTK": lambda text: [text[a:b] for a, b in nltk.span_tokenize(text)],
        "Bling Fire": lambda text: blingfire.text_to_words(text).split(),
        "SoMaJo": lambda text: [
            token.original_spelling or token.text
            for tokens in somajo.tokenize_text([text])
            for token in tokens
        ],
    }


def timed(split: Split, texts: list[str]) -> tuple[list[list[str]], float]:
    """Time one pass, since a second would find every word in the caches that some of them keep."""
    split("Warm up.")
    started = time.perf_counter()
    pieces = [split(text) for text in texts]
    seconds = time.perf_counter() - started
    return [[piece.strip() for piece in some if piece.strip()] for some in pieces], seconds


def official_f1(gold: Path, sentences: list[list[str]]) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        trees, parsed = swiftjax.load().parse(sentences), Path(folder, "parsed.conllu")
        parsed.write_text("".join(tree.to_tokenlist().serialize() for tree in trees), "utf-8")
        udeval = Path(sys.executable).with_name("udeval")
        table = subprocess.check_output([udeval, "-v", gold, parsed], text=True)
    rows = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    return {row[0]: float(row[3]) for row in rows if row[0] in ("Words", "Sentences", "LAS")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dev", type=Path, help="a CoNLL-U file")
    parser.add_argument("--out", type=Path, default=Path("experiments/results/splitters.json"))
    arguments = parser.parse_args()
    texts, to_words, results = paragraphs(arguments.dev), tokenizers(), {}

    def record(name: str, words: list[list[str]], seconds: float) -> None:
        rate = {"words_per_second": round(sum(map(len, words)) / seconds)}
        results[name] = official_f1(arguments.dev, words) | rate
        print(name, json.dumps(results[name]))

    splits = {name: timed(split, texts) for name, split in sentence_splitters().items()}
    sentences = {
        name: [one for some in found for one in some] for name, (found, _) in splits.items()
    }
    for name, split in to_words.items():
        record(f"words by {name}", *timed(split, sentences["swiftjax"]))
    for name, (_, seconds) in splits.items():
        record(f"sentences by {name}", timed(to_words["swiftjax"], sentences[name])[0], seconds)
    write_json(arguments.out, results)


if __name__ == "__main__":
    main()
