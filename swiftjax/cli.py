"""What the commands share: flags made from tables of settings, and failing in one line."""

import argparse
import os
import sys
from argparse import BooleanOptionalAction, Namespace
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, NoReturn

from swiftjax.config import FLAGS, SYSTEM_SETTINGS, Config, Setting, flag
from swiftjax.errors import SwiftjaxError, UsageError
from swiftjax.support.reporting import reporting
from swiftjax.support.user_code import import_files

Flags = dict[str, Setting]
"""A command's flags, by name. A name in capitals is a positional argument."""
_NAMING_DATA = ("model", "init", "teacher", "encoder", "text_field", "id_field", "encoding")
"""The flags that name a model or data with a string that is not always a path."""


class ArgumentParser(argparse.ArgumentParser):
    """An argparse parser whose errors take one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")

    def as_strings(self, argv: Any) -> list[str]:
        """Return the arguments as strings. A Python caller may also give paths and numbers."""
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


def command(
    name: str,
    about: str | None,
    flags: Flags,
    groups: dict[str, Flags] | None = None,
    own_flags: Callable[[Namespace], Flags] | None = None,
) -> Callable[[Callable[[Namespace], None]], Callable[..., None]]:
    """Return a decorator that turns a function of the parsed flags into a `main(argv)`.

    `groups` has further flags, under their titles in the help. `own_flags` imports the user's code,
    and returns the flags that it declares. Those that are given go in the dict `own_settings`.
    """
    every = flags | {key: one for group in (groups or {}).values() for key, one in group.items()}

    def main(run: Callable[[Namespace], None], argv: Iterable[Any] | None = None) -> None:
        # A script that abbreviated a flag would break when a later release added a similar one.
        parser = ArgumentParser(f"swiftjax {name}", description=about, allow_abbrev=False)
        add_flags(parser, flags)
        for title, group in (groups or {}).items():
            add_flags(parser.add_argument_group(title), group)
        has_many_files = any(key.isupper() and flags[key].nargs in ("*", "+") for key in flags)
        parse = parser.parse_intermixed_args if has_many_files else parser.parse_args
        words = _with_one_file_a_flag(parser.as_strings(argv))
        own: Flags = {}
        with reporting(parser.prog):
            if own_flags and (known := _only_known_flags(words, every)) != words:
                own = beside(every, own_flags(parse(known)))
                add_flags(parser.add_argument_group("the settings of your own code"), own)
            arguments = parse(words)
            arguments.own_settings = given(arguments, own)
            try:
                run(arguments)
            except UsageError as error:
                parser.error(str(error))

    return lambda run: partial(main, run)


def _only_known_flags(words: list[str], flags: Flags) -> list[str]:
    """Leave out each flag that only a user's code could declare, with its values.

    With `--code`, also leave out `--help`, so that the help can list such flags.
    """
    known = {spelled for name in flags for spelled in (flag(name), flag(f"no_{name}"))}
    if "--code" not in words:
        known.add("--help")
    kept = []
    is_known = True
    for word in words:
        if word.startswith("--"):
            is_known = word.partition("=")[0] in known
        if is_known:
            kept.append(word)
    return kept


def beside(flags: Mapping[str, Setting], own: Flags) -> Flags:
    """Return the flags of a user's `own` code, unless one has the name of one of the command's."""
    for name in own.keys() & {*map(str.lower, flags), "help"}:
        raise SwiftjaxError(f"your code's setting {name} has the name of a flag; rename it")
    return own


def flags_of_own_code(arguments: Namespace) -> Flags:
    """Import the files of `--code`, and return a flag for each setting that they or a package declares."""
    import_code(arguments)
    from swiftjax.model.registry import settings_of_own_code

    return {name: _as_flag(one, one.default) for name, one in settings_of_own_code().items()}


def _with_one_file_a_flag(words: list[str]) -> list[str]:
    """Turn `--code a.py b.py` into `--code a.py --code b.py`.

    So `--code` takes the .py files after it, and leaves alone an input that follows them.
    """
    spelled: list[str] = []
    for word in words:
        if spelled[-2:-1] == ["--code"] and word.endswith(".py"):
            spelled.append("--code")
        spelled.append(word)
    return spelled


class _StoreOnce(argparse.Action):
    """Stores a flag's value, and refuses a second one that differs."""

    def __call__(
        self, parser: argparse.ArgumentParser, found: Namespace, value: Any, name: str | None = None
    ) -> None:
        earlier = getattr(found, self.dest)
        if earlier not in (None, value):
            parser.error(f"{name} takes one value, and was given both {earlier} and {value}")
        setattr(found, self.dest, value)


class _JoinWithCommas(argparse.Action):
    """Joins the comma-separated lists of a repeated flag."""

    def __call__(
        self, parser: argparse.ArgumentParser, found: Namespace, value: Any, name: str | None = None
    ) -> None:
        earlier = getattr(found, self.dest)
        setattr(found, self.dest, value if earlier is None else f"{earlier},{value}")


def _action(name: str, setting: Setting) -> str | type[argparse.Action]:
    """Return the argparse action of a flag, which decides what repeating it does.

    A list grows, and a flag that names a file or data is refused, so that none is ever dropped.
    For other settings the last value counts, so that a script can override its usual ones.
    """
    if name == "code":
        return "append"
    if setting.nargs in ("*", "+"):
        return "extend"
    if setting.metavar == "LIST":
        return _JoinWithCommas
    if setting.kind is Path or name in _NAMING_DATA:
        return _StoreOnce
    return "store"


def add_flags(group: Any, flags: Flags) -> None:
    """Add a table of flags to an argparse parser, or to one of its groups."""
    for name, setting in flags.items():
        kind, about, choices, default, metavar, nargs = setting
        names = ["-o", "--output"] if name == "output" else [flag(name)]
        if kind in (bool, BooleanOptionalAction):
            group.add_argument(*names, help=about, action="store_true" if kind is bool else kind)
            continue
        if name.isupper():
            names, metavar = [name.lower()], metavar or name
        elif not (choices or metavar):
            metavar = {float: "X", Path: "PATH", str: "NAME"}.get(kind, "N")
        options = {"choices": choices, "default": default, "metavar": metavar, "nargs": nargs}
        action = "store" if name.isupper() else _action(name, setting)
        group.add_argument(*names, action=action, type=kind, help=about, **options)


def given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Return those of the named flags that the user gave, with their values."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def positive(text: str) -> int:
    """Read a flag's value as a whole number above 0."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _as_flag(setting: Setting, shown: Any) -> Setting:
    """Return the flag for one of a model's settings, whose default is `shown`.

    The help shows the default, but the flag has none, since only a given one overrides a preset.
    """
    if setting.kind is bool:
        setting, shown = setting._replace(kind=BooleanOptionalAction), "on" if shown else "off"
    elif setting.kind is tuple:
        setting, shown = setting._replace(kind=str, nargs="+"), " ".join(shown)
    about = f"{setting.about} (default: {str(shown) or 'none'})".replace("%", "%%")
    return setting._replace(about=about, default=None)


CONFIG_FLAGS = {name: _as_flag(setting, getattr(Config, name)) for name, setting in FLAGS.items()}
SYSTEM_FLAGS = {name: CONFIG_FLAGS[name] for name in SYSTEM_SETTINGS if name in FLAGS}
CODE = Setting(
    Path, "your own .py files, with systems, features, encoders or scorers", metavar="FILE"
)
LEXICON = Setting(Path, "lines of a form, a UPOS or _, and the lemma to give it", metavar="FILE")
SPECIAL_CASES = Setting(
    Path, "lines of a token to keep whole, or of its words with tabs between them", metavar="FILE"
)
CLUSTER_FLAGS = {
    "distributed": Setting(bool, "join the other processes of a Slurm or TPU job"),
    "coordinator": Setting(str, "the address of process 0", metavar="HOST:PORT"),
    "processes": Setting(positive, "with --coordinator: how many there are"),
    "process_id": Setting(int, "with --coordinator: which this is, from 0", metavar="I"),
    "coordinator_bind": Setting(
        str, "where process 0 listens, if not at the address that others use", metavar="HOST:PORT"
    ),
}


def import_code(arguments: Namespace) -> None:
    """Import the user's files that `--code` names."""
    import_files(arguments.code or ())


def join_cluster(arguments: Namespace) -> None:
    """Connect to the other processes, if the flags ask for several."""
    by_hand = (arguments.coordinator, arguments.processes, arguments.process_id)
    if arguments.distributed or by_hand != (None, None, None):
        from swiftjax.support.cluster import join

        join(*by_hand, arguments.coordinator_bind, asks_cluster=arguments.distributed)
    elif arguments.coordinator_bind is not None:
        raise SwiftjaxError("--coordinator-bind needs --coordinator or --distributed")
