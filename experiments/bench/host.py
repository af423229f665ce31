"""The section on how the host's work scales with cores, with the device's work left out.

Pieces and batches are an H100's. The ceiling on 16 cores is projected by Amdahl's law. The input and
the method are those of the release's own copy of this file, so that the figures can be compared.
"""

import json
import math
import os
import subprocess
import sys
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from experiments.bench.replay import host_only
from experiments.bench.setting import Setting
from experiments.bench.texts import conllu_blocks, conllu_sentence
from experiments.bench.timing import Worker
from experiments.gpu_program import H100_BYTES
from swiftjax.engine.tuning import for_accelerator
from swiftjax.formats.readers import estimated_words
from swiftjax.formats.sources import Source
from swiftjax.formats.treebank import find_splits
from swiftjax.storage.models import BUNDLED, load_model

_WORDS = 2 * 10**6
_PROJECTED_CORES = 16
_TO_FOLDER, _WORDS_PER_FILE = "records, to a folder", 500_000
_PARAGRAPH = 5
"""Sentences in a paragraph or a record."""


def _one_piece(path: Path, units: Sequence[tuple[str, int]]) -> int:
    """Write just enough units of text to fill a piece, and return their words.

    Copies of such a file make the same batches again and again, so the device need run only once.
    Any cache by word gains from the repeats, so the figures are an upper bound for such a host.
    """

    def weight(count: int) -> int:
        path.write_text("".join(text for text, _ in units[:count]), "utf-8")
        return sum(map(estimated_words, Source.of(path).chunks()))

    size = for_accelerator(load_model(BUNDLED), H100_BYTES).piece_words
    count = bisect_left(range(len(units)), size, key=weight)
    weight(count)  # The search may have written another count last.
    return sum(words for _, words in units[:count])


def _inputs(train: Path) -> dict[str, tuple[str, str, list[tuple[str, int]]]]:
    """Return each job's input and output, and the sentences or the paragraphs with their words."""
    blocks = conllu_blocks(train)
    trees = [conllu_sentence(block) for block in blocks]
    sentences = [
        (f"{block}\n\n", len(tree.words)) for block, tree in zip(blocks, trees, strict=True)
    ]
    groups = [trees[start : start + _PARAGRAPH] for start in range(0, len(trees), _PARAGRAPH)]
    texts = [
        (" ".join(tree.text for tree in some), sum(len(tree.words) for tree in some))
        for some in groups
    ]
    records = [
        (json.dumps({"id": n, "text": text}) + "\n", size) for n, (text, size) in enumerate(texts)
    ]
    return {
        "conllu": ("in.conllu", "out.conllu", sentences),
        "text": ("in.txt", "out.parquet", [(f"{text}\n\n", size) for text, size in texts]),
        "records": ("in.jsonl", "out.parquet", records),
        _TO_FOLDER: ("in.jsonl", "out.parquet", records),
    }


def _summary(words: int, rounds: list[list[dict[str, float]]]) -> dict[str, Any]:
    """Return the figures for one input, from each round's timings on two cores and on one."""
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


def host(setting: Setting, rounds: int) -> dict[str, Any]:
    """Time some parses from file to file, on one core and on two."""
    (train, *_), _ = find_splits(setting.treebank)
    results = {}
    with TemporaryDirectory() as folder, Worker(1) as one, Worker(2) as two:
        for name, (source, output, units) in _inputs(train).items():
            words = _one_piece(Path(folder, source), units)
            copies = math.ceil(_WORDS * setting.scale / words)
            target = Path(folder, f"{name}-{output}")
            words_per_file = _WORDS_PER_FILE if name == _TO_FOLDER else None
            if not words_per_file:
                target.symlink_to(os.devnull)  # The disk's speed is no part of the host's work.
            job = host_only, Path(folder, source), copies, target, words_per_file
            timings = [[two.call(*job), one.call(*job)] for _ in range(rounds)]
            results[name] = _summary(copies * words, timings)
    return results


def release_host(setting: Setting, rounds: int) -> dict[str, Any]:
    """Return the same figures for the release, from its own copy of this benchmark."""
    command = [sys.executable, "-m", "experiments.bench.host", "--treebank", str(setting.treebank)]
    command += ["--words", str(round(_WORDS * setting.scale)), "--rounds", str(rounds)]
    results = json.loads(subprocess.check_output(command, cwd=setting.release))
    del results["machine"]
    return results
