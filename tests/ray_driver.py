"""The jobs of test_ray.py, on clusters of their own. What they show goes into `seen.json`."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from threading import Event
from unittest.mock import patch

import jax
import psutil
import pyarrow as pa
import ray
from pyarrow import parquet
from ray.exceptions import RayError

from swiftjax import SwiftjaxError, ray_data
from swiftjax.support.machine import core_count
from swiftjax.support.runtime import has_started

STALLED, STARTED = Path("stalled").absolute(), Path("started").absolute()


@contextmanager
def cluster(cores, gpus):
    # Only a cluster from `ray.init` is silent: `ray start` reports that its reports are off.
    with ray.init(
        address="local",
        _node_ip_address="127.0.0.1",
        include_dashboard=False,
        num_cpus=cores,
        num_gpus=gpus,
        resources={"TPU": 0},  # On finding one, Ray would ask the cloud about it.
        object_store_memory=2**29,
    ):
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield


def of_each_process(ask):
    answers = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            answers[process] = ask(process)
    return answers


def listening(process):
    return [end.laddr.ip for end in process.net_connections() if end.status == "LISTEN"]


class Stalling(ray_data._Worker):
    """The first to meet a late document stops in that batch, and says who it is."""

    def __init__(self, *arguments):
        STARTED.mkdir(exist_ok=True)
        (STARTED / str(os.getpid())).touch()
        super().__init__(*arguments)

    def __call__(self, batch):
        words = super().__call__(batch)
        if "page-9000" in batch["id"].to_pylist() and not STALLED.is_symlink():
            STALLED.symlink_to(str(os.getpid()))
            Event().wait()
        return words


class Failing(ray_data._Worker):
    def __call__(self, batch):
        raise RuntimeError("a failure")


def kill_the_stalled_worker(has_ended):
    while not (STALLED.is_symlink() and any(Path("words.partial").glob("*.parquet"))):
        if has_ended.wait(0.1):
            return None
    addresses = of_each_process(listening) | {None: listening(psutil.Process())}
    seen = {
        "workers": len(list(STARTED.iterdir())),  # Ray may have let an idle one go by now.
        "files": len(list(Path("words.partial").glob("*.parquet"))),
        "addresses": sorted({address for some in addresses.values() for address in some}),
    }
    psutil.Process(int(os.readlink(STALLED))).kill()
    return seen


def run_example_and_kill():
    has_ended = Event()
    with ThreadPoolExecutor() as threads, patch.object(ray_data, "_Worker", Stalling):
        killing = threads.submit(kill_the_stalled_worker, has_ended)
        try:
            exec(Path("example.py").read_text(), {})
        finally:
            has_ended.set()
    return killing.result()


def run_example_thrice():
    """On one document. Return whether each run failed, and the rows of the output after it."""
    script, outcomes = Path("example.py").read_text(), []
    Path("again/documents").mkdir(parents=True)
    with chdir("again"):
        parquet.write_table(pa.table({"id": ["a"], "text": ["Gulls cry."]}), "documents/0.parquet")
        for worker in (ray_data._Worker, Failing, ray_data._Worker):
            has_failed = True
            with suppress(RayError), patch.object(ray_data, "_Worker", worker):
                exec(script, {})
                has_failed = False
            outcomes.append((has_failed, parquet.read_table("words").num_rows))
    return outcomes


def dataset(*batches):
    schema = pa.schema({"id": pa.string(), "text": pa.string()})
    return ray.data.from_arrow([pa.table([texts, texts], schema=schema) for texts in batches])


def schemas(*batches):
    words = ray_data.parse_dataset(dataset(*batches), workers=1, precision="float32").materialize()
    return [str(table.schema) for table in ray.get(words.to_arrow_refs())]


def lemmas(text, **options):
    words = ray_data.parse_dataset(dataset([text]), workers=1, **options)
    return [word["lemma"] for word in words.take_all()]


def refusal(documents, **options):
    try:
        ray_data.parse_dataset(documents, **options)
    except SwiftjaxError as error:
        return str(error)


class Probe(ray_data._Worker):
    def __call__(self, batch):
        share = {
            "given": ray.get_runtime_context().get_assigned_resources().get("CPU", 0),
            "cores": core_count(),
            "streams": self._parser.engine.streams,
            "devices": jax.local_device_count(),
            "gpus": os.getenv("CUDA_VISIBLE_DEVICES", ""),
        }
        return pa.Table.from_pylist([share])


def share_of_a_worker(workers=1):
    with patch.object(ray_data, "_Worker", Probe):
        return ray_data.parse_dataset(dataset(["a"]), workers=workers).take_all()[0]


if __name__ == "__main__":
    with cluster(cores=2, gpus=0):
        seen = {
            "kill": run_example_and_kill(),
            "again": run_example_thrice(),
            "crowded": share_of_a_worker(workers=3),
            "blank": schemas([], ["", " "]),
            "named": lemmas("Er kam.", model="de"),
            "chosen": lemmas("Die Möwen haben unser Brot gestohlen."),
            "cpu": share_of_a_worker(),
            "refusals": [
                refusal(dataset(["a"]), text_field="body"),
                refusal(dataset(["a"]), id_field="url"),
                refusal(["a"]),
            ],
        }
    with cluster(cores=1, gpus=0):
        seen["alone"] = share_of_a_worker(workers=None)
    with cluster(cores=5, gpus=2):
        seen["gpu"] = share_of_a_worker()
    Path("seen.json").write_text(json.dumps(seen | {"started_jax": has_started()}))
