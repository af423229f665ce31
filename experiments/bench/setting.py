"""What the benchmarks run on: the machine, the last release, and a new text for each round."""

import argparse
import platform
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from experiments.bench import peers
from swiftjax.support.machine import processor_name

SWIFTJAX = (sys.executable, "-m", "swiftjax")
RELEASE = "b79d93e"


def bench_flags(about: str | None) -> argparse.ArgumentParser:
    """Those of every benchmark that runs the release too."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--treebank", type=Path, required=True, help="the folder of a UD treebank")
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="needs up to 4 GB")
    parser.add_argument("--out", type=Path, default=Path("experiments/results"))
    return parser


def machine(others: Sequence[str] = ("spacy", "ufal.udpipe")) -> dict[str, str]:
    packages = {name: version(name) for name in ("jax", *others)}
    return {"cpu": processor_name(), "python": platform.python_version(), **packages}


def released(work: Path) -> Path:
    """Unpack the release's package, and return the folder that holds it."""
    (folder := work / RELEASE).mkdir(exist_ok=True)
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "swiftjax"], cwd=Path(__file__).parents[2]
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def slices(treebank: Path, work: Path, count: int) -> Iterator[tuple[Path, int]]:
    """Write each of `count` parts of a file in turn, and yield it with its number of words."""
    sentences, path = list(peers.read(treebank)), work / "slice.conllu"
    for some in np.array_split(np.arange(len(sentences)), count):
        path.write_text(peers.text(sentences[number] for number in some), encoding="utf-8")
        yield path, sum(len(peers.words(sentences[number])) for number in some)
