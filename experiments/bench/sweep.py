"""The time of a small sweep from an empty compile cache, beside the last release."""

import os
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from experiments.bench.report import ratio
from experiments.bench.setting import SWIFTJAX, bench_flags, machine, released
from swiftjax.support.files import write_json
from swiftjax.support.machine import core_count

GRID = "--system asw aeS --seed 0 1 2 --epochs 5 --beam 1 4 8".split()


def seconds_of(treebank: Path, package: Path) -> float:
    with TemporaryDirectory() as folder:
        flags = ["--treebank", str(treebank.resolve()), "--out", f"{folder}/sweep", *GRID]
        environment, started = os.environ | {"XDG_CACHE_HOME": folder}, time.perf_counter()
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        command = [*SWIFTJAX, "sweep", *flags]
        subprocess.run(command, cwd=package, env=environment, check=True, capture_output=True)
        return round(time.perf_counter() - started, 1)


def main() -> None:
    parser = bench_flags(__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    packages = {
        "swiftjax": Path(__file__).parents[2],
        "release": released(arguments.work.resolve()),
    }
    seconds: dict[str, list[float]] = {name: [] for name in packages}
    for _ in range(arguments.rounds):
        for name, package in packages.items():
            seconds[name].append(seconds_of(arguments.treebank, package))
    results = {"machine": machine(others=()), "cores": core_count(), "seconds": seconds}
    write_json(arguments.out / "sweep.json", results)
    print(f"A sweep of six models on {core_count()} cores: {median(seconds['swiftjax']):.0f} s")
    print(f"Against the release: {ratio(seconds, 'swiftjax', 'release')}")


if __name__ == "__main__":
    main()
