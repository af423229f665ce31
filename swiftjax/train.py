"""Train a tagger and parser on a treebank."""

from argparse import ArgumentTypeError
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from swiftjax.cli import ArgumentParser, add_cluster_flags, add_settings, join_cluster, positive
from swiftjax.config import FLAGS, PRESETS
from swiftjax.support.process import is_program, run_as_program
from swiftjax.support.reporting import reporting
from swiftjax.training.runs import CHECKPOINT_SECONDS


def _seconds(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of seconds")
    return int(text)


def _flags() -> ArgumentParser:
    parser = ArgumentParser(prog="swiftjax train", description=__doc__)
    add = parser.add_argument
    add(
        "--train",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="training trees (default: a tiny bundled sample)",
    )
    add(
        "--dev",
        type=Path,
        metavar="FILE",
        help="trees that choose the best epoch (default: held out of training)",
    )
    add(
        "--treebank",
        type=Path,
        metavar="DIR",
        help="a folder with *train*.conllu and *dev*.conllu, or a UD name to download: English-EWT",
    )
    add("--vectors", type=Path, metavar="FILE", help="GloVe or word2vec text vectors")
    add(
        "--init",
        metavar="DIR",
        help="a model to start from, with its settings: a folder, en-fast or en-accurate",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="a new or empty folder (default: a fresh runs/SYSTEM-N)",
    )
    add(
        "--resume",
        action="store_true",
        help="go on with the run in --out, or else the latest in runs/",
    )
    add(
        "--devices",
        type=positive,
        metavar="N",
        help="local devices to train on; a CPU is split into N",
    )
    add(
        "--checkpoint-seconds",
        type=_seconds,
        default=CHECKPOINT_SECONDS,
        metavar="N",
        help="time between checkpoints inside an epoch (default: %(default)s)",
    )
    add("--tensorboard", action="store_true", help="also write the curves for TensorBoard")
    add(
        "--preset",
        choices=PRESETS,
        help="the settings to start from "
        "(default: fast, accurate with --encoder, or adapters with --adapter-rank)",
    )
    group = parser.add_argument_group(
        "settings, which override the preset; defaults are those of fast"
    )
    add_settings(group, FLAGS)
    add_cluster_flags(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = _flags()
    arguments = parser.parse_args(argv)
    if arguments.treebank and (arguments.train or arguments.dev):
        parser.error("give either --treebank, or --train and --dev")
    if arguments.dev and not arguments.train:
        parser.error("--dev needs --train")
    given = {name: getattr(arguments, name) for name in FLAGS}
    with reporting(parser.prog):
        from swiftjax.formats.downloads import find_treebank
        from swiftjax.formats.treebank import find_splits
        from swiftjax.storage.hub import local_model
        from swiftjax.support import runtime
        from swiftjax.support.allocator import keep_all_freed_memory
        from swiftjax.support.compile_cache import use_compile_cache
        from swiftjax.training.runs.request import Request
        from swiftjax.training.trainer import train

        train_files, dev = (
            find_splits(find_treebank(arguments.treebank))
            if arguments.treebank
            else (arguments.train, arguments.dev)
        )
        request = Request(
            preset=arguments.preset,
            settings={name: value for name, value in given.items() if value is not None},
            train=train_files,
            dev=dev,
            vectors=arguments.vectors,
            devices=arguments.devices,
            init=arguments.init and local_model(arguments.init),
        )
        run = request.find_run(arguments.out, arguments.resume)
        # A Python program that calls this may have started JAX, which fixes the devices.
        with suppress(RuntimeError):
            runtime.split_cpu(run.devices or runtime.default_cpu_devices(bool(run.config.encoder)))
        # Training a whole encoder has no memory to spare.
        if is_program() and (run.config.adapter_rank or not run.config.encoder):
            keep_all_freed_memory()
        join_cluster(arguments)
        use_compile_cache()
        seconds = arguments.checkpoint_seconds
        print(train(run, tensorboard=arguments.tensorboard, checkpoint_seconds=seconds))


if __name__ == "__main__":
    run_as_program(main)
