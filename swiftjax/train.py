"""Train a tagger and parser on a treebank."""

import gc
from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swiftjax import cli
from swiftjax.config import PRESETS, Setting
from swiftjax.errors import UsageError
from swiftjax.keywords import as_arguments
from swiftjax.support.process import importing, is_program, run_as_program
from swiftjax.support.reporting import library_call
from swiftjax.support.waiting import waiting
from swiftjax.training.runs import CHECKPOINT_SECONDS

if TYPE_CHECKING:
    from swiftjax.parser import Parser

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
"""At Python's default, the garbage collector spends seconds going over the trees and the text."""


def _seconds(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of seconds")
    return int(text)


_RUN_FLAGS = {
    "train": Setting(Path, "training trees (default: a tiny bundled sample)", nargs="+"),
    "dev": Setting(Path, "trees that choose the best epoch (default: held out of training)"),
    "treebank": Setting(Path, "a folder with *train* and *dev* files, or a UD name: English-EWT"),
    "vectors": Setting(Path, "GloVe or word2vec text vectors"),
    "lexicon": cli.LEXICON,
    "special_cases": cli.SPECIAL_CASES,
    "code": cli.CODE,
    "init": Setting(
        str, "a model and its settings to start from: a folder, or a name such as en-fast"
    ),
    "out": Setting(Path, "a new or empty folder (default: a fresh runs/SYSTEM-N)"),
    "resume": Setting(bool, "go on with the run in --out, or else the latest in runs/"),
    "devices": Setting(cli.positive, "local devices to train on; a CPU is split into N"),
    "checkpoint_seconds": Setting(
        _seconds,
        "between checkpoints in an epoch (default: %(default)s)",
        default=CHECKPOINT_SECONDS,
    ),
    "tensorboard": Setting(bool, "also write the curves for TensorBoard"),
    "preset": Setting(
        str, "default: fast, accurate with --encoder, or adapters with --adapter-rank", (*PRESETS,)
    ),
}
_GROUPS = {
    "settings, which override the preset; defaults are those of fast": cli.CONFIG_FLAGS,
    "several processes or hosts": cli.CLUSTER_FLAGS,
}
_ALL_FLAGS = _RUN_FLAGS | cli.CONFIG_FLAGS | cli.CLUSTER_FLAGS


def train(**settings: Any) -> "Parser":
    """Train a model, or resume a run, and return the best model's parser.

    The keywords are the flags of `swiftjax train`. `train` and `dev` may be TokenLists in place of
    files. Progress goes to standard error, and the parser's `folder` says where the run is.
    """
    from swiftjax.formats.given_trees import as_files
    from swiftjax.model.adapters import ready_model
    from swiftjax.parser import Parser

    with library_call(), as_files(settings) as keywords:
        code = as_arguments({"code": keywords.get("code")}, _RUN_FLAGS)
        own = cli.beside(_ALL_FLAGS, cli.flags_of_own_code(code))
        arguments = as_arguments(keywords, _ALL_FLAGS | own)
        arguments.own_settings = cli.given(arguments, own)
        folder = _run(arguments)
        return Parser(ready_model(folder.absolute(), None), folder=folder)


@cli.command("train", __doc__, _RUN_FLAGS, _GROUPS, cli.flags_of_own_code)
def main(arguments: Namespace) -> None:
    print(_run(arguments))


def _run(arguments: Namespace) -> Path:
    """Start or resume the run that the flags describe, and return its folder."""
    if arguments.treebank and (arguments.train or arguments.dev):
        raise UsageError("give either --treebank, or --train and --dev")
    if arguments.dev and not arguments.train:
        raise UsageError("--dev needs --train")
    with importing(), waiting("Importing JAX"):
        from swiftjax.formats.downloads import find_treebank
        from swiftjax.formats.treebank import find_splits
        from swiftjax.storage.hub import local_model
        from swiftjax.storage.runs import Data
        from swiftjax.support import runtime
        from swiftjax.support.allocator import keep_all_freed_memory
        from swiftjax.support.machine import core_count
        from swiftjax.training import trainer
        from swiftjax.training.runs.idle_settings import check_all_take_effect
        from swiftjax.training.runs.request import Request

    cli.import_code(arguments)
    if arguments.treebank:
        with waiting("Fetching the treebank"):
            arguments.train, arguments.dev = find_splits(find_treebank(arguments.treebank))
    init = arguments.init and local_model(arguments.init)
    data = Data(
        arguments.train or [],
        arguments.dev,
        arguments.vectors,
        init,
        arguments.lexicon,
        arguments.special_cases,
    )
    settings = cli.given(arguments, cli.CONFIG_FLAGS) | arguments.own_settings
    request = Request(data, settings, arguments.preset, arguments.devices)
    with waiting("Checking the data"):
        run = request.find_run(arguments.out, arguments.resume)
    if not run.is_resumed:
        check_all_take_effect(settings, run.config)
    devices = run.devices or runtime.default_cpu_devices(bool(run.config.encoder))
    # A Python program may have started JAX, which fixes the devices. It may also parse afterwards.
    with suppress(RuntimeError):
        runtime.split_cpu(devices if is_program() else max(devices, core_count()))
    # Training a whole encoder has no memory to spare.
    if is_program() and (run.config.adapter_rank or not run.config.encoder):
        keep_all_freed_memory()
    if is_program() and not run.config.encoder:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    cli.join_cluster(arguments)
    seconds = arguments.checkpoint_seconds
    return trainer.train(run, tensorboard=arguments.tensorboard, checkpoint_seconds=seconds)


if __name__ == "__main__":
    run_as_program(main)
