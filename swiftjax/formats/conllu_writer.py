"""Write a batch as CoNLL-U."""

import re
import unicodedata
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from swiftjax.batch import MISSING, Batch, Chunk, Column, Labels, Offsets, Tokens, Words, as_utf8
from swiftjax.formats.conllu_lines import COLUMNS
from swiftjax.support.spans import ranges
from swiftjax.support.utf8 import Utf8, concatenated
from swiftjax.trees.token_lists import CONFIDENCE, ONLY_ONCE, as_probability, rank_suffix

_UNFIT_FOR_A_COMMENT = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_ONLY_ONCE = re.compile(rf"(?m)^#\s*{ONLY_ONCE}.*\n")
_SENT_ID = re.compile(r"(?m)^#\s*sent_id\s*=.*\S")
_NEWDOC = re.compile(r"(?m)^#\s*newdoc")
_NEWDOC_LINE = re.compile(r"(?s).*?#\s*newdoc[^\n]*\n")
_LANGUAGE = re.compile(r"(?m)^#\s*language\s*=")
_GRADES = 1000
_NOTHING = Utf8.of([""])


class Extras(NamedTuple):
    """The optional lines and entries of CoNLL-U output."""

    ranges: bool = True
    """Whether a token that is the concatenation of its words, such as `didn't`, gets a range line."""
    offsets: bool = False
    """Whether MISC has each token's `TokenRange`."""
    newdoc: bool = False
    """Whether a `newdoc` comment opens each file. A record always has one."""


def write_conllu(batch: Batch, extras: Extras = Extras()) -> memoryview:
    """Return a batch as CoNLL-U. A column that it lacks is `_`, or else is as CoNLL-U input had it."""
    words = batch.words
    cells: dict[str, Column | None] = {name: getattr(words, name, None) for name in COLUMNS}
    if batch.sentences.language:
        cells |= _with_blanks(words)
    leading_lines: Utf8 | str = ""
    misc = None
    if given := words.conllu:
        cells["id"], leading_lines, misc = given.id, given.leading_lines, given.misc
        if words.head is None:
            cells["head"], cells["deprel"] = given.head, given.deprel
    else:
        cells["id"] = batch.word_numbers()
    if words.tokens and words.offsets:
        leading_lines, misc = _range_lines_and_misc(batch, words.tokens, words.offsets, extras)
    if words.confidence is not None:
        misc = _with_confidence(
            misc or as_utf8(Labels.blank(len(words.confidence))), words.confidence
        )
    cells["misc"] = misc

    first, *others = _joined_neighbours(["_" if cell is None else cell for cell in cells.values()])
    tabbed = [item for cell in others for item in ("\t", cell)]
    word_lines = concatenated(leading_lines, first, *tabbed, "\n")
    sentence_lines = word_lines.merged(batch.word_sentences(), len(batch.lengths))
    trailing_lines = batch.sentences.trailing_lines
    ending = "\n" if trailing_lines is None else trailing_lines
    data = concatenated(_comments(batch, extras), sentence_lines, ending).data.data
    if batch.problems:  # A sentence that is passed through may have bytes that are not UTF-8.
        return memoryview(str(data, errors="replace").encode())
    return data


def _with_blanks(words: Words) -> dict[str, Column]:
    """Return the columns in which some words have no value, with `_` for those."""
    columns: dict[str, Column] = {
        name: Labels([one or "_" for one in column.names], column.numbers)
        for name, column in words._asdict().items()
        if isinstance(column, Labels) and MISSING in column.names
    }
    if words.head is not None and len(unparsed := np.flatnonzero(words.head < 0)):
        blanks = as_utf8(Labels.blank(len(unparsed)))
        columns["head"] = as_utf8(words.head.clip(0)).replaced(unparsed, blanks)
        if words.deps is not None:
            columns["deps"] = as_utf8(words.deps).replaced(unparsed, blanks)
    return columns


def _joined_neighbours(cells: list[Column | str]) -> list[Utf8 | str]:
    """Return the same line in fewer columns, since each column costs a copy.

    A constant joins a constant or a list of labels before it, and cells that lie side by side in the
    input become one.
    """
    runs = cells[:1]
    for cell in cells[1:]:
        match runs[-1], cell:
            case str(last), str():
                runs[-1] = f"{last}\t{cell}"
            case Labels(names, numbers), str():
                runs[-1] = Labels([f"{name}\t{cell}" for name in names], numbers)
            case Utf8() as last, Utf8() if last.is_just_before(cell):
                runs[-1] = replace(last, sizes=last.sizes + 1 + cell.sizes)
            case _:
                runs.append(cell)
    return [run if isinstance(run, str) else as_utf8(run) for run in runs]


def _either(if_false: str, if_true: str, conditions: Bool[np.ndarray, " n"]) -> Utf8:
    return Utf8.of([if_false, if_true]).take(conditions.astype(np.intp))


def _range_lines_and_misc(
    batch: Batch, tokens: Tokens, offsets: Offsets, extras: Extras
) -> tuple[Utf8, Utf8]:
    """Return, for each word of raw text, the range line that goes before it, if any, and its MISC."""
    sizes, (starts, ends) = tokens.multiword_size, offsets
    firsts = np.flatnonzero(sizes)
    if not extras.ranges:  # Words share a start only if the token is not their concatenation.
        firsts = firsts[starts[firsts] == starts[firsts + 1]]
    lasts = firsts + sizes[firsts] - 1

    def misc(has_space: Bool[np.ndarray, " n"], start: np.ndarray, end: np.ndarray) -> Utf8:
        if not extras.offsets:
            return _either("SpaceAfter=No", "_", has_space)
        opening = _either("SpaceAfter=No|TokenRange=", "TokenRange=", has_space)
        return concatenated(opening, as_utf8(start), ":", as_utf8(end))

    numbers = batch.word_numbers()
    range_lines = concatenated(
        *(as_utf8(numbers[firsts]), "-", as_utf8(numbers[lasts]), "\t"),
        as_utf8(tokens.multiword_form.take(firsts)),
        "\t_" * 7 + "\t",
        misc(tokens.space_after[lasts], starts[firsts], ends[lasts]),
        "\n",
    )
    has_space = tokens.space_after.copy()
    has_space[ranges(firsts, sizes[firsts])] = True  # Only the range line says `SpaceAfter=No`.
    return range_lines.merged(firsts, len(sizes)), misc(has_space, starts, ends)


def _with_confidence(misc: Utf8, confidence: Float[np.ndarray, " words"]) -> Utf8:
    """Return MISC with each word's confidence added."""
    grades = Utf8.of([as_probability(grade / _GRADES) for grade in range(_GRADES + 1)])
    has_entries = ~misc.is_blank()
    name = _either(f"{CONFIDENCE}=", f"|{CONFIDENCE}=", has_entries)
    is_known = ~np.isnan(confidence)
    grade = grades.take(np.rint(np.nan_to_num(confidence) * _GRADES).astype(np.intp))
    return concatenated(
        misc.only(has_entries | ~is_known), name.only(is_known), grade.only(is_known)
    )


def _comments(batch: Batch, extras: Extras) -> Utf8:
    """Return each sentence's comment lines: the input's own, or new ones for raw text."""
    sentences, numbering = batch.sentences, batch.sentences.numbering
    if sentences.written and numbering:
        comments = concatenated(
            _either("", "# newpar\n", sentences.written.opens_paragraph),
            *("# sent_id = ", as_utf8(numbering.in_output)),
            *("\n# text = ", as_utf8(sentences.written.text), "\n"),
        )
    else:
        comments = sentences.comments or _NOTHING.take(np.zeros_like(batch.lengths))

    if numbering and sentences.language and sentences.language.names != ["en"]:
        firsts = np.flatnonzero(numbering.opens_document)
        languages = sentences.language.take(firsts).strings()
        named = map(_with_language, comments.take(firsts).strings(), languages)
        comments = comments.replaced(firsts, Utf8.of(list(named)))
    has_newdoc = np.array([chunk.is_record or extras.newdoc for chunk in batch.chunks])
    if numbering and has_newdoc.any():
        firsts = np.flatnonzero(numbering.opens_document & has_newdoc[sentences.chunk])
        chunks = (batch.chunks[place] for place in sentences.chunk[firsts].tolist())
        opened = map(_opening, comments.take(firsts).strings(), chunks)
        comments = comments.replaced(firsts, Utf8.of(list(opened)))
    if sentences.ranking:
        trees = np.flatnonzero(batch.lengths)
        ranks, scores = (column[trees].tolist() for column in sentences.ranking)
        ranked = map(_ranked, comments.take(trees).strings(), ranks, scores)
        comments = comments.replaced(trees, Utf8.of(list(ranked)))
    return comments


def _with_language(comments: str, language: str) -> str:
    """Return the comments of a document's first sentence, with its language unless that is English."""
    if language == "en" or _LANGUAGE.search(comments):
        return comments
    newdoc = _NEWDOC_LINE.match(comments)
    place = newdoc.end() if newdoc else 0
    return f"{comments[:place]}# language = {language}\n{comments[place:]}"


def _opening(comments: str, chunk: Chunk) -> str:
    """Return the comments of a document's first sentence, with `newdoc` unless they have one."""
    if _NEWDOC.search(comments):
        return comments
    name = unicodedata.normalize("NFC", str(chunk.document_id))
    name = _UNFIT_FOR_A_COMMENT.sub(lambda odd: ascii(odd[0])[1:-1], name).strip()
    return (f"# newdoc id = {name}\n" if name else "# newdoc\n") + comments


def _ranked(comments: str, rank: int, score: float) -> str:
    """Return a sentence's comments for one tree of its k-best list."""
    if rank > 1:
        comments = _SENT_ID.sub(rf"\g<0>{rank_suffix(rank)}", _ONLY_ONCE.sub("", comments))
    return f"{comments}# rank = {rank}\n# score = {score:.4f}\n"
