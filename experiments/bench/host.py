"""How the host's work scales with cores, with the device's left out. Prints JSON.

Pieces and batches are an H100's. The ceiling on 16 cores is projected by Amdahl's law.
"""

import argparse
import json
import os
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from experiments.bench import peers
from experiments.bench.setting import machine
from experiments.bench.timing import Worker
from experiments.gpu_program import H100_BYTES
from swiftjax.engine.tuning import for_accelerator
from swiftjax.formats.readers import estimated_words
from swiftjax.formats.sources import Source
from swiftjax.formats.treebank import find_splits
from swiftjax.storage.models import BUNDLED, load_model
from swiftjax.support.files import write_json

_PROJECTED_CORES = 16
_PARAGRAPH = 5
"""Sentences in a paragraph or a record."""


def _one_piece(path: Path, units: Sequence[tuple[str, int]]) -> int:
    """Write just enough units of text to fill a piece, and return their words.

    Copies of such a file make the same batches again and again, so the device need run only once.
    The host keeps nothing from one piece to the next, so the repeats do not help it.
    """

    def weight(count: int) -> int:
        path.write_text("".join(text for text, _ in units[:count]), "utf-8")
        return sum(map(estimated_words, Source.of(path).chunks()))

    size = for_accelerator(load_model(BUNDLED), H100_BYTES).piece_words
    weight(count := bisect_left(range(len(units)), size, key=weight))
    return sum(words for _, words in units[:count])


def _inputs(train: Path) -> dict[str, tuple[str, str, list[tuple[str, int]]]]:
    """Return each job's input and output, and the sentences or the paragraphs with their words."""
    trees = list(peers.read(train))
    sentences = [(peers.text([tree]), len(peers.words(tree))) for tree in trees]
    groups = [trees[start : start + _PARAGRAPH] for start in range(0, len(trees), _PARAGRAPH)]
    texts = [
        (" ".join(map(peers.written, some)), sum(len(peers.words(tree)) for tree in some))
        for some in groups
    ]
    records = [
        (json.dumps({"id": n, "text": text}) + "\n", size) for n, (text, size) in enumerate(texts)
    ]
    return {
        "conllu": ("in.conllu", "out.conllu", sentences),
        "text": ("in.txt", "out.parquet", [(f"{text}\n\n", size) for text, size in texts]),
        "records": ("in.jsonl", "out.parquet", records),
    }


def _summary(words: int, rounds: list[list[dict[str, float]]]) -> dict[str, Any]:
    gains = [one["seconds"] / two["seconds"] for two, one in rounds]
    rate = words / median(one["seconds"] for _, one in rounds)
    serial = median(two["serial_seconds"] / two["cpu_seconds"] for two, _ in rounds)
    # What the workers cost is counted, by starting from the work that two cores did.
    seconds = median(two["cpu_seconds"] for two, _ in rounds)
    ceiling = words / seconds / (serial + (1 - serial) / _PROJECTED_CORES)
    return {
        "words_per_second": round(rate),
        "two_cores_over_one": round(median(gains), 2),
        "range": [round(min(gains), 2), round(max(gains), 2)],
        "serial_share": round(serial, 3),
        f"projected_words_per_second_on_{_PROJECTED_CORES}_cores": round(ceiling, -4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--treebank", type=Path, required=True, help="the folder of UD English EWT")
    parser.add_argument("--out", type=Path, help="also write the figures to this file")
    parser.add_argument("--words", type=int, default=8 * 10**6)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    (train, *_), _ = find_splits(arguments.treebank)
    results: dict[str, Any] = {}
    with TemporaryDirectory() as folder, Worker(1) as one, Worker(2) as two:
        for name, (source, output, units) in _inputs(train).items():
            words = _one_piece(Path(folder, source), units)
            copies = -(-arguments.words // words)
            # The disk's speed is no part of the host's work.
            (target := Path(folder, f"{name}-{output}")).symlink_to(os.devnull)
            job = "host_only", Path(folder, source), copies, target
            rounds = [[worker.call(*job) for worker in (two, one)] for _ in range(arguments.rounds)]
            results[name] = _summary(copies * words, rounds)
    results["machine"] = machine(others=())
    if arguments.out:
        write_json(arguments.out, results)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
