"""Train and decode over a grid of settings, and write a report."""

from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swiftjax.cli import CODE, Flags, beside, command, flags_of_own_code, given, positive
from swiftjax.config import Setting, flag
from swiftjax.errors import SwiftjaxError, UsageError
from swiftjax.keywords import as_arguments, as_plain_data
from swiftjax.support.process import is_program, run_as_program
from swiftjax.support.reporting import library_call
from swiftjax.support.user_code import import_files
from swiftjax.sweeps.settings import (
    DATA,
    DECODING,
    PATHS,
    SETTINGS,
    TRAINING,
    checked_settings,
    code_named_in,
    overridden,
    read_settings,
)

if TYPE_CHECKING:
    from swiftjax.sweeps.grid import Job

_DEFAULT_OUT = Path("runs/sweep")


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
    words[BooleanOptionalAction] = words[bool]
    return {name: old._replace(nargs="+", **words.get(old.kind, {})) for name, old in flags.items()}


_OF_THE_SWEEP = {
    "out": Setting(Path, "for results and the report; a sweep there goes on (default: runs/sweep)"),
    "work_dir": Setting(Path, "for models and logs, which sweeps may share (default: OUT/work)"),
    "launcher": Setting(str, "where the models are trained (default: local)", ("local", "slurm")),
    "jobs": Setting(
        positive, "models at a time (default: one for each core or accelerator; on Slurm, all)"
    ),
    "code": CODE,
}
_CONFIG = Setting(Path, "a TOML file, which flags override", nargs="?")
_GROUPS = {
    "data": _as_lists(DATA) | PATHS,
    "training: every mix of the values is a model": _as_lists(TRAINING),
    "decoding: each model is decoded with every mix": _as_lists(DECODING),
}


def sweep(config: str | PathLike[str] | None = None, **settings: Any) -> list[dict[str, Any]]:
    """Run or continue a sweep, write its report, and return a row for each model, split and decoding.

    The keywords are the flags of `swiftjax sweep`, and a list is an axis. They override the TOML file
    `config`. A row is a flat dict of settings and scores.
    """
    from swiftjax.formats.given_trees import as_files
    from swiftjax.sweeps.cells import gather
    from swiftjax.sweeps.rows import tidy_rows

    with library_call(), as_files(settings) as keywords:
        of_sweep = {name: keywords.pop(name, None) for name in _OF_THE_SWEEP}
        arguments = as_arguments(of_sweep | {"config": config}, _OF_THE_SWEEP | {"config": _CONFIG})
        values = {name: as_plain_data(one) for name, one in keywords.items() if one is not None}
        flags = checked_settings(values, Path(), _own_settings(arguments))
        _run(arguments, flags | given(arguments, ["code"]))
        return tidy_rows(gather(arguments.out or _DEFAULT_OUT))


def _own_settings(arguments: Namespace) -> Flags:
    """Import the code that the flags or the TOML file name, and return the settings that it declares."""
    import jax

    if is_program():  # The accelerators are the workers', and a TPU takes only one process.
        jax.config.update("jax_platforms", "cpu")
    config = _config_file(arguments)
    import_files(arguments.code or (code_named_in(config) if config else ()))
    from swiftjax.model.registry import settings_of_own_code

    return beside(_OF_THE_SWEEP | SETTINGS, settings_of_own_code())


def _own_flags(arguments: Namespace) -> Flags:
    _own_settings(arguments)
    return _as_lists(flags_of_own_code(arguments))


def _config_file(arguments: Namespace) -> Path | None:
    """Return the TOML file. If it follows `--treebank DIR`, it was read as one more treebank."""
    treebanks = getattr(arguments, "treebank", None) or []
    if not arguments.config and len(treebanks) > 1 and treebanks[-1].suffix.lower() == ".toml":
        arguments.config = treebanks.pop()
    config: Path | None = arguments.config
    return config


@command("sweep", __doc__, {"CONFIG": _CONFIG} | _OF_THE_SWEEP, _GROUPS, _own_flags)
def main(arguments: Namespace) -> None:
    _run(arguments, given(arguments, SETTINGS) | arguments.own_settings, prints_report=True)


def _run(arguments: Namespace, flags: Mapping[str, Any], prints_report: bool = False) -> None:
    """Do what is left of the sweep that the TOML file and the `flags` describe, and write its report."""
    own = _own_settings(arguments)
    settings = overridden(read_settings(arguments.config, own) if arguments.config else {}, flags)
    from swiftjax.storage.sweeps import presets_of
    from swiftjax.sweeps.grid import plan
    from swiftjax.sweeps.reports import write_report
    from swiftjax.sweeps.runner import run_sweep

    out = arguments.out or _DEFAULT_OUT
    work = arguments.work_dir or out / "work"
    jobs = plan(settings, presets_of(out))
    _refuse_flags_without_effect(flags, own, jobs)
    launch = _launcher(arguments, settings.get("slurm", {}), jobs, work)
    failures = run_sweep(jobs, settings.get("published", {}), out, work, launch)
    if failures < len(jobs):
        report = write_report(out)
        if prints_report:
            print(report)
    if failures:
        raise SwiftjaxError(
            f"{failures:,} of the {len(jobs):,} models failed; the same command tries them again"
        )


def _launcher(
    arguments: Namespace, slurm: Mapping[str, Any], jobs: Sequence["Job"], work: Path
) -> Any:
    """Return the function that runs the jobs, here or on Slurm."""
    from swiftjax.support.accelerators import Accelerators
    from swiftjax.sweeps.launchers import run_locally
    from swiftjax.sweeps.runner import default_workers
    from swiftjax.sweeps.slurm import run_on_slurm

    if arguments.launcher == "slurm":
        limit = {"array_parallelism": arguments.jobs} if arguments.jobs else {}
        return partial(run_on_slurm, folder=work / "slurm", options={**slurm, **limit})
    accelerators = Accelerators.here()
    wanted = arguments.jobs or len(accelerators.names) or default_workers(jobs)
    at_once = accelerators.most_processes(min(wanted, len(jobs)))
    return partial(run_locally, at_once=at_once, accelerators=accelerators)


def _refuse_flags_without_effect(
    flags: Mapping[str, Any], own: Flags, jobs: Sequence["Job"]
) -> None:
    """Check only flags. A file may hold settings for the grids that other flags would make."""
    decodings = jobs[0].decodings
    if "test" in flags and all(decoding.split != "test" for decoding in decodings):
        raise UsageError("--test has no effect unless --splits includes test")
    is_greedy = all(decoding.options.beam == 1 for decoding in decodings)
    if is_greedy and any(flags.get("length_normalize", ())):
        raise UsageError("--length-normalize has no effect without a --beam above 1")
    # A system of control parameters comes from the code, but its jobs need none.
    if "code" in flags and not any(job.code or job.config.moves for job in jobs):
        raise UsageError(
            "--code has no effect, since no --system, --features, --architecture or --scorer uses it"
        )
    used = {name for job in jobs for name, _ in job.config.own_settings}
    for name in (flags.keys() & own.keys()) - used:
        raise UsageError(f"{flag(name)} has no effect, since no model's code declares it")


if __name__ == "__main__":
    run_as_program(main)
