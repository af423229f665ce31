"""Make a fast model from a treebank and plain text, by way of a transformer teacher."""

import logging
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from swiftjax import cli
from swiftjax.config import Setting
from swiftjax.errors import SwiftjaxError, UsageError
from swiftjax.keywords import as_arguments
from swiftjax.support.process import importing, is_program, run_as_program
from swiftjax.support.reporting import library_call
from swiftjax.support.waiting import waiting

if TYPE_CHECKING:
    from swiftjax.parser import Parser

_FLAGS = {
    "train": Setting(Path, "training trees", nargs="+"),
    "dev": Setting(Path, "trees that choose the best epochs (default: held out of training)"),
    "treebank": Setting(Path, "a folder with *train* and *dev* files, or a UD name: Turkish-IMST"),
    "text": Setting(Path, "text for the teacher to label, in any format of parse", nargs="+"),
    "teacher": Setting(
        str, "a ready teacher, such as en-accurate (default: train one)", metavar="MODEL"
    ),
    "init": Setting(
        str,
        "a model for the student to start from (default: with no trees, the teacher's fast sibling)",
    ),
    "out": Setting(
        Path, "a new folder for the student; the same command goes on there", metavar="DIR"
    ),
}
_STUDENT_FLAGS = {
    name: setting._replace(about=setting.about.partition(" (default")[0])
    for name, setting in cli.CONFIG_FLAGS.items()
    if name in ("epochs", "learning_rate", "dropout", "min_count", "hidden_size", "seed")
}

log = logging.getLogger("swiftjax")


def distill(**settings: Any) -> "Parser":
    """Distil a fast model, or go on doing so, and return its parser.

    The keywords are the flags of `swiftjax distill`. `train` and `dev` may be TokenLists.
    """
    from swiftjax.formats.given_trees import as_files
    from swiftjax.parser import Parser
    from swiftjax.storage.models import load_model

    with library_call(), as_files(settings) as keywords:
        arguments = as_arguments(keywords, _FLAGS | _STUDENT_FLAGS)
        log.info(_run(arguments))
        return Parser(load_model(arguments.out), folder=arguments.out)


@cli.command("distill", __doc__, _FLAGS, {"the student's settings": _STUDENT_FLAGS})
def main(arguments: Namespace) -> None:
    print(_run(arguments))


def _run(arguments: Namespace) -> str:
    """Do what is left of a distillation, and return a table of the two models' dev scores."""
    _check(arguments)
    with importing(), waiting("Importing JAX"):
        from swiftjax.config import Config
        from swiftjax.formats.downloads import find_treebank
        from swiftjax.formats.treebank import find_splits
        from swiftjax.storage.distillations import claimed
        from swiftjax.storage.hub import find_model
        from swiftjax.storage.models import NAMED, WEIGHTS
        from swiftjax.support.allocator import keep_all_freed_memory
        from swiftjax.support.files import sha256
        from swiftjax.support.runtime import use_every_core
        from swiftjax.support.tables import Table
        from swiftjax.training.distilling.steps import Distillation

    train, dev, teacher, init = (
        arguments.train or [],
        arguments.dev,
        arguments.teacher,
        arguments.init,
    )
    if arguments.treebank:
        with waiting("Fetching the treebank"):
            train, dev = find_splits(find_treebank(arguments.treebank))
    if not (train or init):
        if teacher not in NAMED:
            raise SwiftjaxError("with no trees, give the student a model to start from with --init")
        init = teacher.partition("-")[0] + "-fast"
    student = cli.given(arguments, _STUDENT_FLAGS)
    Config(**student)  # A bad value should not wait for the teacher.
    files = {"train": train, "dev": [dev] if dev else [], "text": arguments.text}
    files |= {
        name: [find_model(one) / WEIGHTS]
        for name, one in (("teacher", teacher), ("init", init))
        if one
    }
    request = {name: [*map(sha256, paths)] for name, paths in files.items()}
    request |= {name.replace("_", "-"): value for name, value in student.items()}

    use_every_core()
    if is_program():
        keep_all_freed_memory()
    with claimed(arguments.out, request):
        scores = Distillation(
            arguments.out, train, arguments.text, dev, teacher, init, student
        ).run()
    if not (train or dev):
        log.info(
            "With no dev trees, the scores are against the teacher's own parses of some of the text."
        )
    log.info(f"Use it with: swiftjax parse --model {arguments.out} FILE")
    rows = [
        [name, *(f"{own[key]:.2f}" for key in ("uas", "las", "upos"))]
        for name, own in scores.items()
    ]
    return Table(["dev set", "UAS", "LAS", "UPOS"], rows).text()


def _check(arguments: Namespace) -> None:
    if not (arguments.text and arguments.out):
        raise UsageError("give --text and --out")
    if arguments.treebank and (arguments.train or arguments.dev):
        raise UsageError("give either --treebank, or --train and --dev")
    if not (arguments.train or arguments.treebank or arguments.teacher):
        raise UsageError("give trees with --train or --treebank, or a ready --teacher")


if __name__ == "__main__":
    run_as_program(main)
