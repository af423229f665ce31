"""Score the two English models, and time `en-accurate` beside the latest release's."""

from pathlib import Path
from statistics import median

from experiments.bench import peers, report
from experiments.bench.setting import bench_flags, machine, released
from experiments.bench.timing import Worker
from swiftjax.formats.treebank import find_splits
from swiftjax.support.files import write_json
from swiftjax.support.machine import has_bfloat16

_ROUNDS, _EVERY = 3, 4
"""A round parses every fourth sentence of the dev set."""


def speeds(dev: Path, work: Path) -> dict[str, list[float]]:
    """Return the words a second of each, in rounds in which they take turns."""
    release, text = released(work), work / "quarter.conllu"
    sentences = list(peers.read(dev))[::_EVERY]
    text.write_text(peers.text(sentences), encoding="utf-8")
    words = sum(len(peers.words(one)) for one in sentences)
    with Worker(1) as new, Worker(1, release) as old:
        jobs = {
            "en-accurate": (new, "en-accurate", "auto"),
            "release": (old, "en-accurate", "auto"),
        }
        if has_bfloat16():
            jobs["float32"] = new, "en-accurate", "float32"
        _, *rounds = (
            {
                name: words / worker.seconds(text, "parse", parser, 1, precision)
                for name, (worker, parser, precision) in jobs.items()
            }
            for _ in range(_ROUNDS + 1)
        )
    return {name: [round(rates[name], 1) for rates in rounds] for name in jobs}


def main() -> None:
    parser = bench_flags(__doc__)
    arguments = parser.parse_args()
    _, dev = find_splits(arguments.treebank)
    if dev is None:
        parser.error(f"{arguments.treebank} has no dev set")
    arguments.work.mkdir(parents=True, exist_ok=True)
    rates = speeds(dev, arguments.work.resolve())
    with Worker(2) as both:
        searches = {
            "greedy": ("en-fast", 1),
            "beam_8": ("en-fast", 8),
            "en-accurate": ("en-accurate", 1),
        }
        las = {name: both.call("las", dev, *search) for name, search in searches.items()}
    write_json(arguments.out / "models.json", {"machine": machine(()), "rates": rates, "las": las})
    report.plot(arguments.out)
    for name, each in rates.items():
        print(f"{name}: {median(each):,.0f} words/s, {report.ratio(rates, name, 'release')}")


if __name__ == "__main__":
    main()
