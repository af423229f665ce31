"""Write a batch as CoNLL-U."""

import re
import unicodedata
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import Batch, Chunk, Column, Labels, as_utf8
from swiftjax.formats.conllu_lines import COLUMNS
from swiftjax.support.spans import ranges
from swiftjax.support.utf8 import Utf8, concatenated
from swiftjax.trees.token_lists import CONFIDENCE, ONLY_ONCE, as_probability, rank_suffix

_UNFIT_FOR_A_COMMENT = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_ONLY_ONCE = re.compile(rf"(?m)^#\s*{ONLY_ONCE}.*\n")
_SENT_ID = re.compile(r"(?m)^#\s*sent_id\s*=.*\S")
_NEWDOC = re.compile(r"(?m)^#\s*newdoc")
_GRADES = 1000
_NOTHING = Utf8.of([""])


class Extras(NamedTuple):
    """What a user can have written, or left out."""

    ranges: bool = True
    """Range lines even for tokens whose words add up to them."""
    offsets: bool = False
    newdoc: bool = False
    """A comment that opens each file. A record always has one."""


def write_conllu(batch: Batch, extras: Extras = Extras()) -> memoryview:
    words, lengths = dict(batch.words), batch.lengths
    if "token" in words:
        words |= _ranges_and_misc(batch, extras)
    if "confidence" in words:
        words["misc"] = _with_confidence(words["misc"], words["confidence"])
    if "id" not in words:
        words["id"] = batch.word_numbers()
    cells = [words.get(name, "_") for name in COLUMNS]
    parts = [part for cell in _fewer(cells) for part in (cell, "\t")][:-1]
    lines = concatenated(words["above"], *parts, "\n").merged(
        np.arange(len(lengths)).repeat(lengths), len(lengths)
    )
    return concatenated(
        _comments(batch, extras), lines, batch.sentences.get("below", "\n")
    ).data.data


def _fewer(cells: list[Column | str]) -> list[Utf8 | str]:
    """Each copy costs, so join the cells that are blank or that stand side by side in the input."""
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


def _ranges_and_misc(batch: Batch, extras: Extras) -> dict[str, Utf8]:
    sizes, starts, ends, is_spaced = (
        batch.words[name] for name in ("token_size", "start", "end", "space_after")
    )
    firsts = np.flatnonzero(sizes)
    if not extras.ranges:  # Words that do not add up to their token share its place.
        firsts = firsts[starts[firsts] == starts[firsts + 1]]
    lasts = firsts + sizes[firsts] - 1

    def misc(is_plain: Bool[np.ndarray, " n"], start: np.ndarray, end: np.ndarray) -> Utf8:
        if not extras.offsets:
            return Utf8.of(["SpaceAfter=No", "_"]).take(is_plain.astype(np.intp))
        opening = Utf8.of(["SpaceAfter=No|TokenRange=", "TokenRange="])
        return concatenated(
            opening.take(is_plain.astype(np.intp)), as_utf8(start), ":", as_utf8(end)
        )

    numbers = batch.word_numbers()
    lines = concatenated(
        *(as_utf8(numbers[firsts]), "-", as_utf8(numbers[lasts]), "\t"),
        as_utf8(batch.words["token"].take(firsts)),
        "\t_" * 7 + "\t",
        misc(is_spaced[lasts], starts[firsts], ends[lasts]),
        "\n",
    )
    is_plain = is_spaced.copy()
    is_plain[ranges(firsts, sizes[firsts])] = True  # The range's line speaks for them.
    return {"above": lines.merged(firsts, len(sizes)), "misc": misc(is_plain, starts, ends)}


def _with_confidence(misc: Utf8, confidence: np.ndarray) -> Utf8:
    grades = Utf8.of([as_probability(grade / _GRADES) for grade in range(_GRADES + 1)])
    has_more = ~misc.is_blank()
    name = Utf8.of([f"{CONFIDENCE}=", f"|{CONFIDENCE}="]).take(has_more.astype(np.intp))
    grade = grades.take(np.rint(confidence * _GRADES).astype(np.intp))
    return concatenated(misc.only(has_more), name, grade)


def _comments(batch: Batch, extras: Extras) -> Utf8:
    sentences = batch.sentences
    comments: Utf8 = sentences.get("comments", _NOTHING.take(0 * batch.lengths))
    if "text" in sentences:
        newpar = Utf8.of(["", "# newpar\n"]).take(sentences["opens_paragraph"].astype(np.intp))
        serial, text = as_utf8(sentences["serial"]), as_utf8(sentences["text"])
        comments = concatenated(newpar, "# sent_id = ", serial, "\n# text = ", text, "\n")

    is_marked = np.array([chunk.is_record or extras.newdoc for chunk in batch.chunks])
    if is_marked.any():
        firsts = np.flatnonzero(sentences["opens_document"] & is_marked[sentences["chunk"]])
        chunks = (batch.chunks[place] for place in sentences["chunk"][firsts].tolist())
        opened = map(_opening, comments.take(firsts).strings(), chunks)
        comments = comments.replaced(firsts, Utf8.of(list(opened)))
    if "rank" in sentences:
        trees: Int[np.ndarray, " trees"] = np.flatnonzero(batch.lengths)
        ranks, scores = (sentences[name][trees].tolist() for name in ("rank", "score"))
        ranked = map(_ranked, comments.take(trees).strings(), ranks, scores)
        comments = comments.replaced(trees, Utf8.of(list(ranked)))
    return comments


def _opening(comments: str, chunk: Chunk) -> str:
    """Open a document, unless its first sentence does so already."""
    if _NEWDOC.search(comments):
        return comments
    name = unicodedata.normalize("NFC", str(chunk.document_id))
    name = _UNFIT_FOR_A_COMMENT.sub(lambda odd: ascii(odd[0])[1:-1], name).strip()
    return (f"# newdoc id = {name}\n" if name else "# newdoc\n") + comments


def _ranked(comments: str, rank: int, score: float) -> str:
    if rank > 1:
        comments = _SENT_ID.sub(rf"\g<0>{rank_suffix(rank)}", _ONLY_ONCE.sub("", comments))
    return f"{comments}# rank = {rank}\n# score = {score:.4f}\n"
