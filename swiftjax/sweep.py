"""Train and decode over a grid of settings, and write a report."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swiftjax.cli import CODE, Flags, UsageError, command, given, positive
from swiftjax.config import Setting
from swiftjax.errors import SwiftjaxError
from swiftjax.support.process import is_program, run_as_program
from swiftjax.support.user_code import import_files
from swiftjax.sweeps.settings import DATA, DECODING, PATHS, SETTINGS, TRAINING, read_settings

if TYPE_CHECKING:
    from swiftjax.sweeps.grid import Job


def _true_or_false(text: str) -> bool:
    if text not in ("true", "false"):
        raise ArgumentTypeError(f"{text!r} is not true or false")
    return text == "true"


def _as_lists(flags: Flags) -> Flags:
    """Make each flag take several values. Each value must then be a single word."""
    words: dict[type, dict[str, Any]] = {
        bool: {"kind": _true_or_false, "metavar": "BOOL"},
        tuple: {"kind": lambda text: tuple(text.split(",")), "metavar": "A,B"},
    }
    return {name: old._replace(nargs="+", **words.get(old.kind, {})) for name, old in flags.items()}


_OF_THE_SWEEP = {
    "CONFIG": Setting(Path, "a TOML file, which flags override", nargs="?"),
    "out": Setting(Path, "for results and the report; a sweep there goes on (default: runs/sweep)"),
    "work_dir": Setting(Path, "for models and logs, which sweeps may share (default: OUT/work)"),
    "launcher": Setting(str, "where the models are trained (default: local)", ("local", "slurm")),
    "jobs": Setting(
        positive, "models at a time (default: one for each core or accelerator; on Slurm, all)"
    ),
    "code": CODE,
}
_GROUPS = {
    "data": PATHS | _as_lists(DATA),
    "training: every mix of the values is a model": _as_lists(TRAINING),
    "decoding: each model is decoded with every mix": _as_lists(DECODING),
}


def _settings(arguments: Namespace) -> dict[str, Any]:
    """Return the settings of the TOML file, overridden by the flags."""
    saved = read_settings(arguments.config) if arguments.config else {}
    flags = given(arguments, SETTINGS)
    # The two ways to name the data exclude each other, so either flag replaces the other's keys.
    for name, replaced in (("treebank", ("train", "dev", "test")), ("train", ("treebank",))):
        if name in flags:
            saved = {key: value for key, value in saved.items() if key not in replaced}
    grids = [
        {name: values for name, values in grid.items() if name not in flags}
        for grid in saved.get("grid", [])
    ]
    return saved | flags | ({"grid": grids} if grids else {})


def _refuse_flags_without_effect(arguments: Namespace, jobs: Sequence["Job"]) -> None:
    """Check only flags. A file may hold settings for the grids that other flags would make."""
    decodings = jobs[0].decodings
    if arguments.test and all(decoding.split != "test" for decoding in decodings):
        raise UsageError("--test has no effect unless --splits includes test")
    is_greedy = all(decoding.options.beam == 1 for decoding in decodings)
    if is_greedy and any(arguments.length_normalize or ()):
        raise UsageError("--length-normalize has no effect without a --beam above 1")
    # A system of control parameters comes from the code, but its jobs need none.
    if arguments.code and not any(job.code or job.config.moves for job in jobs):
        raise UsageError(
            "--code has no effect, since no --system, --features, --architecture or --scorer uses it"
        )


@command("sweep", __doc__, _OF_THE_SWEEP, _GROUPS)
def main(arguments: Namespace) -> None:
    settings = _settings(arguments)
    import jax

    if is_program():  # The accelerators are the workers', and a TPU takes only one process.
        jax.config.update("jax_platforms", "cpu")
    from swiftjax.storage.sweeps import presets_of
    from swiftjax.support.accelerators import Accelerators
    from swiftjax.sweeps.grid import plan
    from swiftjax.sweeps.launchers import run_locally
    from swiftjax.sweeps.reports import write_report
    from swiftjax.sweeps.runner import default_workers, run_sweep
    from swiftjax.sweeps.slurm import run_on_slurm

    out = arguments.out or Path("runs/sweep")
    import_files(settings.get("code", ()))
    jobs = plan(settings, presets_of(out))
    _refuse_flags_without_effect(arguments, jobs)
    work = arguments.work_dir or out / "work"
    if arguments.launcher == "slurm":
        limit = {"array_parallelism": arguments.jobs} if arguments.jobs else {}
        options = settings.get("slurm", {}) | limit
        launch = partial(run_on_slurm, folder=work / "slurm", options=options)
    else:
        accelerators = Accelerators.here()
        wanted = arguments.jobs or len(accelerators.names) or default_workers(jobs)
        at_once = accelerators.most_processes(min(wanted, len(jobs)))
        launch = partial(run_locally, at_once=at_once, accelerators=accelerators)
    failures = run_sweep(jobs, settings.get("published", {}), out, work, launch)
    if failures < len(jobs):
        print(write_report(out))
    if failures:
        raise SwiftjaxError(
            f"{failures:,} of the {len(jobs):,} models failed; the same command tries them again"
        )


if __name__ == "__main__":
    run_as_program(main)
