"""Write a sweep's report again from its saved results, even while it runs."""

from collections.abc import Sequence
from pathlib import Path

from swiftjax.cli import ArgumentParser
from swiftjax.support.process import run_as_program
from swiftjax.support.reporting import reporting


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="swiftjax report", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out of a sweep")
    arguments = parser.parse_args(argv)
    with reporting(parser.prog):
        from swiftjax.sweeps.reports import write_report

        print(write_report(arguments.folder))


if __name__ == "__main__":
    run_as_program(main)
