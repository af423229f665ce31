"""The sections that time whole commands, beside the last release."""

import csv
import html
import json
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from experiments.bench.setting import ROOT, Setting
from experiments.bench.texts import Document, Sentence, Supply, Workload, word_count
from experiments.bench.timing import Timings, empty_compile_cache, in_turns, time_command

_CORPUS_WORDS = 200_000
_NOT_IN_RELEASE = ("csv", "html")
INPUT_FORMATS = (
    "text",
    "markdown",
    "lines",
    "tokens",
    "conllu",
    "jsonl",
    "parquet",
    *_NOT_IN_RELEASE,
)
_TRAINING = "--system asw --epochs 20 --patience 0".split()
_SWEEP = "--system asw aeS --seed 0 1 2 --epochs 5 --beam 1 4 8".split()


def _conllu(sentence: Sentence) -> str:
    lines = (f"{number}\t{word}" + "\t_" * 8 for number, word in enumerate(sentence.words, 1))
    return "\n".join(lines) + "\n"


def _html(document: Document) -> str:
    """Return a document's paragraphs as HTML, with a link on each long word that has a capital."""
    linked = re.sub(
        r"\b[A-Z][a-z]{6,}\b", r'<a href="/wiki/\g<0>">\g<0></a>', html.escape(document.text)
    )
    return '<div class="post"><p>' + linked.replace("\n\n", "</p>\n<p>") + "</p></div>"


def write_input(path: Path, input_format: str, documents: Sequence[Document]) -> None:
    """Write documents in one of the `parse` command's input formats."""
    records = [{"id": number, "text": one.text} for number, one in enumerate(documents)]
    if input_format == "parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
        return
    if input_format == "csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("id", "text"), *(one.values() for one in records)])
        return
    sentences = [sentence for document in documents for sentence in document.sentences]
    lines = {
        "text": (document.text + "\n" for document in documents),
        "markdown": (document.text + "\n" for document in documents),
        "lines": (" ".join(sentence.text.split()) for sentence in sentences),
        "tokens": (" ".join(sentence.words) for sentence in sentences),
        "conllu": map(_conllu, sentences),
        "jsonl": map(json.dumps, records),
        "html": map(_html, documents),
    }
    path.write_text("\n".join(lines[input_format]) + "\n", "utf-8")


def _on_one_core(setting: Setting, command: Sequence[object], rounds: int) -> Timings:
    is_new = any(word in _NOT_IN_RELEASE for word in command)
    timings: Timings = {name: [] for name in (["swiftjax"] if is_new else setting.packages)}
    for _, name in in_turns(list(timings), rounds):
        timings[name].append(time_command(command, setting.packages[name], cores=1))
        for output in setting.work.glob("output.*"):
            output.unlink()  # Replacing it would time the freeing of its blocks too.
    return timings


def commands(setting: Setting, rounds: int) -> dict[str, Timings]:
    """Time `parse` for each format, and `evaluate`. Every process is new, so rounds share a text."""
    supply = Supply(setting.documents)
    texts = {
        "A sentence": supply.take(Workload("sentence", 1)),
        "A document": supply.take(Workload("document", 1)),
        "A corpus": supply.take(setting.workload("corpus", _CORPUS_WORDS)),
    }
    cases = [(size, "text", "conllu") for size in ("A sentence", "A document")]
    cases += [("A corpus", input_format, "conllu") for input_format in INPUT_FORMATS]
    cases += [("A corpus", "jsonl", "parquet")]
    results = {}
    for size, input_format, output_format in tqdm(cases, "commands", disable=None):
        source = setting.work / "input"
        write_input(source, input_format, texts[size])
        command = ["swiftjax.parse", source, "--input-format", input_format]
        command += ["-o", setting.work / f"output.{output_format}"]
        if input_format == "text":  # The first case of each size fills the compile cache.
            _on_one_core(setting, command, rounds=1)
        name = f"{size} of {word_count(texts[size]):,} words, {input_format} to {output_format}"
        results[name] = _on_one_core(setting, command, rounds)

    (gold,) = setting.treebank.glob("*test.conllu")
    parsed = setting.work / "parsed.conllu"
    time_command(["swiftjax.parse", gold, "-o", parsed], ROOT, cores=1)
    evaluate = ["swiftjax.evaluate", gold, parsed]
    results["`evaluate`, the treebank's test set"] = _on_one_core(setting, evaluate, rounds)
    return results


def _from_empty_cache(setting: Setting, command: Sequence[object], rounds: int) -> Timings:
    """Time a command on two cores, with a new `--out` folder and compile cache for each run."""
    timings: Timings = {name: [] for name in setting.packages}
    for _, name in in_turns(list(timings), rounds):
        with empty_compile_cache(), TemporaryDirectory() as folder:
            whole = [*command, "--out", Path(folder, "out")]
            timings[name].append(time_command(whole, setting.packages[name], cores=2))
    return timings


def training(setting: Setting, rounds: int) -> Timings:
    """Time a whole training run of 20 epochs. It is long, so it runs once, whatever `rounds` is."""
    command = ["swiftjax.train", "--treebank", setting.treebank, *_TRAINING]
    return _from_empty_cache(setting, command, rounds=1)


def sweep(setting: Setting, rounds: int) -> Timings:
    """Time a sweep of six small models."""
    treebank = setting.sweep_treebank or setting.treebank
    return _from_empty_cache(setting, ["swiftjax.sweep", "--treebank", treebank, *_SWEEP], rounds)
