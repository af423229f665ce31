"""Time every interface beside the last release and spaCy, and write bench.json and bench.md."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from experiments.bench import commands, host, library, models, report
from experiments.bench.setting import Setting
from swiftjax.storage.models import NAMED
from swiftjax.support.files import write_bytes, write_json

_ENGLISH = ["en-fast", "en-balanced", "en-accurate"]


class Section(NamedTuple):
    measure: Callable[[Setting, int], Any]
    rounds: int
    """The default number of rounds."""
    runs_by_default: bool = True


SECTIONS = {
    "batches": Section(library.batches, 5),
    "calls": Section(library.calls, 5),
    "threads": Section(library.threads, 5),
    "interfaces": Section(library.every_interface, 3),
    "commands": Section(commands.commands, 2),
    "compiling": Section(library.compiling, 2),
    "host": Section(host.host, 2),
    "models": Section(models.models, 3),
    "training": Section(commands.training, 1),
    "release-host": Section(host.release_host, 2, runs_by_default=False),
    "sweep": Section(commands.sweep, 2, runs_by_default=False),
}


def _existing(name: str) -> Path:
    if not Path(name).exists():
        raise argparse.ArgumentTypeError(f"{name} does not exist")
    return Path(name).resolve()


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m experiments.bench", description=__doc__)
    add = parser.add_argument
    add("--treebank", type=_existing, required=True, help="the folder of UD English EWT")
    add(
        "--text",
        type=_existing,
        nargs="+",
        required=True,
        help="text that no model was trained or tuned on, about 250,000 words or more: CoNLL-U, or "
        "JSON Lines with `text` and the character spans of its `sentences`; may end in .xz",
    )
    add(
        "--only",
        nargs="+",
        choices=SECTIONS,
        metavar="NAME",
        help=f"run these sections, and merge them into the saved report: {', '.join(SECTIONS)}",
    )
    add("--rounds", type=int, help="timed rounds (default: 2 to 5, by section)")
    add("--scale", type=float, default=1, help="multiplies the words in a round")
    add("--spacy-model", default="en_core_web_sm", help="a name or a folder")
    add("--models", nargs="+", choices=NAMED, default=_ENGLISH, help="for the section `models`")
    add("--sweep-treebank", type=_existing, help="a small treebank, for the section `sweep`")
    add("--out", type=Path, default=Path("experiments/results"), help="the report's folder")
    arguments = parser.parse_args(argv)
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _arguments(argv)
    names = arguments.only or [name for name, one in SECTIONS.items() if one.runs_by_default]
    arguments.out.mkdir(parents=True, exist_ok=True)
    saved = arguments.out / "bench.json"
    sections = json.loads(saved.read_bytes()) if saved.exists() else {}
    with TemporaryDirectory() as work:
        setting = Setting(
            treebank=arguments.treebank,
            text=arguments.text,
            spacy_model=arguments.spacy_model,
            models=arguments.models,
            sweep_treebank=arguments.sweep_treebank,
            scale=arguments.scale,
            work=Path(work),
        )
        description = setting.description()
        for name in names:
            started = time.perf_counter()
            results = SECTIONS[name].measure(setting, arguments.rounds or SECTIONS[name].rounds)
            print(f"{name} took {time.perf_counter() - started:.0f} s", file=sys.stderr)
            # Each section is saved at once, so that a failure in a later one does not lose it.
            sections[name] = {"setting": description, "results": results}
            write_json(saved, sections)
            write_bytes(arguments.out / "bench.md", report.markdown(sections).encode())
            if name == "models":
                models.plot(results, arguments.out / "bench.png")
    print(report.markdown(sections), end="")


if __name__ == "__main__":
    main()
