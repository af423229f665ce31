"""The sections that time the Python API."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tqdm import tqdm

from experiments.bench import interfaces
from experiments.bench.interfaces import pipe_text, table
from experiments.bench.setting import Setting
from experiments.bench.texts import Supply, Workload
from experiments.bench.timing import Call, Job, Timings, Worker, empty_compile_cache, in_turns

_CORPUS_WORDS = 48_000
_INTERFACES: dict[str, Callable[[], Call]] = {
    "`table`": table,
    '`table`, `tags="upos"`': partial(table, tags="upos"),
    "`table`, enhanced": partial(table, enhanced=True),
    "`table`, Markdown": partial(table, markdown=True),
    "`table`, confidence": partial(table, confidence=True),
    "`table`, beam 8": partial(table, beam=8),
    "`pipe_text`": pipe_text,
    "`pipe_text`, five attributes of every word": partial(pipe_text, interfaces.attributes),
    "`pipe_text`, children of every word": partial(pipe_text, interfaces.children),
    "`pipe_text`, subject-verb-objects": partial(pipe_text, interfaces.triples, enhanced=True),
    "`pipe_text`, `to_tokenlist`": partial(pipe_text, interfaces.tokenlist),
    "`parse_text`": interfaces.parse_text,
    "`parse`, from words": interfaces.parse,
    "`k_best` of 4, from words": partial(interfaces.k_best, 4),
    "The spaCy component": interfaces.spacy_component,
}
_FIRST_CALL_WORDS = (400, 4000, 40_000)
_LONG_SENTENCE = "We saw " + "gulls and " * 98 + "terns."


def batches(setting: Setting, rounds: int) -> dict[str, Any]:
    """Time a corpus in one call: `table` beside the release, spaCy, and two ways to get objects."""
    in_float32 = partial(table, precision="float32")
    jobs = {
        "table": Job(table),
        "release": Job(table, setting.release),
        "table, float32": Job(in_float32),
        "release, float32": Job(in_float32, setting.release),
        "spaCy": setting.spacy_on_corpus(_CORPUS_WORDS),
        "five attributes": Job(partial(pipe_text, interfaces.attributes)),
        "spaCy component": Job(interfaces.spacy_component),
    }
    timings = setting.paired(jobs, [setting.workload("corpus", _CORPUS_WORDS)], rounds)
    return {**timings, "spacy_batch_size": setting.spacy_batch_size}


def calls(setting: Setting, rounds: int) -> dict[str, Timings]:
    """Time `parse_text` on one sentence a call and on one document, beside the release and spaCy."""
    jobs = {
        "swiftjax": Job(interfaces.parse_text),
        "release": Job(interfaces.parse_text, setting.release),
        "spaCy": Job(partial(interfaces.spacy_pipeline, setting.spacy_model)),
    }
    workloads = [setting.workload("sentence", 1800), setting.workload("document", 5000)]
    return setting.paired(jobs, workloads, rounds)


def threads(setting: Setting, rounds: int) -> dict[str, Timings]:
    """Time 16 threads that share a parser and send it a sentence a call, beside one thread."""
    jobs = {
        "one thread": Job(interfaces.parse_text),
        "16 threads": Job(interfaces.parse_text, threads=16),
    }
    return setting.paired(jobs, [setting.workload("sentence", 5000)], rounds)


def every_interface(setting: Setting, rounds: int) -> dict[str, dict[str, Timings]]:
    """Time each interface on a sentence, a document and a corpus, beside the release."""
    workloads = [
        setting.workload("sentence", 400),
        setting.workload("document", 1200),
        setting.workload("corpus", _CORPUS_WORDS // 2),
    ]
    results = {}
    for name, load in tqdm(_INTERFACES.items(), "interfaces", disable=None):
        jobs = {"swiftjax": Job(load), "release": Job(load, setting.release)}
        results[name] = setting.paired(jobs, workloads, rounds)
    return results


def compiling(setting: Setting, rounds: int) -> dict[str, list[dict[str, Any]]]:
    """Measure the time that first calls of many sizes lose to compiling, on two cores."""
    supply = Supply(setting.documents)
    workloads = [Workload("sentence", 1), Workload("document", 1)]
    workloads += [setting.workload("corpus", words) for words in _FIRST_CALL_WORDS]
    texts = ["\n\n".join(document.text for document in supply.take(one)) for one in workloads]
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in setting.packages}
    for _, name in in_turns(list(results), rounds):
        with empty_compile_cache(), Worker(2, setting.packages[name]) as worker:
            lost = worker.call(interfaces.seconds_lost_to_compiling, [*texts, _LONG_SENTENCE])
        results[name].append({"seconds": round(sum(lost), 3), "by_call": lost})
    return results
