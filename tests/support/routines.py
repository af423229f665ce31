"""What test_workers.py runs in its workers, which should not have to import JAX for it."""

import logging
import os

from swiftjax.errors import InputError


def summing(shared, number):
    array = yield os.getpid()
    while True:
        array = yield array + shared + number


def failing(_):
    logging.getLogger("swiftjax.test").warning("Look out")
    raise InputError("a", 3, "bad")
    yield


def counting(living):
    living.append(1)
    try:
        yield len(living)
    finally:
        living.pop()


class Unreadable:
    def __reduce__(self):
        return int, ("no number",)
