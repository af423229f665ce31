"""The `swiftjax` command."""

import argparse
from collections.abc import Sequence
from importlib import import_module

from swiftjax import __version__
from swiftjax.support.process import run_as_program

COMMANDS = ("train", "distill", "parse", "show", "evaluate", "oracle", "compare", "sweep", "report")


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command that the first argument names."""
    from swiftjax.cli import ArgumentParser

    parser = ArgumentParser(
        prog="swiftjax",
        usage="swiftjax COMMAND [--help] ...",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"swiftjax {__version__}")
    parser.add_argument("command", choices=COMMANDS, help=argparse.SUPPRESS)
    words = parser.as_strings(argv)
    if not words or words[0] not in COMMANDS:  # Only the help needs every command imported.
        lines = (f"{name:10}" + str(import_module(f"swiftjax.{name}").__doc__) for name in COMMANDS)
        parser.description = "\n".join(lines)
    import_module(f"swiftjax.{parser.parse_args(words[:1]).command}").main(words[1:])


def program() -> None:
    """The entry point of the installed `swiftjax` script."""
    run_as_program(main)


if __name__ == "__main__":
    program()
