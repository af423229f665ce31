"""Write a sweep's report again from its saved results, even while it runs."""

from argparse import Namespace
from pathlib import Path

from swiftjax.cli import command
from swiftjax.config import Setting
from swiftjax.support.process import run_as_program


@command("report", __doc__, {"DIR": Setting(Path, "the --out of a sweep")})
def main(arguments: Namespace) -> None:
    from swiftjax.sweeps.reports import write_report

    print(write_report(arguments.dir))


if __name__ == "__main__":
    run_as_program(main)
