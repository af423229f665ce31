"""What a worker does for one of a sweep's jobs: train a model, decode with it, and save the result."""

import json
import logging
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.treebank import as_conllu, read_trees
from swiftjax.model.registry import check_needs, code_checksums
from swiftjax.storage.models import Model, fingerprint, load_model
from swiftjax.storage.runs import METRICS
from swiftjax.storage.sweeps import Json, read_record, result_path, write_record
from swiftjax.support import runtime
from swiftjax.support.files import sha256, write_bytes, write_json
from swiftjax.support.locks import locked
from swiftjax.support.user_code import import_files
from swiftjax.sweeps.grid import Job
from swiftjax.sweeps.measures import Split, environment
from swiftjax.training.data.splits import read_splits, seen_by_init
from swiftjax.training.runs.request import Request
from swiftjax.training.trainer import is_finished, train
from swiftjax.trees.kept_arcs import FREE
from swiftjax.trees.sentence import MAX_WORDS, Sentence

_TRAINED_ON = ".environment.json"
"""The suffix of the file that says which machine and versions trained a model."""

log = logging.getLogger("swiftjax")


def do_job(job: Job, out: Path, work: Path) -> None:
    """Train a job's model unless it is finished, and save each decoding that its result lacks."""
    if not runtime.has_started():
        runtime.split_cpu(1)
    # Another sweep may share this model, or an earlier one may have left its job running.
    with locked(job.path(work, ".lock")):
        _check_inputs_are_unchanged(job)
        _train_and_decode(job, out, work)


def _check_inputs_are_unchanged(job: Job) -> None:
    """Import the job's code, and refuse data or code other than its name was made from."""
    files = job.data.by_role() | {"test": [job.test] if job.test else []}
    for role, paths in files.items():
        if [sha256(path) for path in paths] != job.checksums[role]:
            raise SwiftjaxError(f"the {role} data has changed since the sweep began")
    import_files(job.code)
    check_needs(job.config, job.variant)
    if code_checksums(job.config).get("code") != job.checksums.get("code"):
        raise SwiftjaxError("the code has changed since the sweep began")


def _gold_trees(job: Job) -> dict[str, list[Sentence]]:
    """Return the trees of the dev split and of any test split."""
    trees = {}
    if job.test:
        trees["test"] = list(read_trees(job.test, MAX_WORDS))
        if not trees["test"]:
            raise SwiftjaxError(f"{job.test}: there are no trees to score")
    trees["dev"] = read_splits(job.data.train, job.data.dev, seen_by_init(job.data))[1]
    for tree in trees["dev"]:
        if FREE in tree.heads:
            cause = "HEAD is '_', and a sweep is scored on whole trees; give some with --dev"
            raise InputError(tree.source, tree.lines[tree.heads.index(FREE)], cause)
    return trees


def _train_and_decode(job: Job, out: Path, work: Path) -> None:
    # Read now, so that neither a fault in them nor an edit to them shows only after the training.
    trees = _gold_trees(job)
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
    """Return the job's model, once its training has been started or resumed, and finished."""
    if not is_finished(folder):
        run = Request(job.data, job.config.by_name()).find_run(folder, resume=True)
        write_json(folder.with_suffix(_TRAINED_ON), environment())
        # On one device, a model does not depend on how many others share the machine.
        train(replace(run, devices=1), for_sweep=True)
    return load_model(folder)


def _describe(job: Job, model: Model, folder: Path) -> Json:
    """Return a new result for a model, with no decodings yet."""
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
