import random
import re
from itertools import repeat
from pathlib import Path

import conllu
import numpy as np
import pytest

from swiftjax import parse
from swiftjax.batch import Labels
from swiftjax.errors import InputError
from swiftjax.formats.conllu_reader import read_conllu
from swiftjax.formats.conllu_writer import write_conllu
from swiftjax.formats.lines import whole_lines
from swiftjax.formats.sources import Source
from swiftjax.formats.treebank import read_trees
from tests.helpers import DATA, SAMPLE, as_conllu, refusal, words_of

CLEAN = b"".join(
    (DATA / f"{name}.conllu").read_bytes()
    for name in ("keep-every-line", "odd-forms", "gold-cycle")
)


def rewrite(data, size=2**20, **options):
    """Run bytes through the reader and writer, with made-up predictions."""
    pieces = [data[at : at + size] for at in range(0, len(data), size)]
    batch = read_conllu([*Source(Path("in"), "conllu").chunks(pieces)], max_words=9, **options)
    zeros = np.zeros(batch.lengths.sum(), int)
    upos, labels = Labels(["TAG"], zeros), Labels(["étiquette"], zeros)
    parsed = batch.with_words(batch.words._replace(upos=upos, head=zeros + 12, deprel=labels))
    problems = [
        str(batch.chunks[place].error(problem)) for place, _, problem in batch.placed_problems()
    ]
    return bytes(write_conllu(parsed)), problems


def test_only_the_predicted_columns_change_and_the_old_graph_goes():
    expected = []
    for line in CLEAN.decode().split("\n"):
        columns = line.split("\t")
        if columns[0].isdigit():
            columns[3], columns[6], columns[7], columns[8] = "TAG", "12", "étiquette", "_"
        expected += ["\t".join(columns)] * (not re.match(r"\d+\.\d", line))
    assert b"\n3.1\t" in CLEAN
    assert rewrite(CLEAN) == ("\n".join(expected).encode(), [])


def test_the_graph_stays_only_where_every_arc_is_kept(parsed, parser, tmp_path):
    whole = "1\tGo\t_\t_\t_\t_\t0\troot\t0:root\t_\n1.1\tgo\t_\t_\t_\t_\t_\t_\t1:conj\t_\n"
    text = whole + "\n" + whole + "2\ton\t_\t_\t_\t_\t_\t_\t1.1:advmod\t_\n\n"
    (path := tmp_path / "in.conllu").write_text(text)
    for flags, keep_heads in (([], False), (["--keep-heads"], True)):
        trees = parser.parse(conllu.parse(text), keep_heads=keep_heads)
        for found in (
            conllu.parse(parsed(path, *flags)[0]),
            [tree.to_tokenlist() for tree in trees],
        ):
            has_deps = [[bool(token["deps"]) for token in tree] for tree in found]
            assert has_deps == [[True, True] if keep_heads else [False], [False, False]]


@pytest.mark.parametrize("name", ["in.conllup", "in.txt", "in"])
def test_other_columns_are_refused_and_nothing_is_overwritten(parsed, tmp_path, name):
    path, output = tmp_path / name, tmp_path / "out.conllu"
    path.write_bytes((DATA / "other-columns.conllup").read_bytes())
    output.write_text("earlier")
    for flags in ([], ["--on-error", "skip"]):
        assert f"{name}:1: its columns are not CoNLL-U's" in refusal(
            parse, path, "-o", output, *flags
        )
    assert output.read_text() == "earlier"
    path.write_bytes(SAMPLE.read_bytes() * 9 + path.read_bytes())
    assert "its columns are not CoNLL-U's" in refusal(parse, path, "-o", output)
    header = "# global.columns = ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC\n"
    path.write_text(header + as_conllu(["Go"]))
    assert parsed(path)[0].startswith(header + "1\tGo\tgo\tVERB")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n\n", b"\n\n\xef\xbb\xbf"),
        b"\n\n" + CLEAN.replace(b"\n\n", b"\n \n\t\n\n"),
        CLEAN.replace(b"# newdoc\n", b"# newdoc\n\n"),
        CLEAN.rstrip(),
    ],
    ids=[
        "clean",
        "BOM",
        "CRLF",
        "joined BOMs",
        "stray blanks",
        "blank after comment",
        "no last newline",
    ],
)
@pytest.mark.parametrize("size", [1, 100, 2**20])
def test_a_file_reads_the_same_however_it_was_saved_and_cut(saved, size):
    assert rewrite(saved, size) == rewrite(CLEAN)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (b"1 a _ _ _ _ _ _ _ _\n", "in:3: found 1 of 10 columns.*tabs"),
        (b"1\ta" + b"\t_" * 9 + b"\n", "in:3: found 11 of 10 columns"),
        (
            b"# a\r1\ta" + b"\t_" * 8 + b"\r2\tb\n" + as_conllu("a").encode()[:-1],
            "in:3: found a lone CR",
        ),
        (b"x\ta" + b"\t_" * 8 + b"\n", "in:3: the ID 'x'"),
        (b"1\t" + b"\t_" * 8 + b"\n", "in:3: the FORM column is empty"),
        (b"1-2\ta" + b"\t_" * 8 + b"\n", "in:3: the sentence has no words"),
        (as_conllu("ab").encode()[:-1] * 2, "in:5: expected word 3, found 1; a blank line"),
        (as_conllu("aé").encode("latin-1")[:-1], "in:4: the text is not UTF-8"),
        (as_conllu("a" * 10).encode()[:-1], "in:3: the sentence has 10 words, and the limit is 9"),
        (as_conllu(["a" * 100_001]).encode()[:-1], "in:3: the line is longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_sentence_is_named_and_left_as_it_was(bad, message):
    good = as_conllu("a").encode()
    output, (problem,) = rewrite(good + bad + b"\n" + good, size=50)
    assert re.match(message, problem)
    as_utf8 = bad.decode(errors="replace").encode()
    assert output == rewrite(good)[0] + as_utf8 + b"\n" + rewrite(good)[0]


def test_input_without_end_is_refused():
    with pytest.raises(InputError, match="in:1: the line is longer"):
        list(Source(Path("in"), "conllu").chunks(repeat(b"a" * 2**21)))


def test_damaged_bytes_never_crash_the_reader():
    rng = random.Random(0)
    for _ in range(400):
        data = bytearray(CLEAN)
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 9)] = rng.choices(
                b"\t\n\r #0-.\xef\xbb\xbf\0", k=rng.randint(0, 3)
            )
        output, problems = rewrite(bytes(data), size=300)
        assert problems or rewrite(output) == (output, [])


@pytest.mark.parametrize(
    "name", ["en_ewt/en_ewt-ud-dev", "tr_imst/tr_imst-ud-dev", "vi_vtb/vi_vtb-ud-test"]
)
def test_the_reader_agrees_with_the_conllu_library(shared, name):
    path = shared / "treebanks" / f"{name}.conllu"
    ours = [list(zip(t.forms, t.upos, t.heads, t.deprels, strict=True)) for t in read_trees(path)]
    theirs = words_of(path.read_text(encoding="utf-8"))
    assert ours == [
        [(w["form"], w["upos"], w["head"], w["deprel"]) for w in tree] for tree in theirs
    ]


@pytest.mark.parametrize("shift", range(4))
def test_other_columns_are_noticed_at_any_byte_of_a_joined_file(tmp_path, shift):
    start = SAMPLE.read_bytes() * 4 + b"\n" * shift
    (tmp_path / "a.conllu").write_bytes(start + b"# global.columns = ID FORM\n1\tGo\n")
    with pytest.raises(InputError, match=f":{len(start.splitlines()) + 1}: its columns"):
        list(Source.of(tmp_path / "a.conllu").chunks())


@pytest.mark.parametrize("size", [1, 2, 7, 50])
def test_reads_of_any_size_are_cut_between_sentences(size):
    data = b"1\ta\r\n\r\n1\tb\n2\tc\n \n\n1\td\n\n1\te"
    pieces = [data[start : start + size] for start in range(0, len(data), size)]
    chunks, lines = zip(*whole_lines(pieces, "", at_any_line=False), strict=True)
    assert (b"".join(chunks), len(chunks) > 1) == (data, True)
    assert all(not chunk.splitlines()[-1].strip() for chunk in chunks[:-1])
    assert [*lines] == [1 + b"".join(chunks[:n]).count(b"\n") for n in range(len(chunks))]


def test_blank_lines_of_every_kind_part_sentences():
    chunks = Source.of(DATA / "blank-lines.conllu").chunks()
    assert read_conllu([*chunks]).lengths.tolist() == [4, 3, 2]


def test_what_spoke_of_the_old_head_is_cleared():
    def last_columns(*columns):
        line = "1\ta\t_\t_\t_\t_\t0\troot\t{}\t{}\n\n"
        output, _ = rewrite("".join(line.format(*pair) for pair in columns).encode())
        return [tuple(line.split("\t")[8:]) for line in output.decode().split("\n") if line]

    kept = [("_", "MyConfidence=0.125"), ("_", "Note=aConfidence=1"), ("_", "")]
    assert last_columns(*kept, ("2:obj", "A=1")) == [*kept, ("_", "A=1")]
    assert last_columns(("0", "ROOT"), ("1999", "_"), *kept) == [("_", "_")] * 2 + kept
    assert last_columns(("_", "Confidence=0.5"), ("_", "A=é|Confidence=1|B=2"), *kept) == [
        ("_", "_"),
        ("_", "A=é|B=2"),
        *kept,
    ]
