"""Write parsed batches to their outputs, and say what was skipped or not predicted."""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from swiftjax.batch import Batch, Column, Words, as_utf8
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.conllu_writer import Extras, write_conllu
from swiftjax.formats.streams import STANDARD_STREAM, open_output
from swiftjax.jobs.outputs import Output
from swiftjax.pipeline.task import Task
from swiftjax.storage.models import LANGUAGES

_SCORED_COLUMNS = ("lemma", "upos", "xpos", "feats", "deps")

log = logging.getLogger(__name__)


class _Encoded(NamedTuple):
    """Some of a batch in its output's format, with what the closing notices need to know of it."""

    output: int
    data: Any
    """An array of bytes, or an Arrow table."""
    words: int
    problems: int
    lost_files: set[str]
    """A name or a message for each input that could not be read to its end."""
    copied: list[str]
    """The columns that a scorer looks at, and whose values were copied from the input."""
    languages: Counter[str]
    """How many documents of each identified language begin in it."""


class _UnreadError(SwiftjaxError):
    """Every input of an output failed before its end, so an earlier output must not be replaced."""


def packed_by_output(batch: Batch) -> list[tuple[int, bytes]]:
    """Return a batch as a restartable job saves it, for which each part counts as an output."""
    from swiftjax.storage.parts import packed

    return [(some.chunks[0].output, packed(some)) for some in batch.by_output()]


@dataclass(frozen=True)
class BatchEncoder:
    """Turns a batch into CoNLL-U or a table for each of its outputs. It can run on any core."""

    task: Task
    extras: Extras
    is_table: bool
    language: str | None
    """That of the model, if it is known."""

    @property
    def schema(self) -> Any:
        """The Arrow schema of the tables, or None for CoNLL-U."""
        if not self.is_table:
            return None
        from swiftjax.formats.table import DICTIONARY, table_schema

        return table_schema(DICTIONARY, self.task.confidence, self.task.enhanced, DICTIONARY)

    def __call__(self, batch: Batch) -> list[_Encoded]:
        return [self._encoded(some) for some in batch.by_output()]

    def _encoded(self, batch: Batch) -> _Encoded:
        copied = self._copied_columns(batch.words)
        data: Any
        if self.is_table:
            from swiftjax.formats.table import write_table

            # A table has only what was predicted, and what the model read to predict it.
            dropped: dict[str, Any] = dict.fromkeys(set(copied).difference(self.task.given))
            data = write_table(
                batch.with_words(batch.words._replace(**dropped)), self.schema, self.language
            )
            copied = []
        else:
            data = np.asarray(write_conllu(batch, self.extras))
            copied = [name for name in copied if not _is_blank(getattr(batch.words, name))]
        problems = batch.placed_problems()
        of_files = [(chunk, problem) for chunk, _, problem in problems if problem.is_of_file]
        return _Encoded(
            output=batch.chunks[0].output,
            data=data,
            words=int(batch.lengths.sum()),
            problems=len(problems) - len(of_files),
            lost_files={batch.chunks[chunk].source or problem.cause for chunk, problem in of_files},
            copied=copied,
            languages=_documents_by_language(batch),
        )

    def _copied_columns(self, words: Words) -> list[str]:
        """Return the scored columns that still have the cells of CoNLL-U input."""
        if words.conllu is None:
            return []
        predicted = {*self.task.search.tags, "lemma"}.intersection(self.task.tags)
        if self.task.enhanced:
            predicted.add("deps")
        present = [name for name in _SCORED_COLUMNS if getattr(words, name) is not None]
        return [name for name in present if name not in predicted]


def _is_blank(column: Column) -> bool:
    cells = as_utf8(column)
    return bool((cells.is_blank() | (cells.sizes == 0)).all())


def _documents_by_language(batch: Batch) -> Counter[str]:
    languages, numbering = batch.sentences.language, batch.sentences.numbering
    if not (languages and numbering):
        return Counter()
    return Counter(languages.take(np.flatnonzero(numbering.opens_document)).strings())


def write_outputs(
    results: Iterable[list[_Encoded]], outputs: Sequence[Output], schema: Any
) -> None:
    """Write what a `BatchEncoder` gave to the output files, and end with notices of what was left out."""
    skipped = lost = finished = 0
    copied: set[str] = set()
    languages = Counter[str]()
    with _progress(outputs[0]) as advance:
        for index, encoded in groupby(chain.from_iterable(results), attrgetter("output")):
            lost_files: set[str] = set()  # Several parts of one file may each report it.
            with suppress(_UnreadError), _opened(outputs[index], schema) as write:
                for some in encoded:
                    write(some.data)
                    advance(some.words)
                    skipped += some.problems
                    lost_files |= some.lost_files
                    copied.update(some.copied)
                    languages += some.languages
                lost += len(lost_files)
                if len(lost_files) >= len({source.path for source in outputs[index].sources}):
                    raise _UnreadError
                finished += 1
    if not finished:
        raise SwiftjaxError("none of the inputs could be read to its end")
    if names := [name.upper() for name in _SCORED_COLUMNS if name in copied]:
        log.info(
            f"Copied from the input, and not predicted: {', '.join(names)}. "
            "If those are gold, udeval's scores that use them will be too high."
        )
    if languages.keys() - {"en"}:
        counts = (
            f"{language} {count:,}" + ("" if language in LANGUAGES else " (no model)")
            for language, count in languages.most_common()
        )
        log.info(f"Documents by language: {', '.join(counts)}.")
    if skipped:
        has_records = any(source.has_records for output in outputs for source in output.sources)
        fate = (
            "Records or sentences skipped"
            if has_records or schema
            else "Sentences passed through unparsed"
        )
        log.warning(f"{fate}: {skipped:,}")
    if lost:
        log.warning(f"Files that could not be read to their end: {lost:,}")


@contextmanager
def _progress(output: Output) -> Iterator[Callable[[int], Any]]:
    """Give a function that counts parsed words on a terminal, unless the trees themselves go there."""
    if not sys.stderr.isatty() or (output.path in (None, STANDARD_STREAM) and sys.stdout.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    with (
        tqdm(desc="Parsed", unit=" words", unit_scale=True, leave=False, delay=1) as bar,
        logging_redirect_tqdm([logging.getLogger("swiftjax")]),
    ):
        yield bar.update


@contextmanager
def _opened(output: Output, schema: Any) -> Iterator[Callable[[Any], Any]]:
    """Open an output, and give the function that appends encoded data to it."""
    if output.path and output.words_per_file:
        from swiftjax.formats.parquet_folder import parquet_folder

        with parquet_folder(output.path, schema, output.words_per_file) as write:
            yield write
        return
    with open_output(output.path) as stream:
        if schema is None:
            yield stream.write
        else:
            from swiftjax.formats.parquet_writer import parquet_writer

            with parquet_writer(stream, schema) as write:
                yield write
