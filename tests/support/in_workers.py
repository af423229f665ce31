"""What test_workers.py runs in its workers, which should not have to import JAX for it."""

import os
import threading

from swiftjax.errors import InputError

running = []


def add_answers(ask, count):
    running.append(1)
    try:
        return os.getpid(), sum(ask(number) for number in range(count))
    finally:
        running.pop()


def count_running():
    return len(running)


def fail():
    raise InputError("a", 3, "bad")


def fail_unpicklably():
    raise ValueError(threading.Lock())
