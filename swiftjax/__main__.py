"""The `swiftjax` command."""

import argparse
from collections.abc import Sequence
from importlib import import_module

from swiftjax import __version__
from swiftjax.support.process import run_as_program

COMMANDS = ("train", "parse", "show", "evaluate", "oracle", "compare", "sweep", "report")


def main(argv: Sequence[str] | None = None) -> None:
    from swiftjax.cli import ArgumentParser

    modules = {name: import_module(f"swiftjax.{name}") for name in COMMANDS}
    parser = ArgumentParser(
        prog="swiftjax",
        usage="swiftjax COMMAND [--help] ...",
        description="\n".join(f"{name:10}{module.__doc__}" for name, module in modules.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"swiftjax {__version__}")
    parser.add_argument("command", choices=COMMANDS, help=argparse.SUPPRESS)
    words = parser.as_strings(argv)
    modules[parser.parse_args(words[:1]).command].main(words[1:])


def program() -> None:
    run_as_program(main)


if __name__ == "__main__":
    program()
