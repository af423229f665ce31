"""Calls in worker processes."""

import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.support import workers
from swiftjax.support.workers import Callback, Worker
from tests.support import in_workers


@pytest.fixture(scope="module")
def worker():
    worker = Worker({"COLOUR": "red"})
    yield worker
    worker.close()


def test_a_function_runs_in_another_process_with_its_own_environment(worker):
    assert worker.call(os.getpid) != os.getpid()
    assert worker.call(os.getenv, "COLOUR") == "red"
    assert worker.call(print, "This is no message.", flush=True) is None


@pytest.mark.parametrize("size", [0, 3, 10**6])
def test_arrays_of_any_size_and_layout_go_both_ways(worker, size):
    array = np.arange(2 * size).reshape(size, 2)
    for given in (array, array[:, 0], array.T):
        found = worker.call(np.negative, given)
        np.testing.assert_array_equal(found, -given)
        assert found.flags.writeable


def test_a_call_that_waits_for_its_callback_lets_others_run(worker):
    together = threading.Barrier(3, timeout=30)

    def ask(number):
        together.wait()
        return number + os.getpid()

    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(worker.call, in_workers.add_answers, Callback(ask), 2) for _ in "abc"]
    assert {call.result() for call in calls} == {(worker.call(os.getpid), 2 * os.getpid() + 1)}


def test_errors_come_back_and_the_worker_lives_on(worker):
    with pytest.raises(InputError, match="a:3: bad"):
        worker.call(in_workers.fail)
    with pytest.raises(RuntimeError, match="ValueError: <unlocked"):
        worker.call(in_workers.fail_unpicklably)
    with pytest.raises(TypeError, match="cannot pickle"):
        worker.call(threading.Lock)
    with pytest.raises(ZeroDivisionError):
        worker.call(in_workers.add_answers, Callback(lambda number: 1 / number), 1)
    assert worker.call(in_workers.count_running) == 0


def test_a_worker_that_cannot_start_says_why(monkeypatch):
    monkeypatch.setattr(workers, "_PROGRAM", "import no_such_module")
    with pytest.raises(SwiftjaxError, match="failed: ModuleNotFoundError: No module named"):
        Worker().call(os.getpid)


def test_a_worker_prints_to_its_log_and_its_death_is_one_line(tmp_path):
    worker = Worker(log=tmp_path / "log")
    worker.call(print, "Hello", flush=True)
    with pytest.raises(SwiftjaxError, match=r"^the worker process \d+ ended with status 3$"):
        worker.call(os._exit, 3)
    assert ((tmp_path / "log").read_text(), worker.is_alive) == ("Hello\n", False)


def test_what_python_prints_as_it_starts_is_no_message(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('Welcome', end='', flush=True)")
    assert Worker({"PYTHONPATH": str(tmp_path)}).call(abs, -1) == 1


def test_a_worker_ends_with_its_owner():
    worker = Worker()
    process = psutil.Process(worker.call(os.getpid))
    del worker
    gc.collect()
    assert not process.is_running()


def test_workers_need_only_a_python_to_start(monkeypatch):
    """conda's Python has no `os.memfd_create`, and other systems have no affinity."""
    for name in ("memfd_create", "pread", "sched_setaffinity"):
        monkeypatch.delattr(os, name, raising=False)
    assert workers.can_start_workers()
    assert Worker(cores=[0]).call(abs, -1) == 1
    monkeypatch.setattr(sys, "executable", "/opt/frozen-program")
    assert not workers.can_start_workers()
