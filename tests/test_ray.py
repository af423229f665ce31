"""Parsing on a real Ray cluster, which keeps to the loopback address."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address
from tempfile import TemporaryDirectory

import pyarrow as pa
import pytest
from pyarrow import parquet

import swiftjax
from swiftjax.formats.treebank import read_trees
from swiftjax.ray_data import parse_dataset
from swiftjax.support.machine import core_count
from tests.helpers import ROOT, SAMPLE, documented

FILES, DOCUMENTS_IN_A_FILE, BAD = 12, 1024, 5000
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On Linux too, Ray then takes the loopback address, and does not look for a route outwards.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Ray would make itself a token.
    "RAY_AUTH_MODE": "disabled",
    # On a loaded machine, Ray would kill workers of its own accord.
    "RAY_memory_monitor_refresh_ms": "0",
    "JAX_PLATFORMS": "cpu",
    "PYTHONPATH": str(ROOT),
}


def test_a_missing_extra_gets_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray.data", None)
    with pytest.raises(swiftjax.SwiftjaxError, match=r"pip install 'swiftjax\[ray\]'$"):
        parse_dataset(None)


def run_driver(folder, scratch):
    """Return what it printed. It has a session of its own, by which all that it started is known."""
    import psutil

    # Even with statistics off, Ray asks the clouds' metadata addresses unless this file exists.
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "CUDA_"))
    }
    with (folder / "log").open("w") as log:
        driver = subprocess.Popen(
            [sys.executable, ROOT / "tests" / "ray_driver.py"],
            cwd=folder,
            env=inherited | SETTINGS | {"HOME": str(folder), "RAY_TMPDIR": scratch},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            driver.wait(timeout=500)
    finally:
        for process in psutil.pids():
            with suppress(ProcessLookupError):
                if os.getsid(process) == driver.pid:
                    os.kill(process, signal.SIGKILL)
    printed = (folder / "log").read_text()
    assert driver.wait() == 0, printed
    return printed


@pytest.fixture(scope="module")
def documents():
    sentences = [" ".join(tree.forms) for tree in read_trees(SAMPLE)]
    places = range(FILES * DOCUMENTS_IN_A_FILE)
    texts = [f"{sentences[n % len(sentences)]}\n\nThis is page {n}.".encode() for n in places]
    texts[BAD], texts[BAD + 1] = b"\xff", None
    return pa.table({"id": [f"page-{n}" for n in places], "text": texts})


@pytest.fixture(scope="module")
def seen(documents, tmp_path_factory):
    if not find_spec("ray"):
        pytest.skip("needs the `ray` extra")
    folder = tmp_path_factory.mktemp("ray")
    (folder / "documents").mkdir()
    for number in range(FILES):
        some = documents.slice(number * DOCUMENTS_IN_A_FILE, DOCUMENTS_IN_A_FILE)
        parquet.write_table(some, folder / "documents" / f"{number}.parquet")
    (folder / "example.py").write_text(documented(r"(?s)```py\n(import ray\n.*?)```"))
    with TemporaryDirectory() as scratch:  # Pytest's folders are too deep for a socket's name.
        printed = run_driver(folder, scratch)
    return json.loads((folder / "seen.json").read_text()) | {
        "log": printed,
        "out": folder / "words",
    }


@pytest.mark.slow
class TestOnACluster:
    def test_the_output_is_one_process_s_though_a_worker_was_killed(self, seen, documents):
        assert seen["kill"], "no worker was caught in a batch"
        assert seen["kill"]["workers"] == 2
        assert 0 < seen["kill"]["files"] < len(list(seen["out"].iterdir()))
        parser = swiftjax.load(precision="float32")
        alone = parser.table(documents["text"], documents["id"], on_error="skip")
        assert len(alone["doc_id"].unique()) == len(documents) - 2
        order = [(name, "ascending") for name in ("doc_id", "sentence", "id")]
        assert parquet.read_table(seen["out"]).sort_by(order).equals(alone.sort_by(order))

    def test_a_second_run_neither_doubles_the_rows_nor_loses_them_by_failing(self, seen):
        assert seen["again"] == [[False, 3], [True, 3], [False, 3]]

    def test_workers_that_would_fill_the_cluster_leave_a_core(self, seen):
        assert (seen["crowded"]["given"], seen["alone"]["given"]) == (0.5, 0)

    def test_it_listens_only_on_loopback(self, seen):
        addresses = [ip_address(ip.removeprefix("::ffff:")) for ip in seen["kill"]["addresses"]]
        assert {address.is_loopback for address in addresses} == {True}

    def test_a_skipped_document_is_named_by_its_id(self, seen):
        assert f"Skipped document 'page-{BAD}': the text must be a string" in seen["log"]

    def test_no_words_still_have_the_schema(self, seen):
        assert set(seen["blank"]) == {str(parquet.read_table(seen["out"]).schema)}

    def test_a_worker_uses_the_model_that_is_named_or_else_that_of_the_language(self, seen):
        assert seen["named"] == ["er", "kommen", "."]
        assert seen["chosen"][2] == "haben"

    def test_a_worker_keeps_to_its_core(self, seen):
        assert seen["cpu"] == {"given": 1, "cores": 1, "streams": 1, "devices": 1, "gpus": ""}

    def test_a_worker_takes_one_of_the_declared_gpus_and_its_share_of_cores(self, seen):
        assert seen["gpu"]["gpus"] in ("0", "1")
        assert (seen["gpu"]["given"], seen["gpu"]["cores"]) == (2, min(2, core_count()))

    def test_the_driver_does_not_start_jax(self, seen):
        assert not seen["started_jax"]

    def test_mistakes_get_one_line_before_the_job_starts(self, seen):
        assert seen["refusals"] == [
            "the documents have no field 'body', only id, text",
            "the documents have no field 'url', only id, text",
            "documents must be a ray.data.Dataset, not list",
        ]
