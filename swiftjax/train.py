"""Train a tagger and parser on a treebank."""

import gc
from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path

from swiftjax import cli
from swiftjax.config import PRESETS, Setting
from swiftjax.support.process import importing, is_program, run_as_program
from swiftjax.support.waiting import waiting
from swiftjax.training.runs import CHECKPOINT_SECONDS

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


@cli.command("train", __doc__, _RUN_FLAGS, _GROUPS)
def main(arguments: Namespace) -> None:
    """Start or resume the run that the flags describe, and print its folder."""
    if arguments.treebank and (arguments.train or arguments.dev):
        raise cli.UsageError("give either --treebank, or --train and --dev")
    if arguments.dev and not arguments.train:
        raise cli.UsageError("--dev needs --train")
    with importing(), waiting("Importing JAX"):
        from swiftjax.formats.downloads import find_treebank
        from swiftjax.formats.treebank import find_splits
        from swiftjax.storage.hub import local_model
        from swiftjax.storage.runs import Data
        from swiftjax.support import runtime
        from swiftjax.support.allocator import keep_all_freed_memory
        from swiftjax.training.runs.idle_settings import check_all_take_effect
        from swiftjax.training.runs.request import Request
        from swiftjax.training.trainer import train

    cli.import_code(arguments)
    if arguments.treebank:
        with waiting("Fetching the treebank"):
            arguments.train, arguments.dev = find_splits(find_treebank(arguments.treebank))
    init = arguments.init and local_model(arguments.init)
    data = Data(arguments.train or [], arguments.dev, arguments.vectors, init, arguments.lexicon)
    settings = cli.given(arguments, cli.CONFIG_FLAGS)
    request = Request(data, settings, arguments.preset, arguments.devices)
    with waiting("Checking the data"):
        run = request.find_run(arguments.out, arguments.resume)
    if not run.is_resumed:
        check_all_take_effect(settings, run.config)
    # A Python program that calls this may have started JAX, which fixes the devices.
    with suppress(RuntimeError):
        runtime.split_cpu(run.devices or runtime.default_cpu_devices(bool(run.config.encoder)))
    # Training a whole encoder has no memory to spare.
    if is_program() and (run.config.adapter_rank or not run.config.encoder):
        keep_all_freed_memory()
    if is_program() and not run.config.encoder:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    cli.join_cluster(arguments)
    seconds = arguments.checkpoint_seconds
    print(train(run, tensorboard=arguments.tensorboard, checkpoint_seconds=seconds))


if __name__ == "__main__":
    run_as_program(main)
