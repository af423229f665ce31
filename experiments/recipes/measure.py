"""Score and time the ten languages' models on their test sets, and the choice among them.

Each figure is saved as soon as it is measured, and replaces the earlier one.
"""

import argparse
import json
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

from xopen import xopen

import swiftjax
from experiments.bench import interfaces
from experiments.bench.report import ratio, words_per_second
from experiments.bench.setting import unpack_release
from experiments.bench.texts import Document, first_words, read_documents
from experiments.bench.timing import Job, Timings, Worker, in_turns, load_job, time_job
from experiments.official import official_scores, validate
from experiments.raw_text import paragraphs
from experiments.recipes.table import RECIPES
from swiftjax.storage.models import LANGUAGES
from swiftjax.support.files import write_json
from swiftjax.support.machine import processor_name

_SCORES = ("Words", "Sentences", "UPOS", "Lemmas", "LAS")
_TIMED_WORDS = 10_000
"""The size of the smallest test set."""
_ROUNDS = 9
_SPACY_MODELS = {"de": "de_core_news_sm"}


@dataclass
class Language:
    """One language's test set, and its folder under the recipes' work folder."""

    code: str
    data: Path
    work: Path

    @property
    def gap(self) -> str:
        """What stands between two sentences."""
        return "" if self.code in ("ja", "zh") else " "

    @property
    def gold(self) -> Path:
        """The main test file, uncompressed."""
        (source,) = (self.data / RECIPES[self.code].treebanks[0].folder).glob("*-test.conllu*")
        path = self.work / self.code / "test.conllu"
        with xopen(source, "rb") as file:
            path.write_bytes(file.read())
        return path

    @property
    def documents(self) -> list[Document]:
        return read_documents(self.gold)

    def scores(self, model: object, package: Path | None = None) -> dict[str, float]:
        """Return a model's scores from raw text. Our own output must be valid."""
        gold = self.gold
        text, parsed = gold.with_name("test.txt"), gold.with_name("parsed.conllu")
        text.write_text("\n\n".join(paragraphs(gold, self.gap)), "utf-8")
        _swiftjax(package, "parse", text, "--model", model, "-o", parsed)
        if not package:
            validate(parsed, self.code)
        return official_scores(gold, parsed, _SCORES)


def _swiftjax(package: Path | None, *arguments: object) -> None:
    command = [sys.executable, "-m", "swiftjax", *map(str, arguments)]
    subprocess.run(command, cwd=package, check=True)


def release(language: Language) -> dict[str, float]:
    """Return the scores of the last release's default training on the same trees."""
    folder, package = language.work / language.code, unpack_release(language.work)
    data = ["--train", *sorted(folder.glob("train-*.conllu")), "--dev", folder / "dev.conllu"]
    _swiftjax(package, "train", *data, "--out", folder / "release", "--resume")
    return language.scores(folder / "release", package)


def _in_turns(jobs: dict[str, tuple[Job, list[Document]]]) -> Timings:
    """Time jobs that each have their own text, in turns on one core."""
    timings: Timings = {name: [] for name in jobs}
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(1)) for name in jobs}
        for name, (job, text) in jobs.items():
            workers[name].call(load_job, job)
            workers[name].call(time_job, job, "corpus", text)
        for _, name in in_turns(list(jobs), _ROUNDS):
            job, text = jobs[name]
            timings[name].append(workers[name].call(time_job, job, "corpus", text))
    return timings


def speed(language: Language) -> dict[str, Any]:
    """Return the fast model's speed from text to table, beside `en-fast`'s on English."""
    own, english = (
        first_words(cycle(one.documents), _TIMED_WORDS)
        for one in (language, Language("en", language.data, language.work))
    )
    jobs = {
        "own": (Job(partial(interfaces.table, language.code)), own),
        "float32": (Job(partial(interfaces.table, language.code, "float32")), own),
        "en": (Job(partial(interfaces.table, "en")), english),
    }
    if name := _SPACY_MODELS.get(language.code):
        jobs["spaCy"] = Job(partial(interfaces.spacy_pipeline, name, 32)), own
    timings = _in_turns(jobs)
    found: dict[str, Any] = {name: round(words_per_second(one)) for name, one in timings.items()}
    found |= {f"against {name}": ratio(timings, "own", name) for name in jobs.keys() - {"own"}}
    return found | {"cpu": processor_name()}


def routing(languages: list[Language]) -> dict[str, Any]:
    """Return how often the right model is chosen, in per cent, and what the choice costs."""
    documents = []
    for language in languages:
        sentences = [one.text for document in language.documents for one in document.sentences]
        pairs = zip(sentences[::2], sentences[1::2], strict=False)
        documents += [(language.code, language.code, language.gap.join(pair)) for pair in pairs]
        if language.code == "en":
            documents += [("en, one sentence", "en", text) for text in sentences]
    random.Random(0).shuffle(documents)
    table = swiftjax.load().table([text for _, _, text in documents], tags="none")
    chosen = dict(zip(table["doc_id"].to_pylist(), table["language"].to_pylist(), strict=True))
    total = Counter(name for name, _, _ in documents)
    right = Counter(name for n, (name, code, _) in enumerate(documents) if chosen[n] == code)
    found: dict[str, Any] = {name: round(100 * right[name] / total[name], 2) for name in total}

    english = languages[0].documents
    timings = _in_turns(
        {name: (Job(partial(interfaces.table, name or None)), english) for name in ("", "en")}
    )
    return dict(sorted(found.items())) | {"speed against a named model": ratio(timings, "", "en")}


_MEASURES: dict[str, Callable[[Language], Any]] = {
    "fast": lambda language: language.scores(language.code),
    "accurate": lambda language: language.scores(f"{language.code}-accurate"),
    "release": release,
    "speed": speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that the recipes' paths start from")
    parser.add_argument("work", type=Path, help="the folder that `treebanks.py` wrote")
    parser.add_argument("--languages", nargs="+", choices=LANGUAGES[1:], default=LANGUAGES[1:])
    everything = [*_MEASURES, "routing"]
    parser.add_argument("--only", nargs="+", choices=everything, default=everything)
    parser.add_argument("--out", type=Path, default=Path("experiments/results/ready-models.json"))
    arguments = parser.parse_args()
    languages = {
        code: Language(code, arguments.data.resolve(), arguments.work.resolve())
        for code in LANGUAGES
    }

    def save(group: str, found: dict[str, Any]) -> None:
        results = json.loads(arguments.out.read_bytes()) if arguments.out.exists() else {}
        results[group] = results.get(group, {}) | found
        write_json(arguments.out, dict(sorted(results.items())))
        print(group, found, flush=True)

    for name in arguments.only:
        if name == "routing":
            save(name, routing(list(languages.values())))
        else:
            for code in arguments.languages:
                save(code, {name: _MEASURES[name](languages[code])})


if __name__ == "__main__":
    main()
