"""Measure swiftjax beside its last release, spaCy and UDPipe, and write the figures and a table."""

import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

from tqdm import tqdm

from experiments.bench import peers, report
from experiments.bench.setting import SWIFTJAX, bench_flags, machine, released, slices
from experiments.bench.timing import Worker, whole_process
from swiftjax.formats.treebank import find_splits
from swiftjax.support.files import write_json

BUNDLED = Path(__file__).parents[2] / "swiftjax" / "data" / "en_ewt"
STAGES = ("reading", "features", "encoder", "device", "writing")
PRODUCTS = 20
SIZES = (1, 10**6, 5 * 10**6, 10**7)


class Bench:
    def __init__(
        self, treebank: Path, model: Path, spacy_model: str, work: Path, rounds: int
    ) -> None:
        (self.train, *_), dev = find_splits(treebank)
        self.treebank, self.dev, self.model, self.work, self.rounds = (
            treebank,
            dev or self.train,
            model,
            work.resolve(),
            rounds,
        )
        self.peer_models = {"spacy": spacy_model, "udpipe": work / "udpipe.model"}
        self.spacy_batch = peers.SPACY_BATCHES[0]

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
                "--no-splitter",
                "--no-lemmas",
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
        self.corpus_words = {size: self._write_corpus(size) for size in SIZES}
        self.release = released(self.work)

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
        """Return each job's rates, in rounds in which all take turns on a new text."""
        model, spacy = self.model, self.peer_models["spacy"]
        with Worker(1) as one, Worker(1) as peer, Worker(1, self.release) as old:
            self.spacy_batch = peer.quickest(peers.SPACY_BATCHES, self.dev, "peer", "spacy", spacy)
            # A worker, the job, and how much it does if that is not the round's words.
            jobs: dict[str, tuple[Worker, tuple[Any, ...], int | None]] = {
                "spacy": (peer, ("peer", "spacy", spacy, self.spacy_batch), None),
                "greedy": (one, ("parse", model), None),
                "release": (old, ("parse", None), None),
                "beam_8": (one, ("parse", model, 8), None),
                "confidence": (one, ("parse", model, 1, "auto", True), None),
                "udpipe": (peer, ("peer", "udpipe", str(self.peer_models["udpipe"]), 0), None),
                "arc_swift": (one, ("parse", self.work / "asw", 1, "float32"), None),
                "arc_eager": (one, ("parse", self.work / "aeS", 1, "float32"), None),
                "long": (one, ("long_sentences", model, 1000, 16), 16_000),
                **{stage: (one, ("stage", model, stage), None) for stage in STAGES},
                "ceiling": (one, ("matrix_products", PRODUCTS, 2048, 512, 512), PRODUCTS * 2**29),
            }
            # A shape that the first text does not need must not compile in a timed round.
            for worker, (name, *arguments), _ in jobs.values():
                if name == "parse":
                    worker.call("warm_up", self.dev, *arguments)
            texts = slices(self.train, self.work, self.rounds + 1)
            _, *rounds = (
                {
                    name: (amount or words) / worker.seconds(text, *job)
                    for name, (worker, job, amount) in jobs.items()
                }
                for text, words in tqdm(texts, "warm rounds", self.rounds + 1)
            )
            facts = one.call("facts", model)
        rates = {name: [round(rates[name], 1) for rates in rounds] for name in jobs}
        return {"rates": rates, "spacy_batch": self.spacy_batch, **facts}

    def _file_to_file(self, name: str, size: int, cores: int = 1) -> dict[str, float]:
        source, target = self.work / f"{size}.conllu", self.work / "output.conllu"
        command: list[Any]
        if name in peers.PEERS:
            flags = name, self.peer_models[name], self.spacy_batch, source, target
            command = [sys.executable, "-m", peers.__name__, *flags]
        else:
            command = [*SWIFTJAX, "parse", source, "-o", target, "--tags", "upos"]
            command += ["--model", self.model.resolve()] * (name != "release")
        target.unlink(missing_ok=True)  # Replacing it would time the freeing of its blocks too.
        # `python -m` looks in its own folder first.
        folder = self.release if name == "release" else None
        return whole_process(command, cores, folder) | {"words": self.corpus_words[size]}

    def processes(self) -> dict[str, Any]:
        ours = [(name, 10**6, cores) for name in ("swiftjax", "release") for cores in (1, 2)]
        starts = [(name, 1, 1) for name in ("swiftjax", "release", "spacy", "udpipe")]
        for turn in ours + starts:  # Fills the compile caches.
            self._file_to_file(*turn)
        large = [("swiftjax", 5 * 10**6, cores) for cores in (1, 2)]
        turns = starts * 3 + ours + large + [("spacy", 10**6, 1)] + large
        turns += [("udpipe", 10**6, 1), *ours, *large, ("swiftjax", 10**7, 2)]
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


def main() -> None:
    parser = bench_flags(__doc__)
    parser.add_argument("--model", type=Path, default=BUNDLED)
    parser.add_argument("--spacy-model", default="en_core_web_sm", help="a name or a folder")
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
    write_json(arguments.out / "bench.json", results)
    print(report.table(results), report.beside_release(results), sep="\n\n")


if __name__ == "__main__":
    main()
