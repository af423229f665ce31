"""The time that first calls of many sizes lose to compiling, beside the last release."""

from bisect import bisect_left
from itertools import accumulate
from pathlib import Path
from statistics import median

from experiments.bench import peers
from experiments.bench.report import ratio
from experiments.bench.setting import bench_flags, machine, released
from experiments.bench.timing import Worker
from swiftjax.formats.treebank import find_splits
from swiftjax.support.files import write_json

SIZES = (10, 30, 100, 400, 4000, 40_000)
LONG_SENTENCE = "We saw " + "gulls and " * 98 + "terns."


def texts_of(train: Path) -> list[str]:
    """Raw text of about each size, and then one sentence of 200 words."""
    trees = [tree for tree in peers.read(train) if len(peers.words(tree)) >= 5]
    trees.insert(0, next(tree for tree in trees if len(peers.words(tree)) == SIZES[0]))
    totals = list(accumulate(len(peers.words(tree)) for tree in trees))
    counts = (bisect_left(totals, size) + 1 for size in SIZES)
    return [*("\n\n".join(map(peers.written, trees[:count])) for count in counts), LONG_SENTENCE]


def main() -> None:
    parser = bench_flags(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    ((train, *_), _), work = find_splits(arguments.treebank), arguments.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    texts, folders = texts_of(train), {"swiftjax": None, "release": released(work)}
    lost: dict[str, list[list[float]]] = {name: [] for name in folders}
    for _ in range(arguments.rounds):
        for name, folder in folders.items():
            with Worker(2, folder) as worker:
                lost[name].append(worker.call("first_calls", texts))
    write_json(arguments.out / "compiling.json", {"machine": machine(others=()), "seconds": lost})
    totals = {name: [*map(sum, rounds)] for name, rounds in lost.items()}
    print(f"Time lost to compiling, on two cores: {median(totals['swiftjax']):.1f} s")
    print(f"Against the release: {ratio(totals, 'swiftjax', 'release')}")


if __name__ == "__main__":
    main()
