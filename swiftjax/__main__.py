"""The `swiftjax` command."""

import argparse
import sys
from importlib import import_module

from swiftjax.cli import ArgumentParser

COMMANDS = ("train", "parse", "show", "evaluate", "oracle", "compare", "sweep", "report")


def main() -> None:
    modules = {name: import_module(f"swiftjax.{name}") for name in COMMANDS}
    parser = ArgumentParser(
        prog="swiftjax",
        usage="swiftjax COMMAND [--help] ...",
        description="\n".join(f"{name:10}{module.__doc__}" for name, module in modules.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, help=argparse.SUPPRESS)
    modules[parser.parse_args(sys.argv[1:2]).command].main(sys.argv[2:])


if __name__ == "__main__":
    main()
