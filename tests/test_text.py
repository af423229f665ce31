"""Raw text and tokenised lines as input, compressed files, and folders of output."""

import gzip
import lzma
import random
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import conllu
import numpy as np
import pytest

import swiftjax
from swiftjax import SwiftjaxError, parse, show
from swiftjax.formats.chunks import Chunk
from swiftjax.formats.reader import read_block
from swiftjax.formats.text_block import TextBlock
from swiftjax.formats.treebank import read_trees
from swiftjax.formats.writer import BlockWriter
from swiftjax.inference.splitting import split_text
from swiftjax.jobs.sources import Source
from swiftjax.text import workers
from swiftjax.trees.predictions import Predictions
from tests.helpers import DATA, SAMPLE, refusal, run

TEXT = "Dr. Müller can't come. He e-mailed\na@b.org (twice)!\n\nПривет, мир. 你好 हिन्दी\n"
TOKENS = "I do n't .\n\nHà Nội\tđẹp\t.\n# 1\n"


def converted(data, format="text", size=2**20):
    pieces = (data[at : at + size] for at in range(0, len(data), size))
    passages = Source(Path("in"), format).read(size, pieces)
    return [TextBlock.of(split_text([one.content], None, format)) for one in passages]


def as_text(data, format="text", size=2**20):
    """Run bytes through the reader, the rules and the writer, with made-up predictions."""
    output, first_id = b"", 1
    for block in converted(data, format, size):
        zeros = np.zeros(len(block.words.forms), int)
        found = Predictions({}, zeros, zeros)
        output += BlockWriter({}, ["dep"]).write(replace(block, first_id=first_id), found)
        first_id += len(block.in_document)
    return output.decode(errors="surrogateescape")


def forms(text):
    return ["|".join(token["form"] for token in tree) for tree in conllu.parse(text)]


def test_raw_text_becomes_sentences_and_words():
    first, second, third, *_ = conllu.parse(as_text(TEXT.encode()))
    assert forms(as_text(TEXT.encode()))[:2] == [
        "Dr.|Müller|ca|n't|come|.",
        "He|e-mailed|a@b.org|(|twice|)|!",
    ]
    assert second.metadata == {"sent_id": "2", "text": "He e-mailed a@b.org (twice)!"}
    assert [token["form"] for token in first if token["misc"]] == ["ca", "come"]
    assert "newpar" in third.metadata


def test_tokens_are_split_at_spaces_or_at_tabs():
    assert forms(as_text(TOKENS.encode(), "tokens")) == ["I|do|n't|.", "Hà Nội|đẹp|.", "#|1"]


@pytest.mark.parametrize(("format", "clean"), [("text", TEXT), ("tokens", TOKENS)])
@pytest.mark.parametrize("size", [1, 2**20])
def test_plain_input_reads_the_same_however_it_was_saved_and_cut(format, clean, size):
    for saved in [
        "\ufeff" + clean,
        clean.replace("\n", "\r\n"),
        clean.replace("\n", "\r"),
        clean.rstrip(),
        "\n \n" + clean.replace("\n\n", " \n\t\n\n").replace(" ", " \xa0") + "\x1a",
        unicodedata.normalize("NFD", clean),
    ]:
        assert as_text(saved.encode(), format, size) == as_text(clean.encode(), format)


@pytest.mark.parametrize("format", ["text", "tokens"])
def test_no_bytes_crash_the_reader_or_go_missing(format):
    rng = random.Random(0)
    atoms = [*".!?'\"-/@#_ \t\n\r\x85\u2028\u200b\u200d\u0301é中🙂aA1", "n't", "http://", "Mr."]
    atoms = [atom.encode() for atom in atoms] * 9 + [b"\xff", b"\xe2\x80", b"\0", b"\xef\xbb\xbf"]
    for _ in range(1000):
        data = b"".join(rng.choices(atoms, k=rng.randint(0, 40)))
        if data.count(0) > 1:
            continue
        problems = {one.cause for block in converted(data, format, 64) for one in block.problems}
        written = as_text(data, format, 64)
        text = re.sub("[\0\ufeff\u200b]", "", data.decode(errors="surrogateescape"))
        words = [line.split("\t")[1] for line in written.split("\n") if "\t" in line]
        pieces = unicodedata.normalize("NFC", text).split()
        assert "".join(words).replace(" ", "") == "".join(
            piece for piece in pieces if piece.strip("\u200d")
        )
        is_utf8 = not re.search("[\ud800-\udfff]", text)
        assert problems == (set() if is_utf8 else {"the text is not UTF-8; save the file as UTF-8"})
        assert not (is_utf8 and read_block(Chunk(written.encode(), "")).problems)


def test_text_with_no_blank_line_is_cut_between_sentences():
    found = forms(as_text(b"The gulls are\nloud today.\n" * 3000))
    assert found == ["The|gulls|are|loud|today|."] * 3000


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", "One.\nA long\ncafé.".encode("latin-1"), "a.txt:3: the text is not UTF-8"),
        ("a.txt", "One.".encode("utf-16"), "a.txt:1: the text is not UTF-8"),
        ("a.txt", b"One.\n\n" + b"a " * 2001, "a.txt:3: the sentence has 2,001 words"),
        ("a.txt", b"gulls cry " * 20_000, "a.txt:1: the sentence has 40,000 words"),
        *(
            (name, text.encode(f"utf-16-{end}"), f"{name}:1: the text is not UTF-8.*UTF-16.$")
            for name, text in (
                ("a.txt", "Чайки очень громко кричат."),
                ("a.tok", "a b"),
                ("a", "1\ta"),
            )
            for end in ("le", "be")
        ),
        ("a.tok", b"a" * 19 * 2**20, "a.tok:1: the line is longer than the limit"),
        ("a.txt.gz", gzip.compress(b"One.")[:-9], "a.txt.gz: it is not a whole .gz file"),
        ("a.conllu.xz", b"Not compressed at all.", "a.conllu.xz: it is not a whole .xz file"),
        ("a", b"One.", "a:1: .*--input-format text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    assert re.search(message, refusal(parse, tmp_path / name))


def test_raw_text_on_a_pipe_needs_the_flag_and_agrees_with_the_library(parser):
    assert b"--input-format text" in run("parse", input=TEXT.encode(), check=False).stderr
    output = run("parse", "--input-format", "text", input=TEXT.encode()).stdout.decode()
    trees = parser.parse_text(TEXT)
    assert conllu.parse(output) == conllu.parse(
        "".join(one.to_tokenlist().serialize() for one in trees)
    )
    assert trees[0].text == "Dr. Müller can't come."
    assert parser.parse_text(" \n") == []
    with pytest.raises(SwiftjaxError, match="use parse_text"):
        parser.parse(TEXT)


def test_conllu_saved_as_txt_is_still_conllu(parsed, tmp_path):
    (tmp_path / "in.txt").write_bytes(SAMPLE.read_bytes())
    assert parsed(tmp_path / "in.txt") == parsed(SAMPLE)


@pytest.mark.parametrize("in_parts", [False, True])
def test_many_inputs_go_into_a_folder(parsed, tmp_path, monkeypatch, in_parts):
    monkeypatch.chdir(tmp_path)
    inputs = {
        "a [1] é.TXT": TEXT.encode(),
        "b.txt.gz": gzip.compress(TEXT.encode()),
        "empty.tok": b"",
        "c.v2.xz": lzma.compress(SAMPLE.read_bytes()),
    }
    for name, data in inputs.items():
        Path(name).write_bytes(data)
    parsed(*inputs, "--output-dir", "out", *["--work-dir", "work", "--part-bytes", 9] * in_parts)

    def without_ids(data):
        return re.sub("# sent_id.*", "", data.decode())

    expected = without_ids(parsed("a [1] é.TXT")[0].encode())
    assert without_ids(Path("out/a [1] é.conllu").read_bytes()) == expected
    assert without_ids(gzip.decompress(Path("out/b.conllu.gz").read_bytes())) == expected
    assert Path("out/empty.conllu").read_bytes() == b""
    assert lzma.decompress(Path("out/c.v2.conllu.xz").read_bytes()).decode() == parsed(SAMPLE)[0]
    assert len(list(read_trees(Path("out/c.v2.conllu.xz")))) == len(list(read_trees(SAMPLE)))
    assert "would both be" in refusal(parse, "out/empty.conllu", "empty.tok", "--output-dir", "new")
    assert "it is an input" in refusal(parse, "out/empty.conllu", "--output-dir", "out")
    assert "it is an input" in refusal(parse, "empty.tok", "-o", "empty.tok")
    Path("empty.conllu").write_text("gold")
    assert "beside its input" in refusal(parse, "empty.tok", "--output-dir", ".")


@pytest.mark.parametrize("in_parts", [False, True])
def test_sentence_ids_are_unique_in_an_output(parsed, tmp_path, in_parts):
    (tmp_path / "a.tok").write_text("a b\n" * 9)
    flags = ["--work-dir", tmp_path / "work", "--part-bytes", 9] * in_parts
    output = parsed(tmp_path / "a.tok", tmp_path / "a.tok", *flags)[0]
    assert len(set(re.findall("# sent_id.*", output))) == len(conllu.parse(output)) == 18


@pytest.mark.parametrize("space", ["\u00a0", "\u202f"])
def test_a_no_break_space_parts_tokens_except_inside_a_number(space):
    line = "10~000 gulls~cry in 1999~12 times".replace("~", space)
    assert forms(as_text(line.encode(), "tokens")) == ["10 000|gulls|cry|in|1999|12|times"]


def test_a_sentence_of_long_words_has_no_limit_on_its_bytes(parsed, tmp_path):
    (tmp_path / "a.txt").write_text(("x" * 2000 + " ") * 60)
    assert [len(tree) for tree in conllu.parse(parsed(tmp_path / "a.txt")[0])] == [60]


def test_an_over_long_sentence_of_text_passes_through_in_its_place(parsed, tmp_path):
    (tmp_path / "a.txt").write_text("Héllo!\n\n" + "a " * 2001 + "\n\nBye")
    output, notices = parsed(tmp_path / "a.txt", "--on-error", "skip", "--confidence")
    first, long, last = conllu.parse(output)
    assert [token["head"] for token in (*first, *long, *last)] == [0, 1, *[None] * 2001, 0]
    assert [*first[0]["misc"], *last[0]["misc"]] == ["SpaceAfter", "Confidence", "Confidence"]
    assert "a.txt:3: the sentence has 2,001 words" in notices


def test_prose_may_mention_an_id(parsed, tmp_path):
    (tmp_path / "a.txt").write_text("# sent_id = 1\n1 line like that starts each tree, you see.\n")
    assert "\tstarts\t" in parsed(tmp_path / "a.txt")[0]


@pytest.mark.parametrize("command", [parse, show])
def test_an_input_on_standard_input_is_never_replaced(tmp_path, monkeypatch, command):
    (path := tmp_path / "a.txt").write_text("Precious words.")
    flags = ["--input-format", "text"] * (command is parse)
    with path.open() as stream:
        monkeypatch.setattr("sys.stdin", stream)
        assert "it is an input" in refusal(command, "-o", path, *flags)
    assert path.read_text() == "Precious words."


@pytest.mark.slow
def test_other_processes_split_by_rules_as_this_one_does(parsed, tmp_path, monkeypatch):
    text, parser = (TEXT + "\n") * 400, swiftjax.load(DATA / "format-1")
    (tmp_path / "a.txt").write_text(text)
    flags = [tmp_path / "a.txt", "--model", DATA / "format-1"]
    expected, trees = parsed(*flags)[0], parser.parse_text(text * 8)
    started = []
    monkeypatch.setattr(workers, "_BYTES_BEFORE_STARTING", 0)
    for module in ("bulk.pipeline", "texts"):
        monkeypatch.setattr(f"swiftjax.inference.{module}.core_count", lambda: 2)
    monkeypatch.setattr(
        workers, "_end", lambda one, end=workers._end: (started.append(one), end(one))
    )
    assert parsed(*flags)[0] == expected
    assert len(started) == 1
    assert parser.parse_text(text * 8) == trees
    assert len(started) > 1
    assert all(process.poll() is not None for process in started)


@pytest.mark.parametrize("program", ["false", "no-such-program"])
def test_text_is_split_here_if_no_other_process_can(monkeypatch, program):
    monkeypatch.setattr("sys.executable", program)
    assert workers.Workers(2).call(str.split, "a b", 2**30) == ["a", "b"]


def test_broken_conllu_saved_as_txt_is_not_taken_for_prose(tmp_path):
    (tmp_path / "a.txt").write_text("# sent_id = 1\n1 Hi _ _ _ _ _ _ _ _\n")
    assert "a.txt:2: " in refusal(parse, tmp_path / "a.txt")


def test_ranking_ranked_trees_again_replaces_their_ranks(parsed, tmp_path):
    (tmp_path / "a.tok").write_text("I ate fish")
    parsed(tmp_path / "a.tok", "--k-best", 2, "-o", tmp_path / "b")
    assert parsed(tmp_path / "b", "--k-best", 2)[0].count("# rank") == 4
    assert not re.search("# (rank|score)", parsed(tmp_path / "b")[0])
