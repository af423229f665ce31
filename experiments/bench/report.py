"""The benchmark's results as Markdown."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

from tabulate import tabulate

from experiments.bench.timing import Timings

Rounds = list[dict[str, float]]
"""One job's measurements."""

_METHOD = """\
Jobs take turns on one pinned core, unless a table says otherwise. A ratio is one of speeds, so more \
is better. It is the median over rounds, with the range in brackets. The text is a shuffled mix of the \
files that the last table names, in documents of ten sentences, and is new to the process in every \
round. A sentence has 15 to 21 words and a document 170 to 230. spaCy runs without NER."""

# The work, its target, its section and unit, and the pairs of a job and its baseline.
_TARGETS: list[tuple[str, float, str, str | None, list[tuple[str, str]]]] = [
    (
        "Text to table, against the release, in each precision (default; float32)",
        1.4,
        "batches",
        "corpus",
        [("table", "release"), ("table, float32", "release, float32")],
    ),
    (
        "The same, against spaCy without NER, with default settings",
        17,
        "batches",
        "corpus",
        [("table", "spaCy")],
    ),
    (
        "One sentence of about 18 words a call, against spaCy",
        2,
        "calls",
        "sentence",
        [("swiftjax", "spaCy")],
    ),
    (
        "One 200-word document a call, against the release",
        3,
        "calls",
        "document",
        [("swiftjax", "release")],
    ),
    (
        "16 threads sending sentences, against one thread",
        2.5,
        "threads",
        "sentence",
        [("16 threads", "one thread")],
    ),
    (
        "Reading five attributes of every word, against `table`",
        0.8,
        "batches",
        "corpus",
        [("five attributes", "table")],
    ),
    (
        "The spaCy component, against `table`",
        0.65,
        "batches",
        "corpus",
        [("spaCy component", "table")],
    ),
    (
        "A whole training run of 20 epochs from an empty cache, on two cores, against the release",
        1.5,
        "training",
        None,
        [("swiftjax", "release")],
    ),
]


def _speeds(rounds: Rounds) -> list[float]:
    """Return words per second, or runs per second for a job whose words are not counted."""
    return [one.get("words", 1) / one["seconds"] for one in rounds]


def words_per_second(rounds: Rounds) -> float:
    return median(_speeds(rounds))


def ratio(timings: Timings, job: str = "swiftjax", baseline: str = "release") -> str:
    """Return the median and range of a job's speed over a baseline's.

    Each round gives its own ratio, since the jobs of a round share its text and its noise.
    """
    pairs = zip(_speeds(timings[job]), _speeds(timings[baseline]), strict=True)
    ratios = [speed / base for speed, base in pairs]
    if len(ratios) == 1:
        return f"{ratios[0]:.2f}×"
    return f"{median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"


def _throughput(rounds: Rounds) -> str:
    return f"{words_per_second(rounds):,.0f}"


def _milliseconds(rounds: Rounds) -> str:
    return f"{median(1000 * one['seconds'] / one['calls'] for one in rounds):.2f}"


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    alignment = ["left"] + ["right"] * (len(header) - 1)
    return tabulate(rows, header, "pipe", disable_numparse=True, colalign=alignment)


def _targets(sections: dict[str, Any]) -> str:
    rows = []
    for work, target, section, unit, pairs in _TARGETS:
        measured = "not measured"
        if section in sections:
            results = sections[section]["results"]
            timings = results[unit] if unit else results
            measured = "; ".join(ratio(timings, *pair) for pair in pairs)
        rows.append([work, measured, target])
    return _table(["Work", "Measured", "Target"], rows)


def _batches(results: dict[str, Any]) -> str:
    timings = results["corpus"]
    rows = [[job, _throughput(timings[job]), ratio(timings, job, "spaCy")] for job in timings]
    table = _table(["", "Words/s", "Against spaCy"], rows)
    return f"{table}\n\nspaCy's best batch size was {results['spacy_batch_size']} documents."


def _calls(results: dict[str, Timings]) -> str:
    rows = [
        [
            f"A {unit}",
            *(_milliseconds(timings[job]) for job in ("swiftjax", "release", "spaCy")),
            _throughput(timings["swiftjax"]),
            ratio(timings),
            ratio(timings, baseline="spaCy"),
        ]
        for unit, timings in results.items()
    ]
    header = ["`parse_text`", "ms", "Release, ms", "spaCy, ms", "Words/s"]
    return _table([*header, "Against the release", "Against spaCy"], rows)


def _threads(results: dict[str, Timings]) -> str:
    rows = [[job, _throughput(rounds)] for job, rounds in results["sentence"].items()]
    return _table(["A sentence a call", "Words/s"], rows)


def _interfaces(results: dict[str, dict[str, Timings]]) -> str:
    rows = []
    for name, by_unit in results.items():
        row = [name]
        for unit in ("sentence", "document"):
            row += [_milliseconds(by_unit[unit]["swiftjax"]), ratio(by_unit[unit])]
        rows.append([*row, _throughput(by_unit["corpus"]["swiftjax"]), ratio(by_unit["corpus"])])
    header = [""]
    for column in ("Sentence, ms", "Document, ms", "Corpus, words/s"):
        header += [column, "Against the release"]
    return _table(header, rows)


def _commands(results: dict[str, Timings]) -> str:
    def middle(rounds: Rounds, key: str) -> float:
        return median(one[key] for one in rounds)

    rows = [
        [
            name,
            f"{middle(timings['swiftjax'], 'seconds'):.2f}",
            ratio(timings) if "release" in timings else "",
            f"{middle(timings['swiftjax'], 'megabytes'):.0f}",
            f"{middle(timings['release'], 'megabytes'):.0f}" if "release" in timings else "",
        ]
        for name, timings in results.items()
    ]
    return _table(
        ["Whole process", "Seconds", "Against the release", "Peak MB", "Release, MB"], rows
    )


def _compiling(timings: Timings) -> str:
    ours, release = (
        median(one["seconds"] for one in timings[job]) for job in ("swiftjax", "release")
    )
    return (
        f"Six first calls of `parse_text`, from a sentence to a corpus, lose {ours:.1f} s to compiling. "
        f"The release loses {release:.1f} s. Speed against the release: {ratio(timings)}."
    )


def _models(results: dict[str, Any]) -> str:
    timings = results["corpus"]
    rows = [
        [name, f"{las:.2f}", _throughput(timings[name]), ratio(timings, name, "spaCy")]
        for name, las in results["las"].items()
    ]
    rows.append(["spaCy", "", _throughput(timings["spaCy"]), ""])
    return _table(["`table`", "Dev LAS", "Words/s", "Against spaCy"], rows)


def _host(results: dict[str, Any]) -> str:
    rows = [
        [
            name,
            f"{found['words_per_second']:,}",
            "{:.2f}× ({:.2f} to {:.2f})".format(found["two_cores_over_one"], *found["range"]),
            f"{found['serial_share']:.1%}",
            f"{found['projected_words_per_second_on_16_cores']:,.0f}",
        ]
        for name, found in results.items()
    ]
    header = ["Input", "Words/s", "Two cores against one", "Serial share", "On 16 cores, projected"]
    note = "The device's results are replayed, so this input repeats one piece of the training set."
    return f"{_table(header, rows)}\n\n{note}"


_SECTIONS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "batches": ("A corpus in one call", _batches),
    "calls": ("One sentence or document a call", _calls),
    "threads": ("Threads", _threads),
    "interfaces": ("Each Python interface", _interfaces),
    "commands": ("The command line", _commands),
    "compiling": ("Compiling from an empty cache, on two cores", _compiling),
    "models": ("The English models", _models),
    "host": ("The host's work", _host),
    "release-host": ("The host's work in the release", _host),
    "training": ("Training, on two cores", lambda timings: _commands({"`train`": timings})),
    "sweep": ("A sweep, on two cores", lambda timings: _commands({"`sweep`": timings})),
}


def _machine(setting: dict[str, Any]) -> str:
    bfloat16 = "with" if setting["bfloat16"] else "without"
    return f"{setting['cpu']}, {setting['cores']} cores, {bfloat16} bfloat16"


def _settings(sections: dict[str, Any]) -> str:
    """Return a table of what was measured where. Sections that were run alike share a row."""
    names: dict[tuple[str, ...], list[str]] = {}
    for name, section in sections.items():
        setting = section["setting"]
        row = (
            _machine(setting),
            "{commit}, against {release}".format(**setting),
            "Python {python}, jax {jax}, spaCy {spacy}".format(**setting),
            ", ".join(f"{file} ({words:,})" for file, words in setting["text"].items()),
            f"{setting['scale']:g}",
        )
        names.setdefault(row, []).append(name)
    rows = [[", ".join(some), *row] for row, some in names.items()]
    return _table(["Sections", "Machine", "Commit", "Versions", "Text (words)", "Scale"], rows)


def markdown(sections: dict[str, Any]) -> str:
    """Return the report on some sections, each of which has its `results` and its `setting`."""
    machines = sorted({_machine(section["setting"]) for section in sections.values()})
    blocks = ["# Benchmark", f"Measured on: {'; '.join(machines)}.", _targets(sections), _METHOD]
    for name, (title, render) in _SECTIONS.items():
        if name in sections:
            blocks += [f"## {title}", render(sections[name]["results"])]
    blocks += ["## What was measured", _settings(sections)]
    return "\n\n".join(blocks) + "\n"
