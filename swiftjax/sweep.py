"""Train and decode over a grid of settings, and write a report."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from swiftjax.cli import ArgumentParser, add_settings, positive
from swiftjax.config import Setting
from swiftjax.errors import SwiftjaxError
from swiftjax.support.process import run_as_program
from swiftjax.support.reporting import reporting
from swiftjax.sweeps.settings import DATA, DECODING, PATHS, SETTINGS, TRAINING, read_settings

_OF_THE_SWEEP = {
    "out": Setting(Path, "for results and the report; a sweep there goes on (default: runs/sweep)"),
    "work_dir": Setting(Path, "for models and logs, which sweeps may share (default: OUT/work)"),
    "launcher": Setting(str, "where the models are trained (default: local)", ("local", "slurm")),
    "jobs": Setting(positive, "models at a time (default: 1, or on Slurm all)"),
}


def _flags() -> ArgumentParser:
    parser = ArgumentParser(prog="swiftjax sweep", description=__doc__)
    parser.add_argument("config", nargs="?", type=Path, help="a TOML file, which flags override")
    add_settings(parser, _OF_THE_SWEEP)
    group = parser.add_argument_group
    add_settings(data := group("data"), PATHS)
    add_settings(data, DATA, as_lists=True)
    add_settings(group("training: every mix of the values is a model"), TRAINING, as_lists=True)
    add_settings(group("decoding: each model is decoded with every mix"), DECODING, as_lists=True)
    return parser


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    saved = read_settings(arguments.config) if arguments.config else {}
    given = {name: value for name in SETTINGS if (value := getattr(arguments, name)) is not None}
    # The two ways to name the data exclude each other, so either flag replaces the other's keys.
    for name, replaced in (("treebank", ("train", "dev", "test")), ("train", ("treebank",))):
        if name in given:
            saved = {key: value for key, value in saved.items() if key not in replaced}
    grids = [
        {name: values for name, values in grid.items() if name not in given}
        for grid in saved.get("grid", [])
    ]
    return saved | given | ({"grid": grids} if grids else {})


def main(argv: Sequence[str] | None = None) -> None:
    parser = _flags()
    arguments = parser.parse_args(argv)
    with reporting(parser.prog):
        settings = _settings(arguments)
        from swiftjax.storage.sweeps import unset_of
        from swiftjax.sweeps import launchers
        from swiftjax.sweeps.grid import plan
        from swiftjax.sweeps.reports import write_report
        from swiftjax.sweeps.runner import run_sweep

        out = arguments.out or Path("runs/sweep")
        jobs = plan(settings, unset_of(out))
        work = arguments.work_dir or out / "work"
        if arguments.launcher == "slurm":
            limit = {"array_parallelism": arguments.jobs} if arguments.jobs else {}
            options = settings.get("slurm", {}) | limit
            launch = partial(launchers.run_on_slurm, folder=work / "slurm", options=options)
        else:
            launch = partial(launchers.run_locally, at_once=min(arguments.jobs or 1, len(jobs)))
        failures = run_sweep(jobs, settings.get("published", {}), out, work, launch)
        if failures < len(jobs):
            print(write_report(out))
        if failures:
            raise SwiftjaxError(
                f"{failures:,} of the {len(jobs):,} models failed; the same command tries them again"
            )


if __name__ == "__main__":
    run_as_program(main)
