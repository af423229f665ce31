"""Measure an English model on raw text: EWT in each layout, science, law, and text as a PDF gives it."""

import argparse
import json
import lzma
import random
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

import swiftjax
from experiments.raw_text import LAYOUTS, paragraphs
from swiftjax import Parser
from swiftjax.formats.treebank import read_trees
from swiftjax.support.tables import Table
from swiftjax.training.scoring import raw_text_scores

_LIGATURES = {"ffi": "ﬃ", "ffl": "ﬄ", "ff": "ﬀ", "fi": "ﬁ", "fl": "ﬂ"}
_COLUMNS = 72


def typeset(paragraph: str, rng: random.Random) -> str:
    """Return a paragraph with ligatures, in lines that end inside a word wherever one can be broken."""
    lines = [""]
    for word in paragraph.split():
        room = _COLUMNS - len(lines[-1])
        if len(word) > room and lines[-1]:
            cuts = [found.end() for found in re.finditer(r"[a-z]-(?=[a-z])", word[:room])]
            if re.fullmatch(r"[A-Za-z][a-z]{5,}[.,]?", word) and room > 3:
                cut = rng.randint(2, min(room - 1, len(word) - 4))
                lines[-1] += word[:cut] + "-"
                word = word[cut:]
            elif cuts and "/" not in word:
                lines[-1] += word[: cuts[-1]]
                word = word[cuts[-1] :]
            lines.append("")
        lines[-1] += word + " "
    text = "\n".join(map(str.rstrip, lines))
    return re.sub("|".join(_LIGATURES), lambda found: _LIGATURES[found[0]], text)


def typeset_agreement(parser: Parser, texts: Sequence[str]) -> float:
    """Return the per cent of words that have the same lemma and UPOS once their text is typeset."""
    rng = random.Random(0)
    both = (parser.pipe_text(some) for some in (texts, [typeset(text, rng) for text in texts]))
    same = total = 0
    for documents in zip(*both, strict=True):
        plain, other = ([(w.lemma, w.upos) for tree in trees for w in tree] for trees in documents)
        blocks = SequenceMatcher(None, plain, other, autojunk=False).get_matching_blocks()
        same += sum(block.size for block in blocks)
        total += len(plain)
    return 100 * same / total


def versus_ending_sentences(parser: Parser, decisions: Path) -> float:
    """Return the per cent of the `v.` in court decisions that end a sentence."""
    records = lzma.decompress(decisions.read_bytes()).splitlines()
    texts = [json.loads(record)["text"] for record in records]
    wrong = total = 0
    for text, trees in zip(texts, parser.pipe_text(texts, tags="none"), strict=True):
        stops = {found.end() for found in re.finditer(r"\bv\.", text)}
        wrong += len(stops & {tree.spans[-1][1] for tree in trees})
        total += len(stops)
    return 100 * wrong / total


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("ewt", type=Path, help="EWT's dev or test file")
    flags.add_argument("genres", type=Path, help="the folder of CRAFT and the court decisions")
    flags.add_argument("--model")
    arguments = flags.parse_args()
    parser = swiftjax.load(arguments.model, precision="float32")
    ewt, craft = arguments.ewt, arguments.genres / "craft-dev.conllu.xz"
    texts = {f"EWT, {name}": (ewt, layout(paragraphs(ewt))) for name, layout in LAYOUTS.items()}
    texts["CRAFT dev"] = craft, "\n\n".join(paragraphs(craft))
    rows = []
    for name, (path, text) in texts.items():
        scores = raw_text_scores(parser, list(read_trees(path, partial=True)), [text])
        keys = ["sentences", "words_f1"] + (["upos", "lemmas", "uas", "las"] if path == ewt else [])
        rows.append([name, *(f"{scores[key]:.2f}" for key in keys), *[""] * (6 - len(keys))])
    print(Table(["Text", "Sentences", "Words", "UPOS", "Lemmas", "UAS", "LAS"], rows).markdown())
    print(f"Same lemma and UPOS when typeset: {typeset_agreement(parser, paragraphs(ewt)):.2f}%")
    decisions = arguments.genres / "decisions.jsonl.xz"
    print(f"`v.` that end a sentence: {versus_ending_sentences(parser, decisions):.2f}%")


if __name__ == "__main__":
    main()
