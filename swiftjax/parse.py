"""Fill in UPOS, HEAD and DEPREL in CoNLL-U or CoNLL-X."""

from collections.abc import Sequence
from pathlib import Path

from swiftjax.cli import (
    ArgumentParser,
    add_cluster_flags,
    importing,
    join_cluster,
    positive,
    reporting,
)


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="swiftjax parse", description=__doc__)
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        type=Path,
        metavar="INPUT",
        help="files, in order (default or -: standard input)",
    )
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="written only on success (default: standard output)",
    )
    add(
        "--model",
        type=Path,
        metavar="DIR",
        help="a trained model (default: the bundled English one)",
    )
    add("--beam", type=positive, default=1, metavar="N", help="beam width (default: 1, greedy)")
    add("--length-normalize", action="store_true", help="rank the beam by score per move")
    add(
        "--on-error",
        choices=("stop", "skip"),
        default="stop",
        help="skip passes bad or over-long sentences through unparsed",
    )
    add("--batch-words", type=positive, metavar="N", help="words in a batch (default: by back end)")
    add(
        "--precision",
        choices=("auto", "float32", "bfloat16"),
        default="auto",
        help="of matrix products",
    )
    add(
        "--work-dir",
        type=Path,
        metavar="DIR",
        help="keep finished parts here, so that a killed job can restart",
    )
    add(
        "--part-bytes",
        type=positive,
        default=64 * 2**20,
        metavar="N",
        help="input per part (default: 64 MiB)",
    )
    add_cluster_flags(parser)
    arguments = parser.parse_intermixed_args(argv)
    with reporting(parser.prog):
        with importing():
            from swiftjax import runtime
            from swiftjax.inference import jobs
            from swiftjax.inference.engine import Engine
            from swiftjax.inference.pipeline import STANDARD_INPUT, Pipeline
            from swiftjax.model.storage import BUNDLED, load_model

        runtime.use_every_core()
        join_cluster(arguments)
        runtime.use_compile_cache()
        engine = Engine(
            load_model(arguments.model or BUNDLED), arguments.batch_words, arguments.precision
        )
        search = engine.search(arguments.beam, arguments.length_normalize)
        pipeline = Pipeline(engine, search, skip_errors=arguments.on_error == "skip")
        inputs = arguments.inputs or [STANDARD_INPUT]
        if arguments.work_dir:
            jobs.parse_in_parts(
                pipeline, inputs, arguments.output, arguments.work_dir, arguments.part_bytes
            )
        else:
            jobs.parse_straight(pipeline, inputs, arguments.output)


if __name__ == "__main__":
    main()
