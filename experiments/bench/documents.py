"""Measure the work that starts from raw text and documents, beside the last release and spaCy."""

import json
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from tabulate import tabulate
from tqdm import tqdm

from experiments.bench import peers
from experiments.bench.report import ratio
from experiments.bench.setting import SWIFTJAX, bench_flags, machine, released, slices
from experiments.bench.timing import Worker, whole_process
from experiments.raw_text import paragraphs
from swiftjax.formats.treebank import find_splits
from swiftjax.support.files import write_json

FILES = 400
COPIES = (5, 50)
"""Of EWT's training text, which make a million words and ten million."""
_MILLION = ("million", "million_two_cores")
_TEN_MILLION = ("ten_million", "ten_million_two_cores")


def warm(train: Path, work: Path, spacy: str, rounds: int) -> dict[str, list[float]]:
    """Return each job's rates, in rounds in which all take turns on a new text."""
    with Worker(1) as one, Worker(1) as peer, Worker(1, released(work)) as old:
        first, _ = next(iter(slices(train, work, rounds + 1)))
        batch = peer.quickest(peers.SPACY_BATCHES, first, "spacy_documents", spacy)
        jobs: dict[str, tuple[Any, ...]] = {
            "raw_text": (one, "raw_text", None),
            "release_raw_text": (old, "raw_text", None),
            "all_tags": (one, "raw_text", None, "all"),
            "spacy_documents": (peer, "spacy_documents", spacy, batch),
            "documents": (one, "documents", False),
            "joined": (one, "documents", True),
            "calls": (one, "one_at_a_time", None),
            "release_calls": (old, "one_at_a_time", None),
            "spacy_calls": (peer, "spacy_one_at_a_time", spacy),
        }
        for tags in ("upos", "all"):  # No shape must compile in a timed round.
            one.call("warm_up_for_text", tags)
        old.call("warm_up_long_text")
        _, *timed = (
            {
                name: (peers.CALLS if name.endswith("calls") else words)
                / worker.seconds(text, *job)
                for name, (worker, *job) in jobs.items()
            }
            for text, words in tqdm(slices(train, work, rounds + 1), "warm rounds", rounds + 1)
        )
    return {name: [round(rates[name], 1) for rates in timed] for name in jobs}


def _write_inputs(train: Path, work: Path) -> list[Path]:
    """Return the small files."""
    texts = paragraphs(train)
    for copies in COPIES:
        with (work / f"{copies}.jsonl").open("w", encoding="utf-8") as stream:
            for number, text in enumerate(islice(cycle(texts), copies * len(texts))):
                print(json.dumps({"id": number, "text": text}), file=stream)
    (work / "small").mkdir(exist_ok=True)
    few = np.array(texts[: 4 * FILES], object)
    for number, some in enumerate(np.array_split(few, FILES)):
        (work / "small" / f"{number}.txt").write_text("\n\n".join(some), "utf-8")
    (work / "joined.txt").write_text("\n\n".join(few), "utf-8")
    return [work / "small" / f"{number}.txt" for number in range(FILES)]


def processes(train: Path, work: Path, rounds: int) -> dict[str, dict[str, float]]:
    small, (million, ten_million) = _write_inputs(train, work), COPIES
    words = sum(len(peers.words(one)) for one in peers.read(train))
    # The inputs, the output's name, the cores and the times to run it.
    turns = {
        "small_files": (small, "out.conllu", 1, rounds),
        "one_file": ([work / "joined.txt"], "out.conllu", 1, rounds),
        "million": ([work / f"{million}.jsonl"], "out.parquet", 1, 3),
        "million_two_cores": ([work / f"{million}.jsonl"], "out.parquet", 2, 3),
        "ten_million": ([work / f"{ten_million}.jsonl"], "out.parquet", 1, 1),
        "ten_million_two_cores": ([work / f"{ten_million}.jsonl"], "out.parquet", 2, 1),
    }

    def run(name: str) -> dict[str, float]:
        inputs, output, cores, _ = turns[name]
        (work / output).unlink(missing_ok=True)
        found = whole_process([*SWIFTJAX, "parse", *inputs, "-o", work / output], cores)
        return found | {"bytes": (work / output).stat().st_size}

    for name in ("small_files", "one_file", *_MILLION):  # Fills the compile cache.
        run(name)
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in turns}
    order = [name for done in range(max(rounds, 3)) for name in turns if done < turns[name][-1]]
    for name in tqdm(order, "whole processes"):
        runs[name].append(run(name))
    found = {
        name: {key: median(one[key] for one in same) for key in same[0]}
        for name, same in runs.items()
    }
    for names, copies in zip((_MILLION, _TEN_MILLION), COPIES, strict=True):
        for name in names:
            found[name]["words"] = words * copies
    return found


def table(results: dict[str, Any]) -> str:
    each, runs = results["rates"], results["processes"]
    rates = {name: median(some) for name, some in each.items()}
    one, two, ten, ten_on_two = (runs[name] for name in (*_MILLION, *_TEN_MILLION))
    spacy = rates["spacy_documents"]

    def beside_spacy(run: dict[str, float]) -> str:
        rate = run["words"] / run["seconds"]
        return f"{rate:,.0f} words/s, {rate / spacy:.1f}× spaCy"

    small, whole = (runs[name]["seconds"] for name in ("small_files", "one_file"))
    calls = (f"{1000 / rates[name]:.2f}" for name in ("calls", "spacy_calls"))
    rows = {
        "Warm from raw text": f"{rates['raw_text']:,.0f} words/s",
        "With all tags and lemmas": f"{rates['all_tags']:,.0f} words/s",
        "One short sentence a call": "{} ms. spaCy: {}".format(*calls),
        "Time of `pipe_text` against the text joined": ratio(each, "joined", "documents"),
        f"Time of {FILES} files against one": f"{small / whole:.2f}× ({small:.1f} s and {whole:.1f} s)",
        "spaCy's `nlp.pipe`, warm": f"{spacy:,.0f} words/s",
        "JSON Lines to Parquet, a million words": beside_spacy(one),
        "The same, ten million words": beside_spacy(ten),
        "The same on two cores": f"{ten_on_two['words'] / ten_on_two['seconds']:,.0f} words/s",
        "Peak memory, one and ten million words": (
            "{:.0f} and {:.0f} MB. On two cores, {:.0f} and {:.0f}".format(
                *(run["megabytes"] for run in (one, ten, two, ten_on_two))
            )
        ),
        "Parquet written for a word": f"{ten['bytes'] / ten['words']:.1f} bytes",
    }
    return tabulate(rows.items(), ["One core, unless it says two", ""], "github")


def main() -> None:
    parser = bench_flags(__doc__)
    parser.add_argument("--spacy-model", default="en_core_web_sm", help="a name or a folder")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    ((train, *_), _), work = find_splits(arguments.treebank), arguments.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {
        "machine": machine(),
        "rates": warm(train, work, arguments.spacy_model, arguments.rounds),
        "processes": processes(train, work, arguments.rounds),
    }
    write_json(arguments.out / "documents.json", results)
    print(table(results), end="\n\n")
    for job in ("raw_text", "calls"):
        print(
            f"Speed of {job} against the release:", ratio(results["rates"], job, f"release_{job}")
        )


if __name__ == "__main__":
    main()
