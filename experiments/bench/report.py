"""The benchmark's figures as a Markdown table and a plot."""

import json
from pathlib import Path
from typing import Any

# Neither peer's LAS is measured here. docs/speed.md says where each comes from.
_SPACY_LAS, _UDPIPE_LAS = 82.0, 81.1
# The weights are not kept, so the LAS comes from the log of their training.
_ACCURATE_LOG = Path(__file__).parents[1] / "results" / "accurate" / "roberta-base.jsonl"


def table(results: dict[str, Any]) -> str:
    warm, runs = results["warm"], results["processes"]
    rates, names = warm["rates"], ("swiftjax", "spacy", "udpipe")
    files, starts = (
        [runs[f"{name}/{10**6}/1"] for name in names],
        [runs[f"{name}/1/1"] for name in names],
    )
    two_cores, huge = runs[f"swiftjax/{10**6}/2"], runs[f"swiftjax/{10**7}/2"]
    side_by_side = {
        "Warm, words/s": [f"{rates[name]:,.0f}" for name in ("greedy", "spacy", "udpipe")],
        "A million words from file to file, s": [f"{run['seconds']:.1f}" for run in files],
        "Peak memory in that, MB": [f"{run['megabytes']:.0f}" for run in files],
        "Whole process for one sentence, s": [f"{run['seconds']:.2f}" for run in starts],
    }

    seconds = {stage: 1 / rates[stage] for stage in ("reading", "features", "encoder", "writing")}
    seconds["decode"] = 1 / rates["device"] - seconds["encoder"]
    shares = ", ".join(
        f"{stage} {time / sum(seconds.values()):.0%}" for stage, time in seconds.items()
    )
    encoder_share = warm["multiply_adds"] * rates["encoder"] / rates["ceiling"]
    ours = {
        "Warm speed against spaCy": f"{rates['greedy'] / rates['spacy']:.1f}×",
        "File to file against spaCy, UDPipe": ", ".join(
            f"{run['seconds'] / files[0]['seconds']:.1f}×" for run in files[1:]
        ),
        "From raw text to trees, warm": f"{rates['raw_text']:,.0f} words/s",
        "`accurate` in float32, in bfloat16": "{float32:,.0f} and {bfloat16:,.0f} words/s".format(
            **results["accurate"]
        ),
        "Two cores against one, warm": f"{rates['two_cores'] / rates['one_core']:.2f}×",
        "Two cores against one, file to file": f"{files[0]['seconds'] / two_cores['seconds']:.2f}×",
        "Host work alone": f"{rates['host']:,.0f} words/s, {rates['host'] / rates['spacy']:.0f}× spaCy",
        "Host work alone, two cores against one": f"{rates['host_two_cores'] / rates['host']:.2f}×",
        "Time of beam 8 against greedy": f"{rates['greedy'] / rates['beam_8']:.2f}×",
        "Time of arc-swift against arc-eager": f"{rates['arc_eager'] / rates['arc_swift']:.2f}×",
        "Time per word in 1,000-word sentences": f"{rates['greedy'] / rates['long']:.2f}×",
        "Time per word with one 2,000-word sentence added": f"{rates['greedy'] / rates['one_long']:.2f}×",
        "Peak memory on two cores, a million words": f"{two_cores['megabytes']:.0f} MB",
        "Peak memory on two cores, ten million words": f"{huge['megabytes']:.0f} MB",
        "`--help`": f"{runs['help']['seconds']:.2f} s",
        "Shares of the time": shares,
        "Encoder multiply-adds a word": f"{warm['multiply_adds']:,}",
        "Matrix-product ceiling": f"{2 * rates['ceiling'] / 1e9:.0f} GFLOP/s",
        "Encoder's rate against the ceiling": f"{encoder_share:.0%}",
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


def plot(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    warm, rates = results["warm"], results["warm"]["rates"]
    accurate = max(json.loads(line)["las"] for line in _ACCURATE_LOG.read_bytes().splitlines())
    # A label, its side, the speed, the LAS and the colour.
    points = [
        ("swiftjax", 1, rates["greedy"], warm["las"], "C0"),
        ("swiftjax, beam 8", -1, rates["beam_8"], warm["las_beam_8"], "C0"),
        ("swiftjax, accurate", 1, results["accurate"]["float32"], accurate, "C0"),
        ("spaCy (LAS of a model trained on EWT)", 1, rates["spacy"], _SPACY_LAS, "C7"),
        ("UDPipe 1 (published LAS, EWT 2.5)", -1, rates["udpipe"], _UDPIPE_LAS, "C7"),
    ]
    figure = Figure(figsize=(7.6, 3.2), layout="constrained")
    axes = figure.subplots()
    for label, side, rate, las, colour in points:
        axes.scatter(rate, las, color=colour, s=50, zorder=2)
        place: dict[str, Any] = {"xytext": (8 * side, -3), "ha": "left" if side > 0 else "right"}
        axes.annotate(label, (rate, las), textcoords="offset points", **place)
    axes.set(xscale="log", xlim=(100, 10**6), ymargin=0.12)
    axes.set(xlabel="Words a second, warm, on one core", ylabel="LAS on English EWT")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)
