"""The process that does one job of a sweep: train if need be, then decode what is missing."""

import json
import logging
import os
import sys
import threading
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import jax
import msgspec

from swiftjax.errors import SwiftjaxError
from swiftjax.formats.treebank import as_conllu, read_trees
from swiftjax.storage.models import Model, fingerprint, load_model
from swiftjax.storage.runs import METRICS
from swiftjax.storage.sweeps import Json, read_record, result_path, write_record
from swiftjax.support import runtime
from swiftjax.support.allocator import keep_all_freed_memory
from swiftjax.support.files import sha256, write_bytes, write_json
from swiftjax.support.locks import locked
from swiftjax.support.machine import keep_to_cores
from swiftjax.support.process import run_as_program, stop
from swiftjax.support.reporting import reporting
from swiftjax.sweeps.grid import Job
from swiftjax.sweeps.measures import Split, environment
from swiftjax.training.data.selection import read_splits
from swiftjax.training.runs.request import Request
from swiftjax.training.trainer import is_finished, train
from swiftjax.trees.sentence import MAX_WORDS

_TRAINED_ON = ".environment.json"

log = logging.getLogger("swiftjax")


def do_job(job: Job, out: Path, work: Path) -> None:
    for role, paths in (job.data.by_role() | {"test": [job.test] if job.test else []}).items():
        if [*map(sha256, paths)] != job.checksums[role]:
            raise SwiftjaxError(f"the {role} data has changed since the sweep began")
    # Read now, so that neither a fault in them nor an edit to them shows only after the training.
    trees = {"test": list(read_trees(job.test, MAX_WORDS))} if job.test else {}
    if trees.get("test") == []:
        raise SwiftjaxError(f"{job.test}: there are no trees to score")
    trees["dev"] = read_splits(job.data.train, job.data.dev)[1]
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
    if is_finished(folder):
        runtime.split_cpu(1)
    else:
        run = Request(job.data, vars(job.config)).find_run(folder, resume=True)
        runtime.split_cpu(run.devices or runtime.default_cpu_devices(bool(run.config.encoder)))
        if run.devices:  # It may have begun on a machine with more of them.
            run = replace(run, devices=min(run.devices, jax.local_device_count()))
        write_json(folder.with_suffix(_TRAINED_ON), environment())
        train(run, calibrates=False)  # No result needs confidence, and it costs a compile.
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


def _end_with_the_launcher() -> None:
    os.read(sys.stdin.fileno(), 1)  # The launcher never writes, so this returns when it is gone.
    stop(1)


def main(job_file: str, out: str, work: str, cores: str | None = None) -> None:
    """The launcher gives the `cores` to use, if any, and holds standard input open while it lives."""
    if cores is not None:
        threading.Thread(target=_end_with_the_launcher, daemon=True).start()
        if cores:
            keep_to_cores([int(core) for core in cores.split(",")])
    with reporting("swiftjax sweep"):
        given = json.loads(Path(job_file).read_bytes())
        job = msgspec.convert(given, Job, dec_hook=lambda _, path: Path(path))
        keep_all_freed_memory()
        # Another sweep may share this model, or an earlier one may have left its job running.
        with locked(job.path(Path(work), ".lock")):
            do_job(job, Path(out), Path(work))


if __name__ == "__main__":
    run_as_program(lambda: main(*sys.argv[1:]))
