"""Tag and parse raw text, Markdown, HTML, CSV, JSON Lines, Parquet, tokenised lines or CoNLL-U."""

import codecs
from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from swiftjax import cli
from swiftjax.cli import given, positive
from swiftjax.config import Setting, flag
from swiftjax.errors import UsageError
from swiftjax.support.process import importing, run_as_program
from swiftjax.support.waiting import waiting

if TYPE_CHECKING:
    from swiftjax.formats.sources import Source
    from swiftjax.storage.models import Model

_PART_BYTES = 64 * 2**20
_MOST_WORDS_PER_FILE = 10**7
"""A file's words wait in memory until its turn comes."""


def _encoding(name: str) -> str | None:
    """Return an encoding's usual name, or None for UTF-8."""
    try:
        "a".encode(name)  # `codecs.lookup` also knows some that are not for text.
    except (LookupError, ValueError):
        raise ArgumentTypeError(f"{name!r} is not an encoding, such as cp1252 or utf-16") from None
    found = codecs.lookup(name).name
    return None if found in ("utf-8", "utf-8-sig") else found


_FILES = {
    "INPUTS": Setting(
        Path,
        "files or folders, in order; may end in .gz, .xz, .bz2 or .zst (default or -: stdin)",
        nargs="*",
    ),
    "input_format": Setting(
        str,
        "lines and tokens have a sentence on each line, raw or tokenised "
        "(default: by the name, such as .conllu, .md, .csv, .jsonl or .parquet, and the first line)",
        ("conllu", "text", "markdown", "html", "lines", "tokens", "csv", "tsv", "jsonl", "parquet"),
    ),
    "encoding": Setting(
        _encoding, "of the inputs, such as cp1252 (default: UTF-8)", metavar="NAME"
    ),
    "text_field": Setting(str, "of a record (default: text)"),
    "markdown": Setting(bool, "the text of records is Markdown"),
    "html": Setting(bool, "the text of records is HTML"),
    "id_field": Setting(str, "of a record (default: id, where there is one)"),
    "output": Setting(Path, "written only on success; a table if .parquet (default: stdout)"),
    "output_dir": Setting(Path, "write a file for each input", metavar="DIR"),
    "words_per_file": Setting(positive, "make -o NAME.parquet a folder, for hosts with many cores"),
    "work_dir": Setting(Path, "keep finished parts here, so that a killed job can restart"),
    "part_bytes": Setting(positive, "with --work-dir: input per part (default: 64 MiB)"),
}
_MODEL = {
    "model": Setting(
        str,
        "a name such as de, en-balanced or fr-accurate, a folder or a Hugging Face Hub id "
        "(default: the fast model of each document's language)",
    ),
    "encoder": Setting(Path, "the encoder under en-accurate or other adapters (default: download)"),
    "lexicon": cli.LEXICON,
    "special_cases": cli.SPECIAL_CASES,
    "batch_words": Setting(positive, "most words in a batch (default: by device)"),
    "precision": Setting(str, "of matrix products", ("auto", "float32", "bfloat16"), "auto"),
}
_OPTIONS = {
    "tags": Setting(
        str, "to predict: any of upos,xpos,feats,lemma, all (the default) or none", metavar="LIST"
    ),
    "ranges": Setting(
        BooleanOptionalAction,
        "write a range line even for a token that is just its words joined (default)",
    ),
    "offsets": Setting(bool, "put each token's place in its document in MISC"),
    "newdoc": Setting(bool, "mark each input file as a document"),
    "k_best": Setting(positive, "write up to N distinct trees, with scores"),
    "confidence": Setting(bool, "put each arc's probability in MISC"),
    "enhanced": Setting(bool, "fill DEPS with enhanced dependencies, without empty nodes"),
    "keep_heads": Setting(bool, "keep the input's arcs, and add the missing ones"),
    "keep_tags": Setting(
        bool, "keep the input's lemmas, tags and features, and fill in the blanks"
    ),
    "beam": Setting(positive, "beam width (default: the one that the model was trained for)"),
    "length_normalize": Setting(bool, "rank the beam by score per move"),
    "on_error": Setting(
        str,
        "skip passes bad or over-long sentences through unparsed, and leaves out bad records and files",
        ("stop", "skip"),
        default="stop",
    ),
}
_GROUPS = {
    "the model": _MODEL | {"code": cli.CODE},
    "the parse": _OPTIONS,
    "several processes or hosts": cli.CLUSTER_FLAGS,
}


@cli.command("parse", __doc__, _FILES, _GROUPS)
def main(arguments: Namespace) -> None:
    if arguments.output and arguments.output_dir:
        raise UsageError("give either -o or --output-dir")
    if arguments.words_per_file:
        _check_words_per_file(arguments)
    elif arguments.output and arguments.output.is_dir():
        raise UsageError(f"{arguments.output} is a folder; to write into it, use --output-dir")
    if arguments.part_bytes and not arguments.work_dir:
        raise UsageError("--part-bytes needs --work-dir")
    with importing(), waiting("Importing JAX"):
        from swiftjax.jobs.in_parts import JobInParts
        from swiftjax.jobs.job import ParseJob
        from swiftjax.jobs.outputs import one_output, outputs_in, table_in_files
        from swiftjax.parser import load

    sources = _sources(arguments)
    _refuse_unused_input_flags(arguments, sources)
    if arguments.output_dir:
        outputs = outputs_in(arguments.output_dir, sources)
    elif arguments.words_per_file:
        outputs = table_in_files(arguments.output, sources, arguments.words_per_file)
    else:
        outputs = one_output(arguments.output, sources)
    if outputs[0].is_table and (arguments.k_best or arguments.keep_heads):
        raise UsageError("--k-best and --keep-heads need CoNLL-U output, not a table")
    if outputs[0].is_table and arguments.ranges is not None:
        raise UsageError("--ranges and --no-ranges need CoNLL-U output; a table has only words")
    cli.import_code(arguments)
    parser = load(**given(arguments, _MODEL))
    _refuse_unused_model_flags(arguments, parser.model)
    job = ParseJob(parser, given(arguments, _OPTIONS), outputs)
    cli.join_cluster(arguments)
    if arguments.work_dir:
        part_bytes = arguments.part_bytes or _PART_BYTES
        model = arguments.model or "en-fast"
        JobInParts(
            job, arguments.work_dir, part_bytes, model, arguments.lexicon, arguments.special_cases
        ).run()
    else:
        job.run()


def _sources(arguments: Namespace) -> list["Source"]:
    """Return the inputs, with the files of a folder in its place."""
    from swiftjax.formats.folders import files_in
    from swiftjax.formats.objects import markup_of
    from swiftjax.formats.records import Fields
    from swiftjax.formats.sources import Source
    from swiftjax.formats.streams import STANDARD_STREAM

    paths = arguments.inputs or [STANDARD_STREAM]
    if paths.count(STANDARD_STREAM) > 1:
        raise UsageError("standard input can be read only once")
    text_field = "text" if arguments.text_field is None else arguments.text_field
    fields, markup = (
        Fields(text_field, arguments.id_field),
        markup_of(arguments.markdown, arguments.html),
    )
    options = arguments.input_format, fields, markup, arguments.encoding
    own_folders = {path.resolve() for path in (arguments.output_dir, arguments.work_dir) if path}
    sources = []
    for path in paths:
        if path != STANDARD_STREAM and path.is_dir():
            files = files_in(path, bool(arguments.input_format), own_folders)
            sources += [replace(Source.of(file, *options), in_folder=path) for file in files]
        else:
            sources.append(Source.of(path, *options))
    return sources


def _check_words_per_file(arguments: Namespace) -> None:
    if not (arguments.output and arguments.output.suffix.lower() == ".parquet"):
        raise UsageError("--words-per-file needs -o NAME.parquet")
    if arguments.words_per_file > _MOST_WORDS_PER_FILE:
        raise UsageError(f"--words-per-file can be at most {_MOST_WORDS_PER_FILE:,}")


def _refuse_unused_input_flags(arguments: Namespace, sources: Sequence["Source"]) -> None:
    """Refuse a flag that none of the inputs has any use for."""
    has_records = any(source.has_records for source in sources)
    for name in ("text_field", "id_field"):
        if getattr(arguments, name) is not None and not has_records:
            raise UsageError(
                f"{flag(name)} needs records, and no input is CSV, JSON or Parquet; "
                "if one is, give --input-format"
            )
    if arguments.offsets and all(source.has_trees for source in sources):
        raise UsageError("--offsets needs text as input, and CoNLL-U has none to count in")
    if arguments.keep_heads and not any(source.has_trees for source in sources):
        raise UsageError("--keep-heads needs CoNLL-U input, which has heads to keep")
    if arguments.keep_tags and not any(source.has_trees for source in sources):
        raise UsageError("--keep-tags needs CoNLL-U input, which has tags to keep")
    if sources[0].markup and any(one.has_trees or one.has_sentence_per_line for one in sources):
        raise UsageError(
            f"--{sources[0].markup} is for records and raw text, not for lines, tokens or CoNLL-U"
        )
    if arguments.encoding and all(source.format == "parquet" for source in sources):
        raise UsageError("--encoding has no effect on Parquet")
    if arguments.special_cases and not any(one.may_have_multiword_tokens for one in sources):
        raise UsageError("--special-cases needs raw text; given words come back as they are")
    if arguments.ranges is False and not any(one.may_have_multiword_tokens for one in sources):
        raise UsageError("--no-ranges needs raw text; given words and ranges come back as they are")


def _refuse_unused_model_flags(arguments: Namespace, model: "Model") -> None:
    """Refuse a flag that can change nothing with this model and the other flags."""
    beam = max(arguments.beam or model.config.own_beam, arguments.k_best or 1)
    if arguments.length_normalize and beam == 1:
        raise UsageError("--length-normalize ranks a beam, so it needs --beam 2 or more")
    tags = {name.strip().lower() for name in (arguments.tags or "all").split(",")}
    if arguments.lexicon and tags.isdisjoint({"all", "lemma"}) and not arguments.enhanced:
        raise UsageError("--lexicon gives lemmas, so --tags must have lemma")


if __name__ == "__main__":
    run_as_program(main)
