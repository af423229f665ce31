"""The process that does a sweep's jobs. For each, it trains if need be, and decodes what is missing."""

import json
import logging
import os
import sys
import threading
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from queue import SimpleQueue

import msgspec

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.treebank import as_conllu, read_trees
from swiftjax.model.registry import check_needs, code_checksums
from swiftjax.storage.models import Model, fingerprint, load_model
from swiftjax.storage.runs import METRICS
from swiftjax.storage.sweeps import Json, read_record, result_path, write_record
from swiftjax.support import runtime
from swiftjax.support.allocator import keep_all_freed_memory
from swiftjax.support.files import sha256, write_bytes, write_json
from swiftjax.support.locks import locked
from swiftjax.support.machine import keep_to_cores, limit_cores
from swiftjax.support.process import run_as_program, stop
from swiftjax.support.reporting import reporting
from swiftjax.support.user_code import import_files
from swiftjax.sweeps.grid import Job
from swiftjax.sweeps.measures import Split, environment
from swiftjax.training.data.selection import read_splits
from swiftjax.training.runs.request import Request
from swiftjax.training.trainer import is_finished, train
from swiftjax.trees.kept_arcs import FREE
from swiftjax.trees.sentence import MAX_WORDS

_TRAINED_ON = ".environment.json"

log = logging.getLogger("swiftjax")


def do_job(job: Job, out: Path, work: Path) -> None:
    for role, paths in (job.data.by_role() | {"test": [job.test] if job.test else []}).items():
        if [*map(sha256, paths)] != job.checksums[role]:
            raise SwiftjaxError(f"the {role} data has changed since the sweep began")
    import_files(job.code)
    check_needs(job.config, job.variant)
    if code_checksums(job.config).get("code") != job.checksums.get("code"):
        raise SwiftjaxError("the code has changed since the sweep began")
    # Read now, so that neither a fault in them nor an edit to them shows only after the training.
    trees = {"test": list(read_trees(job.test, MAX_WORDS))} if job.test else {}
    if trees.get("test") == []:
        raise SwiftjaxError(f"{job.test}: there are no trees to score")
    trees["dev"] = read_splits(job.data.train, job.data.dev)[1]
    for tree in (tree for tree in trees["dev"] if FREE in tree.heads):
        cause = "HEAD is '_', and a sweep is scored on whole trees; give some with --dev"
        raise InputError(tree.source, tree.lines[tree.heads.index(FREE)], cause)

    run_folder = job.path(work)
    model = _trained(job, run_folder)
    if job.data.dev is None:
        write_bytes(work / job.group / "held-out.conllu", as_conllu(trees["dev"], trees["dev"]))

    path = result_path(out, job.name)
    record = read_record(path)
    # Weights that were lost and trained again may differ, and a result describes only one model.
    if record is None or record["model"]["fingerprint"] != fingerprint(model):
        record = _describe(job, model, run_folder)
    on_split = cache(lambda name: Split(model, trees[name]))
    for decoding in job.decodings:
        if decoding.name in record["decodings"]:
            continue
        gold = trees[decoding.split]
        parsed, measured = on_split(decoding.split).decode(decoding.options)
        folder = work / job.group / decoding.name
        folder.mkdir(exist_ok=True)
        write_bytes(folder / f"seed{job.config.seed}.conllu", as_conllu(gold, parsed))
        source = {"split": decoding.split, "sha256": job.checksums[decoding.split]}
        record["decodings"][decoding.name] = source | measured
        write_record(path, record)
        log.info(f"{decoding.name}: LAS {measured['with_punctuation']['las']:.2f}")


def _trained(job: Job, folder: Path) -> Model:
    if not is_finished(folder):
        run = Request(job.data, vars(job.config)).find_run(folder, resume=True)
        write_json(folder.with_suffix(_TRAINED_ON), environment())
        # On one device, a model does not depend on how many others share the machine.
        train(replace(run, devices=1), for_sweep=True)
    return load_model(folder)


def _describe(job: Job, model: Model, folder: Path) -> Json:
    epochs = [json.loads(line) for line in (folder / METRICS).read_text().splitlines()]
    return {
        "seed": job.config.seed,
        "config": asdict(job.config),
        "data": {
            role: [
                {"name": path.name, "sha256": digest}
                for path, digest in zip(paths, job.checksums[role], strict=True)
            ]
            for role, paths in job.data.by_role().items()
        },
        "model": {
            "fingerprint": fingerprint(model),
            "best_epoch": model.measures["epoch"],
            "dev_las_by_epoch": [round(epoch["las"], 2) for epoch in epochs],
            "training_seconds": round(sum(epoch["seconds"] for epoch in epochs)),
        },
        "environment": json.loads(folder.with_suffix(_TRAINED_ON).read_bytes()),
        "decodings": {},
    }


def _read_requests(requests: SimpleQueue[str]) -> None:
    for line in open(0, encoding="utf-8", closefd=False):  # noqa: SIM115
        requests.put(line)
    stop(1)  # The launcher is gone.


def _work_on(job_file: str, out: str, work: str) -> None:
    with reporting("swiftjax sweep"):
        given = json.loads(Path(job_file).read_bytes())
        job = msgspec.convert(given, Job, dec_hook=lambda _, path: Path(path))
        if job.is_small:  # XLA's rounding depends on how many threads share a sum.
            limit_cores(1)
        # Another sweep may share this model, or an earlier one may have left its job running.
        with locked(job.path(Path(work), ".lock")):
            do_job(job, Path(out), Path(work))


def main(job_file: str, out: str, work: str, cores: str = "", lives_on: str = "") -> None:
    """The launcher holds standard input open while it lives.

    If the worker `lives_on`, it marks the end of each job on standard output, and reads the next.
    """
    requests: SimpleQueue[str] = SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()
    if cores:
        keep_to_cores([int(core) for core in cores.split(",")])
    runtime.split_cpu(1)
    keep_all_freed_memory()
    marks = os.dup(1)
    os.dup2(2, 1)  # A stray print must not pass for a mark.
    _work_on(job_file, out, work)
    while lives_on:
        os.write(marks, b".")
        command, log_file = json.loads(requests.get())
        with open(log_file, "ab") as stream:
            for descriptor in (1, 2):
                os.dup2(stream.fileno(), descriptor)
        _work_on(*command[-3:])


if __name__ == "__main__":
    run_as_program(lambda: main(*sys.argv[1:]))
