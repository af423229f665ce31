"""Measure swiftjax beside spaCy and UDPipe, and write the figures, a table and a plot."""

import argparse
import platform
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

from tqdm import tqdm

from experiments.bench import peers, report
from experiments.bench.timing import Worker, whole_process
from swiftjax.corpus.treebank import find_splits
from swiftjax.support.files import write_json
from swiftjax.support.machine import processor_name

SWIFTJAX = [sys.executable, "-m", "swiftjax"]
BUNDLED = Path(__file__).parents[2] / "swiftjax" / "data" / "en_ewt"
SPACY_BATCHES = (16, 32, 64, 256, 1000)
STAGES = ("reading", "features", "encoder", "device", "writing")
PRODUCTS = 20


class Bench:
    def __init__(
        self, treebank: Path, model: Path, spacy_model: str, work: Path, rounds: int
    ) -> None:
        (self.train, *_), dev = find_splits(treebank)
        self.treebank, self.dev, self.model, self.work, self.rounds = (
            treebank,
            dev or self.train,
            model,
            work,
            rounds,
        )
        self.peer_models = {"spacy": spacy_model, "udpipe": work / "udpipe.model"}
        self.dev_words, self.train_words = (
            sum(len(peers.words(sentence)) for sentence in peers.read(path))
            for path in (self.dev, self.train)
        )
        self.spacy_batch = SPACY_BATCHES[0]

    def prepare(self) -> None:
        """Make what is missing from the work folder: two small models, UDPipe's, and the corpora."""
        self.work.mkdir(parents=True, exist_ok=True)
        for system in ("asw", "aeS"):
            flags = [
                "--treebank",
                self.treebank,
                "--system",
                system,
                "--epochs",
                3,
                "--out",
                self.work / system,
            ]
            subprocess.run(
                [*SWIFTJAX, "train", *map(str, flags), "--resume"],
                check=True,
                stdout=subprocess.DEVNULL,
            )
        if not (self.work / "udpipe.model").exists():
            # In a child, since a process's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as child:
                child.submit(peers.train_udpipe, self.train, self.work / "udpipe.model").result()
        self.corpus_words = {size: self._write_corpus(size) for size in (1, 10**6, 10**7)}

    def _write_corpus(self, size: int) -> int:
        """Repeat the training file. It is far longer than a chunk, so no chunk holds a repeat."""
        count = 0
        sentences = [(peers.text([one]), len(peers.words(one))) for one in peers.read(self.train)]
        with (self.work / f"{size}.conllu").open("w", encoding="utf-8") as stream:
            for text, length in cycle(sentences):
                stream.write(text)
                if (count := count + length) >= size:
                    break
        return count

    def warm(self) -> dict[str, Any]:
        """Return the median words a second of each job, over rounds in which all take turns."""
        model, dev, words = self.model, self.dev, self.dev_words
        host = ("host_only", model, self.work / f"{10**6}.conllu", self.work / "output.conllu")
        with Worker(1) as one, Worker(2) as two, Worker(1) as peer:
            spacy = ("spacy", self.peer_models["spacy"], dev)
            self.spacy_batch = min(
                SPACY_BATCHES, key=lambda size: min(peer.seconds(*spacy, size) for _ in range(2))
            )
            jobs: dict[str, tuple[Worker, int, tuple[Any, ...]]] = {
                "spacy": (peer, words, (*spacy, self.spacy_batch)),
                "greedy": (one, words, ("parse", model, dev)),
                # The dev set is over too soon to show how two cores share the work.
                "one_core": (one, self.train_words, ("parse", model, self.train)),
                "two_cores": (two, self.train_words, ("parse", model, self.train)),
                "raw_text": (one, self.train_words, ("raw_text", model, self.train)),
                "beam_8": (one, words, ("parse", model, dev, 8)),
                "udpipe": (peer, words, ("udpipe", self.peer_models["udpipe"], dev, 0)),
                "arc_swift": (one, words, ("parse", self.work / "asw", dev)),
                "arc_eager": (one, words, ("parse", self.work / "aeS", dev)),
                "long": (one, 24_000, ("long_sentences", model, dev, 1000, 24)),
                "one_long": (one, words + 2000, ("long_sentences", model, dev, 2000, 1, True)),
                "host": (one, self.corpus_words[10**6], host),
                "host_two_cores": (two, self.corpus_words[10**6], host),
                **{stage: (one, words, ("stage", model, dev, stage)) for stage in STAGES},
                "ceiling": (
                    one,
                    PRODUCTS * 2048 * 512 * 512,
                    ("matrix_products", PRODUCTS, 2048, 512, 512),
                ),
            }
            rounds = [
                {
                    name: amount / worker.seconds(*job)
                    for name, (worker, amount, job) in jobs.items()
                }
                for _ in tqdm(range(self.rounds), "warm rounds")
            ]
            facts = one.call("facts", model, dev)
        return {
            "rates": {name: median(rates[name] for rates in rounds) for name in jobs},
            "spacy_batch": self.spacy_batch,
            **facts,
        }

    def accurate(self, model: Path | None) -> dict[str, float]:
        """Return its words a second in each precision. One pass each is slow enough to be steady."""
        if model is None:
            model = self.work / "accurate"
            flags = ["--preset", "accurate", "--epochs", "1", "--out", str(model), "--resume"]
            subprocess.run([*SWIFTJAX, "train", *flags], check=True, stdout=subprocess.DEVNULL)
        with Worker(1) as one:
            return {
                precision: self.dev_words / one.call("slow_parse", model, self.dev, precision)
                for precision in ("float32", "bfloat16")
            }

    def _file_to_file(self, name: str, size: int, cores: int = 1) -> dict[str, float]:
        source, target = self.work / f"{size}.conllu", self.work / "output.conllu"
        command: list[Any] = (
            [*SWIFTJAX, "parse", "--model", self.model, source, "-o", target]
            if name == "swiftjax"
            else [
                sys.executable,
                "-m",
                peers.__name__,
                name,
                self.peer_models[name],
                self.spacy_batch,
                source,
                target,
            ]
        )
        return whole_process(command, cores) | {"words": self.corpus_words[size]}

    def processes(self) -> dict[str, Any]:
        self._file_to_file("swiftjax", 10**6)  # Fills the compile cache.
        turns: list[tuple[str, int, int]] = [
            (name, 1, 1) for name in ("swiftjax", "spacy", "udpipe")
        ] * self.rounds
        for peer in ("spacy", "udpipe"):
            turns += [("swiftjax", 10**6, 1), ("swiftjax", 10**6, 2), (peer, 10**6, 1)]
        turns += [("swiftjax", 10**6, 1), ("swiftjax", 10**6, 2), ("swiftjax", 10**7, 2)]
        runs: dict[str, list[dict[str, float]]] = {}
        for turn in tqdm(turns, "whole processes"):
            runs.setdefault("/".join(map(str, turn)), []).append(self._file_to_file(*turn))
        runs["help"] = [
            whole_process([*SWIFTJAX, "train", "--help"], 1) for _ in range(self.rounds)
        ]
        return {
            name: {key: median(run[key] for run in same) for key in same[0]}
            for name, same in runs.items()
        }


def machine() -> dict[str, str]:
    packages = {name: version(name) for name in ("jax", "spacy", "ufal.udpipe")}
    return {
        "cpu": processor_name(),
        "python": platform.python_version(),
        **packages,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--treebank", type=Path, required=True, help="the folder of UD English EWT")
    parser.add_argument("--model", type=Path, default=BUNDLED)
    parser.add_argument(
        "--accurate", type=Path, help="an `accurate` model (default: one trained on the sample)"
    )
    parser.add_argument("--spacy-model", default="en_core_web_sm", help="a name or a folder")
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="needs about 4 GB")
    parser.add_argument("--out", type=Path, default=Path("experiments/results"))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    bench = Bench(
        arguments.treebank, arguments.model, arguments.spacy_model, arguments.work, arguments.rounds
    )
    bench.prepare()
    results: dict[str, Any] = {
        "machine": machine(),
        "warm": bench.warm(),
        "processes": bench.processes(),
    }
    results["accurate"] = bench.accurate(arguments.accurate)
    write_json(arguments.out / "bench.json", results)
    report.plot(results, arguments.out / "bench.png")
    print(report.table(results))


if __name__ == "__main__":
    main()
