"""Train variants of the `fast` preset, and measure each one's dev LAS and speed on one core."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from experiments.bench.timing import Worker
from swiftjax.corpus.treebank import find_splits, read_trees
from swiftjax.files import write_json

_TWO_LAYERS = "--hidden-size 64 --parser-layers 1"
VARIANTS = {
    "fast": "",
    "lstm-3x56": "--hidden-size 56",
    "lstm-2x64": _TWO_LAYERS,
    "lstm-2x64-averaged": f"{_TWO_LAYERS} --average-decay 0.998",
    "sru-3x64": "--architecture sru --hidden-size 64",
    "cnn-4x128": "--architecture cnn --hidden-size 64 --tagger-layers 2 --dropout 0.1",
    "teacher": "--hidden-size 128 --dense-size 128 --embedding-size 128 --dropout 0.33 --learning-rate 0.004",
    # Students also train on the teacher's parses. The last is the bundled model.
    "student-2x64": f"{_TWO_LAYERS} --epochs 12",
    "student": "--min-count 5 --epochs 14 --dropout 0.2 --average-decay 0.999",
}


def run(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True)


def train(name: str, gold: list[Path], dev: Path | None, work: Path) -> None:
    files = gold
    if name.startswith("student"):
        files = [*gold, work / "silver.conllu"]
        if not files[-1].exists():
            run("experiments.distil", work / "teacher", gold[0], files[-1])
    run(
        "swiftjax.train",
        "--train",
        *files,
        "--dev",
        dev,
        "--out",
        work / name,
        "--resume",
        "--no-pseudo-projective",
        *VARIANTS[name].split(),
    )


def measure(dev: Path, work: Path, out: Path) -> None:
    words, results = sum(map(len, read_trees(dev))), {}
    with Worker(1) as worker:
        rounds = [
            {name: worker.seconds("parse", work / name, dev) for name in VARIANTS} for _ in range(7)
        ]
        for name, flags in VARIANTS.items():
            rate = words / median(seconds[name] for seconds in rounds)
            results[name] = {
                "flags": flags,
                **worker.call("facts", work / name, dev),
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
    gold, dev = find_splits(arguments.treebank)
    if dev is None:
        parser.error("the treebank has no dev set")
    for name in arguments.train_only or VARIANTS:
        train(name, gold, dev, arguments.work)
    if not arguments.train_only:
        measure(dev, arguments.work, arguments.out)


if __name__ == "__main__":
    main()
