"""Train variants of the `fast` preset, and measure each one's dev LAS and speed on one core."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from experiments.bench.timing import Worker
from swiftjax.formats.treebank import find_splits, read_trees
from swiftjax.support.files import write_json

_TWO_LAYERS = "--hidden-size 64 --parser-layers 1"
VARIANTS = {
    "fast": "",
    "lstm-3x56": "--hidden-size 56",
    "lstm-2x64": _TWO_LAYERS,
    "lstm-2x64-averaged": f"{_TWO_LAYERS} --average-decay 0.998",
    "sru-3x64": "--architecture sru --hidden-size 64",
    "cnn-4x128": "--architecture cnn --hidden-size 64 --tagger-layers 2 --dropout 0.1",
    "lstm-3x128": "--hidden-size 128 --dense-size 128 --embedding-size 128 --dropout 0.33 "
    "--learning-rate 0.004",
}


def train(name: str, treebank: Path, work: Path) -> None:
    flags = ["--treebank", treebank, "--out", work / name, "--resume", "--no-pseudo-projective"]
    flags += ["--scorer", "additive", "--no-once-only", "--no-sparse-updates"]
    command = [sys.executable, "-m", "swiftjax.train", *map(str, flags), *VARIANTS[name].split()]
    subprocess.run(command, check=True)


def measure(dev: Path, work: Path, out: Path) -> None:
    words, results = sum(map(len, read_trees(dev))), {}
    with Worker(1) as worker:
        rounds = [
            {name: worker.seconds(dev, "parse", work / name) for name in VARIANTS} for _ in range(8)
        ][1:]  # The first compiles.
        for name, flags in VARIANTS.items():
            rate = words / median(seconds[name] for seconds in rounds)
            results[name] = {
                "flags": flags,
                "las": worker.call("las", dev, work / name, 1),
                **worker.call("facts", work / name),
                "words_per_second": rate,
            }
            print(name, json.dumps(results[name]))
    write_json(out, results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--treebank", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("build/fast-study"))
    parser.add_argument("--out", type=Path, default=Path("experiments/results/fast-study.json"))
    parser.add_argument(
        "--train-only",
        nargs="+",
        choices=VARIANTS,
        metavar="NAME",
        help="train these, and measure nothing",
    )
    arguments = parser.parse_args()
    _, dev = find_splits(arguments.treebank)
    if dev is None:
        parser.error("the treebank has no dev set")
    for name in arguments.train_only or VARIANTS:
        train(name, arguments.treebank, arguments.work)
    if not arguments.train_only:
        measure(dev, arguments.work, arguments.out)


if __name__ == "__main__":
    main()
