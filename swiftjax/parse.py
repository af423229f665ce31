"""Tag and parse raw text, JSON Lines, Parquet, tokenised lines, CoNLL-U or CoNLL-X."""

from argparse import BooleanOptionalAction
from collections.abc import Sequence
from pathlib import Path

from swiftjax.cli import ArgumentParser, add_cluster_flags, join_cluster, positive
from swiftjax.support.process import importing, run_as_program
from swiftjax.support.reporting import reporting

_OPTIONS = (
    "beam",
    "length_normalize",
    "tags",
    "k_best",
    "confidence",
    "keep_heads",
    "on_error",
    "ranges",
    "offsets",
    "newdoc",
)


def _flags() -> ArgumentParser:
    parser = ArgumentParser(prog="swiftjax parse", description=__doc__)
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        type=Path,
        metavar="INPUT",
        help="files, in order, which may end in .gz, .xz, .bz2 or .zst (default or -: standard input)",
    )
    add(
        "--input-format",
        choices=("conllu", "text", "lines", "tokens", "jsonl", "parquet"),
        help="lines and tokens have a sentence on each line, raw or tokenised "
        "(default: by the name, such as .conllu, .tok, .jsonl or .parquet, and the first line)",
    )
    add("--text-field", default="text", metavar="NAME", help="of a record (default: text)")
    add("--id-field", metavar="NAME", help="of a record (default: id, where there is one)")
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
        help="columns to predict: any of upos,xpos,feats,lemma, or all, or none (default: all)",
    )
    add(
        "--ranges",
        action=BooleanOptionalAction,
        help="write a range line even for a token whose words add up to it (default: on)",
    )
    add("--offsets", action="store_true", help="put each token's place in its document in MISC")
    add("--newdoc", action="store_true", help="mark each input file as a document")
    add("--k-best", type=positive, metavar="N", help="write up to N distinct trees, with scores")
    add("--confidence", action="store_true", help="put each arc's probability in MISC")
    add("--keep-heads", action="store_true", help="keep the input's arcs, and add the missing ones")
    add(
        "--beam",
        type=positive,
        metavar="N",
        help="beam width (default: the one that the model was trained for)",
    )
    add("--length-normalize", action="store_true", help="rank the beam by score per move")
    add(
        "--on-error",
        choices=("stop", "skip"),
        default="stop",
        help="skip passes bad or over-long sentences through unparsed, and leaves out bad records and files",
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
            from swiftjax.formats.records import Fields
            from swiftjax.formats.sources import Source
            from swiftjax.formats.streams import STANDARD_STREAM
            from swiftjax.jobs.in_parts import parse_in_parts
            from swiftjax.jobs.outputs import one_output, outputs_in
            from swiftjax.jobs.straight import parse_straight
            from swiftjax.parser import load

        fields, paths = (
            Fields(arguments.text_field, arguments.id_field),
            arguments.inputs or [STANDARD_STREAM],
        )
        sources = [Source.of(path, arguments.input_format, fields) for path in paths]
        if arguments.offsets and all(source.format == "conllu" for source in sources):
            parser.error("--offsets needs text as input, and CoNLL-U has none to count in")
        if arguments.keep_heads and all(source.format != "conllu" for source in sources):
            parser.error("--keep-heads needs CoNLL-U input, which has heads to keep")
        if arguments.output_dir:
            outputs = outputs_in(arguments.output_dir, sources)
        else:
            outputs = one_output(arguments.output, sources)
        if outputs[0].is_table and (arguments.k_best or arguments.keep_heads):
            parser.error("--k-best and --keep-heads need CoNLL-U output, not a table")
        settings = {
            name: getattr(arguments, name) for name in ("batch_words", "precision", "encoder")
        }
        driver = load(arguments.model, **settings)
        join_cluster(arguments)
        options = {
            name: value for name in _OPTIONS if (value := getattr(arguments, name)) is not None
        }
        if arguments.work_dir:
            parse_in_parts(
                driver,
                options,
                outputs,
                arguments.work_dir,
                arguments.part_bytes,
                arguments.model or "en-fast",
            )
        else:
            parse_straight(driver, options, outputs)


if __name__ == "__main__":
    run_as_program(main)
