"""What enhanced dependencies and Markdown add to the time from text to table, on one core."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import swiftjax
from experiments.bench.report import ratio
from experiments.bench.setting import bench_flags, machine
from experiments.raw_text import paragraphs
from swiftjax.formats.treebank import find_splits
from swiftjax.support.files import write_json
from swiftjax.support.machine import allowed_cores, keep_to_cores

ROOT = Path(__file__).parents[2]
_COPIES_OF_DOCS = 8
_PARAGRAPHS_PER_DOCUMENT = 20


def main() -> None:
    parser = bench_flags(__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    keep_to_cores(allowed_cores()[:1])
    (train, *_), _ = find_splits(arguments.treebank)
    some = paragraphs(train)
    size = _PARAGRAPHS_PER_DOCUMENT
    prose = ["\n\n".join(some[start : start + size]) for start in range(0, len(some), size)]
    docs = [path.read_text("utf-8") for path in sorted(ROOT.glob("docs/*.md"))] * _COPIES_OF_DOCS
    jobs: dict[str, tuple[Sequence[str], dict[str, Any]]] = {
        "prose": (prose, {}),
        "prose, enhanced": (prose, {"enhanced": True}),
        "prose, as Markdown": (prose, {"markdown": True}),
        "docs": (docs, {}),
        "docs, as Markdown": (docs, {"markdown": True}),
    }
    seconds: dict[str, dict[str, list[float]]] = {}
    for precision in ("auto", "float32"):
        ours = swiftjax.load(precision=precision)
        own = seconds.setdefault(precision, {name: [] for name in jobs})
        for number in range(1 + arguments.rounds):
            for name, (texts, options) in jobs.items():
                started = time.perf_counter()
                ours.table(texts, **options)
                if number > 0:  # The first round compiles.
                    own[name].append(round(time.perf_counter() - started, 4))
        for name in jobs:
            baseline, _, option = name.partition(",")
            if option:
                print(f"{name}, precision {precision}: {ratio(own, name, baseline)}")
    write_json(arguments.out / "extras.json", {"machine": machine(others=()), "seconds": seconds})


if __name__ == "__main__":
    main()
