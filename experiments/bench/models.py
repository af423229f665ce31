"""Time and score the English models in each precision, beside spaCy and the latest release."""

from pathlib import Path
from statistics import median
from typing import Any

from tabulate import tabulate
from tqdm import tqdm

from experiments.bench import peers
from experiments.bench.report import ratio
from experiments.bench.setting import bench_flags, machine, released, slices
from experiments.bench.timing import Worker
from swiftjax.formats.treebank import find_splits
from swiftjax.storage.models import NAMED
from swiftjax.support.files import write_json
from swiftjax.support.machine import has_bfloat16

_SPACY, _ROUNDS, _WARM_UPS = "en_core_web_sm", 5, 1
_SLOW, _SLOW_SHARE = "en-accurate", 10
"""It parses a tenth of each round's text."""
_SPACY_LAS = 82.0
"""It is not measured here. docs/speed.md says where it comes from."""
_PRECISIONS = ("float32", "bfloat16") if has_bfloat16() else ("float32",)


def speeds(train: Path, work: Path) -> dict[str, list[float]]:
    """Return words a second by `parser/precision/job`, in rounds in which all take turns on a new text."""
    with Worker(1) as new, Worker(1) as peer, Worker(1, released(work)) as old:
        first, _ = next(slices(train, work, 2 * _ROUNDS))
        jobs: dict[str, tuple[Any, ...]] = {}
        for name, *job in (("heads", "peer", "spacy", _SPACY), ("text", "spacy_documents", _SPACY)):
            jobs[f"spaCy/{name}"] = peer, *job, peer.quickest(peers.SPACY_BATCHES, first, *job)
        for precision in _PRECISIONS:
            for name, worker, model in [
                ("release", old, None),
                *((one, new, one) for one in NAMED),
            ]:
                jobs[f"{name}/{precision}/heads"] = worker, "parse", model, 1, precision
                jobs[f"{name}/{precision}/text"] = worker, "text_to_table", model, precision
        rates: dict[str, list[float]] = {name: [] for name in jobs}
        for name, (worker, *job) in jobs.items():  # No shape must compile in a timed round.
            if not name.startswith((_SLOW, "spaCy")):
                worker.seconds(train, *job)
        count = _WARM_UPS + _ROUNDS
        (small := work / "slow").mkdir(exist_ok=True)
        for whole in tqdm(slices(train, work, count), "rounds", count):
            part = next(slices(whole[0], small, _SLOW_SHARE))
            for name, (worker, *job) in jobs.items():
                text, words = part if name.startswith(_SLOW) else whole
                rates[name].append(round(words / worker.seconds(text, *job), 1))
    return {name: each[_WARM_UPS:] for name, each in rates.items()}


def table(results: dict[str, Any]) -> str:
    rates = results["rates"]

    def cells(name: str) -> list[str]:
        return [
            cell
            for job in ("text", "heads")
            for cell in (
                f"{median(rates[f'{name}/{job}']):,.0f}",
                ratio(rates, f"{name}/{job}", f"spaCy/{job}"),
            )
        ]

    rows = [[*name.split("/"), f"{las:.2f}", *cells(name)] for name, las in results["las"].items()]
    spacy = [f"{median(rates[f'spaCy/{job}']):,.0f}" for job in ("text", "heads")]
    rows.append(["spaCy", "float32", "", spacy[0], "", spacy[1], ""])
    headers = [
        "",
        "Products",
        "Dev LAS",
        "Text to table",
        "Against spaCy",
        "Words to heads",
        "Against spaCy",
    ]
    return tabulate(rows, headers, "github", disable_numparse=True)


def plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    rates = {name: median(each) for name, each in results["rates"].items()}
    figure = Figure(figsize=(7.6, 3.2), layout="constrained")
    axes = figure.subplots()
    for precision, fill in zip(_PRECISIONS, ("C0", "white"), strict=False):
        names = [f"{model}/{precision}" for model in NAMED]
        points = [rates[f"{name}/text"] for name in names], [results["las"][name] for name in names]
        axes.scatter(*points, s=50, facecolor=fill, edgecolor="C0", zorder=2, label=precision)
    axes.scatter(rates["spaCy/text"], _SPACY_LAS, s=50, color="C7", zorder=2)
    places = {
        one: (rates[f"{one}/float32/text"], results["las"][f"{one}/float32"]) for one in NAMED
    }
    places["spaCy (LAS of a model trained on EWT)"] = rates["spaCy/text"], _SPACY_LAS
    for label, place in places.items():
        axes.annotate(label, place, xytext=(0, 8), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlim=(300, 10**6), ymargin=0.15, ylabel="LAS on English EWT, dev")
    axes.set_xlabel("Words a second from raw text to a full analysis, on one core")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="lower left")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = bench_flags(__doc__)
    arguments = parser.parse_args()
    (train, *_), dev = find_splits(arguments.treebank)
    if dev is None:
        parser.error(f"{arguments.treebank} has no dev set")
    arguments.work.mkdir(parents=True, exist_ok=True)
    rates = speeds(train, arguments.work.resolve())
    with Worker(2) as both:
        las = {
            f"{model}/{precision}": both.call("las", dev, model, precision)
            for precision in _PRECISIONS
            for model in NAMED
        }
    results = {"machine": machine(("spacy",)), "rates": rates, "las": las}
    write_json(arguments.out / "models.json", results)
    plot(results, arguments.out / "bench.png")
    print(table(results), end="\n\n")
    for name in rates:
        if name.startswith("en-fast/"):
            print(
                f"{name} against the release:",
                ratio(rates, name, name.replace("en-fast", "release")),
            )


if __name__ == "__main__":
    main()
