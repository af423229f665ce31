"""What the commands share: their common flags, and a parser that fails in one line."""

import argparse
import os
import sys
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, NoReturn

from swiftjax.config import FLAGS, PRESETS, SYSTEM_SETTINGS, Config, Setting, flag
from swiftjax.errors import SwiftjaxError

_METAVARS = {float: "X", tuple: "A,B", bool: "BOOL", Path: "PATH", str: "NAME"}


class ArgumentParser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # A script that abbreviated a flag would break when a later release added a similar one.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        return super().parse_args(self.as_strings(args), namespace)

    def parse_intermixed_args(self, args: Any = None, namespace: Any = None) -> Any:
        return super().parse_intermixed_args(self.as_strings(args), namespace)

    def as_strings(self, argv: Any) -> list[str]:
        """A Python program that calls `main` may give paths and numbers."""
        if argv is None:
            return sys.argv[1:]
        if isinstance(argv, str | bytes) or not isinstance(argv, Iterable):
            self.error(f"give the arguments as a list, not as {type(argv).__name__}")
        words = [str(word) if isinstance(word, Real) else word for word in argv]
        for word in words:
            if not isinstance(word, str | bytes | os.PathLike):
                self.error(
                    f"an argument is a string, a path or a number, not {type(word).__name__}"
                )
        return [os.fsdecode(word) for word in words]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split(","))


def _truth(text: str) -> bool:
    if text not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"{text!r} is not true or false")
    return text == "true"


def add_settings(group: Any, settings: Mapping[str, Setting], as_lists: bool = False) -> None:
    """Add a flag for each. A sweep's take lists, so each of their values must be a single word."""
    for name, (kind, about, choices) in settings.items():
        metavar = None if choices else _METAVARS.get(kind, "N")
        options: dict[str, Any] = {"type": kind, "choices": choices, "metavar": metavar}
        if as_lists:
            options |= {"nargs": "+", "type": {tuple: _names, bool: _truth}.get(kind, kind)}
        elif kind is bool:
            options = {"action": argparse.BooleanOptionalAction if name in FLAGS else "store_true"}
        elif kind is tuple:
            options = {"nargs": "+", "metavar": "NAME"}
        if name in FLAGS and not as_lists:
            about += f" (default: {_shown(PRESETS['fast'].get(name, getattr(Config, name)))})"
        group.add_argument(flag(name), help=about, **options)


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return " ".join(value) if isinstance(value, tuple) else str(value) or "none"


def add_system_flags(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, {name: FLAGS[name] for name in SYSTEM_SETTINGS if name in FLAGS})


def add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several processes or hosts")
    group.add_argument(
        "--distributed", action="store_true", help="join the other processes of a Slurm or TPU job"
    )
    group.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
    group.add_argument(
        "--processes", type=positive, metavar="N", help="with --coordinator: how many there are"
    )
    group.add_argument(
        "--process-id", type=int, metavar="I", help="with --coordinator: which this is, from 0"
    )
    group.add_argument(
        "--coordinator-bind",
        metavar="HOST:PORT",
        help="where process 0 listens, if that is not the address by which the others reach it",
    )


def join_cluster(arguments: argparse.Namespace) -> None:
    by_hand = (arguments.coordinator, arguments.processes, arguments.process_id)
    if arguments.distributed or by_hand != (None, None, None):
        from swiftjax.support.cluster import join

        join(*by_hand, arguments.coordinator_bind, asks_cluster=arguments.distributed)
    elif arguments.coordinator_bind is not None:
        raise SwiftjaxError("--coordinator-bind needs --coordinator or --distributed")
