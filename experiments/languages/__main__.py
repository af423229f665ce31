"""Train swiftjax and UDPipe 1 on five treebanks, and compare them from raw text.

A model that is already in the work folder is not trained again.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from queue import Queue
from typing import Any

from tabulate import tabulate

from experiments.bench.texts import conllu_blocks, conllu_sentence
from experiments.bench.timing import Worker
from experiments.languages import udpipe
from experiments.languages.speed import warm_seconds
from experiments.languages.treebanks import LANGUAGES, Files, laid_out
from experiments.official import official_scores, run, validate
from experiments.raw_text import paragraphs
from swiftjax.support.files import write_json
from swiftjax.support.machine import processor_name

SYSTEMS = ("swiftjax", "udpipe")
SCORES = ("Words", "Sentences", "Lemmas", "LAS")


class Language:
    """One treebank with its work folder, in which both systems are trained, scored and timed."""

    def __init__(self, treebank: Path, work: Path) -> None:
        self.code = treebank.name.partition("_")[0]
        self.folder = work / treebank.name
        self.files: Files = laid_out(treebank, self.folder / "treebank")

    def model(self, system: str) -> Path:
        """Return the path of a system's trained model."""
        return self.folder / f"{system}.model"

    def training_seconds(self, system: str, free_cores: "Queue[int]") -> float:
        """Return the CPU time of training a system with its defaults on one core.

        It trains the model unless an earlier run has recorded that time.
        """
        record = self.folder / f"{system}.json"
        model = self.model(system)
        if not record.exists():
            commands: dict[str, list[Any]] = {
                "swiftjax": ["train", "--treebank", self.files.train.parent, "--out", model],
                "udpipe": [self.files.train, self.files.dev, model],
            }
            module = udpipe.__name__ if system == "udpipe" else system
            core = free_cores.get()
            log = record.with_suffix(".log")
            pinned = ["taskset", "-c", str(core), sys.executable, "-m", module, *commands[system]]
            try:
                with log.open("w") as said:
                    child = subprocess.Popen(pinned, stdout=said, stderr=said)
                    _, status, used = os.wait4(child.pid, 0)
            finally:
                free_cores.put(core)
            if status:
                raise SystemExit(f"training failed: see {log}")
            write_json(record, {"seconds": used.ru_utime + used.ru_stime})
        return json.loads(record.read_bytes())["seconds"]

    def scores(self, system: str, split: str) -> dict[str, float]:
        """Parse a split's raw text, and return the official scorer's F1."""
        gold = getattr(self.files, split)
        text = self.folder / f"{split}.txt"
        parsed = self.folder / f"{system}-{split}.conllu"
        text.write_text("\n\n".join(paragraphs(gold)), "utf-8")
        if system == "udpipe":
            parse = udpipe.load(self.model(system))
            parsed.write_text(parse(text.read_text("utf-8")), "utf-8")
        else:
            model = self.model(system)
            run("swiftjax", "parse", text, "--model", model, "--tags", "all", "-o", parsed)
            validate(parsed, self.code)
        return official_scores(gold, parsed, SCORES)

    def speed(self, system: str) -> float:
        """Return the warm throughput on one core, in words per second, on the training file's text."""
        words = sum(len(conllu_sentence(block).words) for block in conllu_blocks(self.files.train))
        text = "\n\n".join(paragraphs(self.files.train))
        with Worker(1) as worker:
            return words / worker.call(warm_seconds, system, self.model(system), text)


def table(results: dict[str, dict[str, dict[str, Any]]]) -> str:
    """Return the results, which are by language and then by system, as a Markdown table."""
    rows = [
        [language if system == SYSTEMS[0] else "", "UDPipe" if system == "udpipe" else system]
        + [f"{found[name]:.2f}" for name in SCORES]
        + [f"{found['speed']:,.0f}", f"{found['training'] / 60:.1f}"]
        for language, systems in results.items()
        for system, found in systems.items()
    ]
    headers = ["", "", *SCORES, "Words/s", "Training, min"]
    return tabulate(
        rows, headers, "pipe", disable_numparse=True, colalign=["left"] * 2 + ["right"] * 6
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebanks", type=Path, help="holds " + ", ".join(LANGUAGES.values()))
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--work", type=Path, default=Path("build/languages"))
    parser.add_argument("--out", type=Path, default=Path("experiments/results/languages.json"))
    parser.add_argument(
        "--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS, help="the other keeps its figures"
    )
    arguments = parser.parse_args()
    languages = {
        name: Language(arguments.treebanks / folder, arguments.work)
        for name, folder in LANGUAGES.items()
    }
    free_cores: Queue[int] = Queue()
    for core in os.sched_getaffinity(0):
        free_cores.put(core)
    with ThreadPoolExecutor(free_cores.qsize()) as pool:
        trainings = {
            (name, system): pool.submit(languages[name].training_seconds, system, free_cores)
            for name, system in product(languages, arguments.systems)
        }
    earlier = json.loads(arguments.out.read_bytes()) if arguments.out.exists() else {}
    if earlier.get("split") != arguments.split:
        earlier = {}
    results = {name: earlier.get(name, {}) for name in languages}
    for (name, system), seconds in trainings.items():
        language = languages[name]
        training = round(seconds.result())
        timed = {
            "speed": round(language.speed(system)),
            "training": training,
            "cpu": processor_name(),
        }
        results[name][system] = language.scores(system, arguments.split) | timed
    write_json(arguments.out, {"split": arguments.split, **results})
    print(table(results))


if __name__ == "__main__":
    main()
