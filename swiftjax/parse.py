"""Tag and parse raw text, JSON Lines, Parquet, tokenised lines, CoNLL-U or CoNLL-X."""

from collections.abc import Sequence
from pathlib import Path

from swiftjax.cli import ArgumentParser, add_cluster_flags, join_cluster, positive
from swiftjax.support.process import importing, run_as_program
from swiftjax.support.reporting import reporting


def _flags() -> ArgumentParser:
    parser = ArgumentParser(prog="swiftjax parse", description=__doc__)
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        type=Path,
        metavar="INPUT",
        help="files, in order, which may end in .gz or .xz (default or -: standard input)",
    )
    add(
        "--input-format",
        choices=("conllu", "text", "lines", "tokens", "jsonl", "parquet"),
        help="lines and tokens have a sentence on each line, raw or tokenised "
        "(default: by the name, such as .txt, .tok, .jsonl or .parquet, and else conllu)",
    )
    add("--text-field", default="text", metavar="NAME", help="of a record (default: text)")
    add("--id-field", metavar="NAME", help="of a record (default: id, if the first record has one)")
    outputs = parser.add_mutually_exclusive_group()
    outputs.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="written only on success, as a table if it ends in .parquet (default: standard output)",
    )
    outputs.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="write a file for each input"
    )
    add(
        "--model",
        metavar="DIR",
        help="en-fast, en-accurate, a model's folder or a Hugging Face Hub id (default: en-fast)",
    )
    add(
        "--encoder",
        type=Path,
        metavar="DIR",
        help="the pretrained encoder under en-accurate or other adapters (default: download it)",
    )
    add(
        "--tags",
        metavar="LIST",
        help="columns to predict: any of upos,xpos,feats,lemma, or all, or none "
        "(default: upos, or all for a table)",
    )
    add("--ranges", action="store_true", help="write a range line for every multiword token")
    add("--offsets", action="store_true", help="put each token's place in its document in MISC")
    add("--newdoc", action="store_true", help="mark each input file as a document")
    add("--k-best", type=positive, metavar="N", help="write up to N distinct trees, with scores")
    add("--confidence", action="store_true", help="put each arc's probability in MISC")
    add("--keep-heads", action="store_true", help="keep the input's arcs, and add the missing ones")
    add("--beam", type=positive, default=1, metavar="N", help="beam width (default: 1, greedy)")
    add("--length-normalize", action="store_true", help="rank the beam by score per move")
    add(
        "--on-error",
        choices=("stop", "skip"),
        default="stop",
        help="skip passes bad or over-long sentences through unparsed, and leaves out bad records",
    )
    add(
        "--batch-words",
        type=positive,
        metavar="N",
        help="most words in a batch (default: by device)",
    )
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
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = _flags()
    arguments = parser.parse_intermixed_args(argv)
    if arguments.output and arguments.output.is_dir():
        parser.error(f"{arguments.output} is a folder; to write into it, use --output-dir")
    with reporting(parser.prog):
        with importing():
            from swiftjax.engine.dispatch import Engine
            from swiftjax.engine.task import Task
            from swiftjax.formats.records import Fields
            from swiftjax.formats.streams import STANDARD_STREAM
            from swiftjax.formats.text_block import Extras
            from swiftjax.jobs.jobs import parse_in_parts
            from swiftjax.jobs.outputs import (
                is_table,
                one_output,
                outputs_in,
                parse_straight,
            )
            from swiftjax.jobs.pipeline import Pipeline
            from swiftjax.jobs.sources import Source
            from swiftjax.model.adapters import ready_model
            from swiftjax.support import runtime

        paths = arguments.inputs or [STANDARD_STREAM]
        fields = Fields(arguments.text_field, arguments.id_field)
        sources = [Source.of(path, arguments.input_format, fields) for path in paths]
        as_table = is_table(arguments.output)
        if as_table and (arguments.k_best or arguments.keep_heads):
            parser.error("--k-best and --keep-heads need CoNLL-U output, not a table")
        if arguments.offsets and all(source.format == "conllu" for source in sources):
            parser.error("--offsets needs text as input, and CoNLL-U has none to count in")
        if arguments.tags is None:
            arguments.tags = "all" if as_table else "upos"
        if arguments.keep_heads and all(source.format != "conllu" for source in sources):
            parser.error("--keep-heads needs CoNLL-U input, which has heads to keep")
        runtime.use_every_core()
        join_cluster(arguments)
        model = ready_model(arguments.model, arguments.encoder)
        engine = Engine(model, arguments.batch_words, arguments.precision)
        options = ("beam", "length_normalize", "tags", "k_best", "confidence", "keep_heads")
        task = Task.checked(engine, **{name: getattr(arguments, name) for name in options})
        extras = Extras(arguments.ranges, arguments.offsets, arguments.newdoc)
        pipeline = Pipeline(engine, task, arguments.on_error == "skip", extras, as_table)
        if arguments.output_dir:
            outputs = outputs_in(arguments.output_dir, sources)
        else:
            outputs = one_output(arguments.output, sources)
        if arguments.work_dir:
            parse_in_parts(pipeline, outputs, arguments.work_dir, arguments.part_bytes)
        else:
            parse_straight(pipeline, outputs)


if __name__ == "__main__":
    run_as_program(main)
