"""Line breaks, as the splitter sees them and as it learns them."""

import random
import textwrap
from itertools import chain

import pytest

from experiments.raw_text import LAYOUTS, paragraphs
from swiftjax import parse
from swiftjax.splitter.gold_text import GoldToken, written
from swiftjax.splitter.layouts import Layouts

PROSE = (
    "The committee met in Lisbon on Monday and heard from Maria Silva of the Port Authority. "
    "She told them that the new bridge would open in the spring, and that the old one would close. "
    "Nobody from the Ministry of Transport came to the meeting, though all of them were asked."
)


def sentences(parser, text):
    return [" ".join(text[t.spans[0][0] : t.spans[-1][1]].split()) for t in parser.parse_text(text)]


@pytest.mark.parametrize("width", [40, 55, 64, 72, 80, 100, 120])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_wrapping_ends_no_sentence(parser, width, line_end):
    assert sentences(parser, line_end.join(textwrap.wrap(PROSE, width))) == sentences(parser, PROSE)


def test_one_line_break_ends_a_heading_or_a_paragraph(parser):
    lines = ["Bridge opens in spring", PROSE, "What happens next", PROSE[:-1], "Share this article"]
    expected = [*chain(*(sentences(parser, line) for line in lines))]
    assert sentences(parser, "\n".join(lines)) == expected


def test_a_paragraphs_lines_tell_nothing_about_anothers(parser):
    texts = [textwrap.fill(PROSE, 60), f"Notes\n{PROSE}", "Two short\nlines", "one\ntwo\nthree"]
    assert sentences(parser, "\n\n".join(texts)) == [*chain(*(sentences(parser, t) for t in texts))]


@pytest.mark.parametrize("space", [" ", ""])
def test_a_layout_changes_only_white_space_inside_sentences(space):
    sentence = [GoldToken(form, bool(space)) for form in ("Hà Nội", "là", "thủ đô") * 6]
    laid_out = Layouts(random.Random(0), not space).of(enumerate([[sentence] * 3] * 200))
    found = [written(tokens) for _, block in laid_out for tokens in block]
    assert {"".join(text.split()) for text in found} == {"HàNộilàthủđô" * 6}
    assert any("\n" in text.strip() for text in found)
    assert any("Hà\nNội" in text for text in found) == bool(space)


@pytest.mark.slow
def test_the_layout_of_paragraphs_costs_little(ewt, scores, tmp_path):
    found = {}
    for name, layout in LAYOUTS.items():
        (tmp_path / "dev.txt").write_text(layout(paragraphs(ewt("dev"))), "utf-8")
        parse.main([tmp_path / "dev.txt", "-o", tmp_path / "dev.conllu"])
        found[name] = scores(ewt("dev"), tmp_path / "dev.conllu")["sentences"]
    # In this one, nothing but the lengths of the lines shows where a paragraph ends.
    assert found.pop("wrapped-line-breaks") > found["blank-lines"] - 2
    assert min(found.values()) > max(88, found["blank-lines"] - 1)
