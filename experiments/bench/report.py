"""The benchmark's figures as a Markdown table."""

from functools import partial
from statistics import median
from typing import Any


def _rates(results: dict[str, Any]) -> dict[str, float]:
    return {name: median(rates) for name, rates in results["warm"]["rates"].items()}


def ratio(rates: dict[str, list[float]], first: str, second: str) -> str:
    """The median and the range over rounds, since a round's jobs share its text and its noise."""
    each = [a / b for a, b in zip(rates[first], rates[second], strict=True)]
    return f"{median(each):.2f}× ({min(each):.2f} to {max(each):.2f})"


def table(results: dict[str, Any]) -> str:
    warm, runs, rates = results["warm"], results["processes"], _rates(results)
    names = ("swiftjax", "spacy", "udpipe")
    files, starts = ([runs[f"{name}/{size}/1"] for name in names] for size in (10**6, 1))
    side_by_side = {
        "Warm, words/s": [f"{rates[name]:,.0f}" for name in ("greedy", *names[1:])],
        "A million words from file to file, s": [f"{run['seconds']:.1f}" for run in files],
        "Peak memory in that, MB": [f"{run['megabytes']:.0f}" for run in files],
        "Whole process for one sentence, s": [f"{run['seconds']:.2f}" for run in starts],
    }

    against = partial(ratio, warm["rates"])

    def two_cores(name: str, size: int) -> str:
        one, two = (runs[f"{name}/{size}/{cores}"]["seconds"] for cores in (1, 2))
        return f"{one / two:.2f}× ({one:.1f} s and {two:.1f} s)"

    def megabytes(*keys: str) -> str:
        return " and ".join(f"{runs[key]['megabytes']:.0f}" for key in keys) + " MB"

    seconds = {stage: 1 / rates[stage] for stage in ("reading", "features", "encoder", "writing")}
    seconds["decode"] = 1 / rates["device"] - seconds["encoder"]
    ours = {
        "Two cores against one, 5 million words from file to file": two_cores(
            "swiftjax", 5 * 10**6
        ),
        "Time of beam 8 against greedy": against("greedy", "beam_8"),
        "Time of `--confidence` against greedy": against("greedy", "confidence"),
        "Time of arc-swift against arc-eager": against("arc_eager", "arc_swift"),
        "Time per word in 1,000-word sentences": against("greedy", "long"),
        "Peak memory on two cores, one and ten million words": megabytes(
            *(f"swiftjax/{size}/2" for size in (10**6, 10**7))
        ),
        "`--help`": f"{runs['help']['seconds']:.2f} s",
        "Microseconds a word": ", ".join(
            f"{stage} {1e6 * time:.2f}" for stage, time in seconds.items()
        ),
        "Multiply-adds a word, outside the loop": f"{warm['multiply_adds']:,}",
        "Ceiling of float32 products": f"{rates['ceiling'] / 1e9:.0f} billion multiply-adds a second",
    }
    lines = ["| One core | swiftjax | spaCy | UDPipe |", "|---|--:|--:|--:|"]
    lines += [f"| {name} | {' | '.join(cells)} |" for name, cells in side_by_side.items()]
    lines += [
        "",
        "| swiftjax | |",
        "|---|---|",
        *(f"| {name} | {cell} |" for name, cell in ours.items()),
    ]
    return "\n".join(lines)


def beside_release(results: dict[str, Any]) -> str:
    """The check that a change has cost no speed or memory."""
    lines = [
        f"Warm speed against the release: {ratio(results['warm']['rates'], 'greedy', 'release')}"
    ]
    for name, old in results["processes"].items():
        if name.startswith("release/"):
            _, words, cores = name.split("/")
            new = results["processes"][f"swiftjax/{words}/{cores}"]
            both = (f"{run['seconds']:.2f} s and {run['megabytes']:.0f} MB" for run in (new, old))
            lines.append(f"Words {words}, cores {cores}: {', against '.join(both)}")
    return "\n".join(lines)
