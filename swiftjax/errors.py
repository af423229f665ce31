"""Errors that a user can fix. The commands print them as one line, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


class SwiftjaxError(ValueError):
    """A bad setting, input or model."""


class UsageError(SwiftjaxError):
    """Flags or keywords that do not go together."""


class InputError(SwiftjaxError):
    """A fault at a known line of a file."""

    def __init__(self, source: str, line: int, cause: str) -> None:
        super().__init__(source, line, cause)
        self.source = source
        self.line = line
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: {self.cause}"

    def hinting(self, hint: str) -> "InputError":
        """Return the same error with a hint added in brackets."""
        return InputError(self.source, self.line, f"{self.cause} ({hint})")


@contextmanager
def os_errors_as_ours() -> Iterator[None]:
    """Turn an error such as a missing file into a `SwiftjaxError` of one line."""
    try:
        yield
    except BrokenPipeError:  # A command ends quietly on this one.
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise SwiftjaxError(f"{place}{error.strerror or error}") from error


def import_extra(module: str, feature: str, extra: str) -> Any:
    """Import a module of an optional extra, or say that `feature` needs it and how to install it."""
    try:
        return import_module(module)
    except ImportError:
        remedy = f"pip install 'swiftjax[{extra}]'"
        raise SwiftjaxError(f"{feature} needs the `{extra}` extra: {remedy}") from None
