"""Raw text and tokenised lines as input, compressed files, and folders of output."""

import bz2
import gzip
import lzma
import random
import re
import unicodedata
from functools import cache
from pathlib import Path

import conllu
import pytest

import swiftjax
from swiftjax import SwiftjaxError, parse, show
from swiftjax.batch import Chunk
from swiftjax.formats.conllu_reader import read_conllu
from swiftjax.formats.conllu_writer import write_conllu
from swiftjax.formats.lines import NOT_UTF8
from swiftjax.formats.sources import Source
from swiftjax.formats.treebank import read_trees
from tests.helpers import DATA, SAMPLE, as_conllu, refusal, run, words_of

TEXT = "Dr. Müller can't come. He e-mailed\na@b.org (twice)!\n\nПривет, мир. 你好 हिन्दी\n"
TOKENS = "I do n't .\n\nHà Nội\tđẹp\t.\n# 1\n"


bundled = cache(lambda: swiftjax.load("en"))


def converted(data, format="text", size=2**20):
    pieces = [data[at : at + size] for at in range(0, len(data), size)] or [b""]
    source = Source(Path("in"), format, has_cr_line_ends=b"\n" not in data)
    chunks = list(source.chunks(pieces))
    return list(bundled().stream(chunks, bundled().task(on_error="skip")))


def as_text(data, format="text", size=2**20):
    return b"".join(map(write_conllu, converted(data, format, size))).decode(
        errors="surrogateescape"
    )


def forms(text):
    return ["|".join(word["form"] for word in words) for words in words_of(text)]


def test_raw_text_becomes_sentences_and_words():
    first, second, third, *_ = conllu.parse(as_text(TEXT.encode()))
    assert forms(as_text(TEXT.encode()))[:2] == [
        "Dr.|Müller|ca|n't|come|.",
        "He|e-mailed|a@b.org|(|twice|)|!",
    ]
    assert second.metadata == {"sent_id": "2", "text": "He e-mailed a@b.org (twice)!"}
    assert [token["form"] for token in first if token["misc"]] == ["come"]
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
        clean.replace("\n", " \n").replace(" ", " \xa0") + "\n\t\n",
    ]:
        assert as_text(saved.encode(), format, size) == as_text(clean.encode(), format)


def test_raw_text_is_the_same_with_stray_lines_control_characters_or_loose_accents():
    stray = "\n \n" + TEXT.replace("\n\n", " \n\t\n\n") + "\x1a"
    for saved in (stray, unicodedata.normalize("NFD", TEXT)):
        assert as_text(saved.encode()) == as_text(TEXT.encode())


@pytest.mark.parametrize("flags", [[], ["--work-dir", "work", "--part-bytes", 9]])
def test_tokens_keep_each_word_and_the_number_of_each_line(parsed, tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    lines = ["a \u200b b", "", "\xad", " ", "", "co\xadop cafe\u0301 \x07"]
    Path("a.tok").write_text("\r\n".join(lines))
    trees = conllu.parse(parsed("a.tok", "a.tok", *flags)[0])
    assert [(int(tree.metadata["sent_id"]), [word["form"] for word in tree]) for tree in trees] == [
        (number, line.split()) for number, line in enumerate(lines * 2, 1) if line.strip()
    ]


@pytest.mark.slow
def test_given_words_are_looked_up_as_raw_text_is_and_come_back_as_given(parsed, tmp_path):
    parser, words = (
        swiftjax.load(precision="float32"),
        "The naïve fiancée sent résumés to a café".split(),
    )
    loose = [unicodedata.normalize("NFD", word).replace("s", "s\xad") for word in words]
    clean, given = parser.parse([words, loose], confidence=True)
    assert (given.words, given.confidence, given.lemmas) == (loose, clean.confidence, clean.lemmas)
    (tmp_path / "a.tok").write_text(" ".join(loose))
    (tmp_path / "a.conllu").write_text(as_conllu(loose))
    for found in words_of(parsed(tmp_path / "a.tok", tmp_path / "a.conllu")[0]):
        assert [(word["form"], word["lemma"]) for word in found] == [
            *zip(loose, clean.lemmas, strict=True)
        ]


def test_a_zero_width_space_parts_words(parser):
    text = "Gulls\u200beat\u200b\u200bfish\u200b"
    (tree,) = parser.parse_text(text)
    assert tree.words == [text[a:b] for a, b in tree.spans] == ["Gulls", "eat", "fish"]
    assert tree.text == "Gullseatfish"
    (batch,) = parser.stream([Chunk("text", "cat\u200b" * 200)], None)
    assert batch.lengths.sum() == 200


@pytest.mark.parametrize("pause", ["\n", "; ", ", "])
def test_text_with_no_sentence_end_is_cut_at_its_best_place(parser, pause):
    text = "the gulls and " * 500 + "the terns" + pause + "the gulls and " * 400 + "the terns"
    first, second = next(parser.stream([Chunk("text", text)], None)).lengths
    assert (first, second) == (1502 + (pause != "\n"), 1202)


def test_endless_text_loses_no_word_and_counts_those_of_its_multiword_tokens(parser):
    (batch,) = parser.stream([Chunk("text", "we don't and " * 2000)], None)
    assert (batch.lengths.sum(), batch.problems) == (8000, {})


@pytest.mark.parametrize("format", ["text", "tokens"])
def test_no_bytes_crash_the_reader_or_go_missing(format):
    rng = random.Random(0)
    atoms = [*".!?'\"-/@#_ \t\n\r\x85\u2028\u200b\u200d\u0301é中🙂aA1", "n't", "http://", "Mr."]
    atoms = [atom.encode() for atom in atoms] * 9 + [b"\xff", b"\xe2\x80", b"\0", b"\xef\xbb\xbf"]
    for _ in range(150):
        data = b"".join(rng.choices(atoms, k=rng.randint(0, 40)))
        if data.count(0) > 1:
            continue
        batches = converted(data, format, 64)
        problems = {problem.cause for batch in batches for problem in batch.problems.values()}
        written = b"".join(map(write_conllu, batches)).decode()
        text = data.decode(errors="surrogateescape").replace("\ufeff", "")
        pieces = text.split()
        if format == "text":
            pieces = unicodedata.normalize("NFC", re.sub("[\0\u200b]", "", text)).split()
            pieces = [piece for piece in pieces if piece.strip("\u200d")]
        words = re.findall(r"(?m)^\d+\t([^\t]*)", written)
        found, given = (
            re.sub("[\ud800-\udfff\ufffd]+", "?", "".join(some)) for some in (words, pieces)
        )
        assert found.replace(" ", "") == given
        is_utf8 = not re.search("[\ud800-\udfff]", text)
        assert problems == (set() if is_utf8 else {NOT_UTF8})
        assert not (is_utf8 and read_conllu([Chunk("conllu", written.encode())]).problems)


@pytest.mark.slow
def test_text_with_no_blank_line_is_cut_between_sentences():
    found = forms(as_text(b"The gulls are\nloud today.\n" * 3000))
    assert found == ["The|gulls|are|loud|today|."] * 3000


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", "One.\nA long\ncafé.".encode("latin-1"), "a.txt:3: the text is not UTF-8"),
        ("a.txt", "One.".encode("utf-16"), "a.txt:1: the text is not UTF-8"),
        ("a.lines", b"One.\n\n" + b"the " * 2001, "a.lines:3: the sentence has 2,001 words"),
        ("a.tok", b"gulls cry " * 20_000, "a.tok:1: the sentence has 40,000 words"),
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
        ("a.conllu", b"One.", "a.conllu:1: .*--input-format text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    assert re.search(message, refusal(parse, tmp_path / name))


def test_raw_text_on_a_pipe_needs_no_flag_and_agrees_with_the_library(parser):
    output = run("parse", input=TEXT.encode()).stdout.decode()
    trees = parser.parse_text(TEXT)
    assert conllu.parse(output) == conllu.parse(
        "".join(one.to_tokenlist().serialize() for one in trees)
    )
    assert trees[0].text == "Dr. Müller can't come."
    assert parser.parse_text(" \n") == []
    with pytest.raises(SwiftjaxError, match="use parse_text"):
        parser.parse(TEXT)


@pytest.mark.parametrize("name", ["in.txt", "in", "in.dat"])
@pytest.mark.parametrize(
    ("data", "format"),
    [
        (SAMPLE.read_bytes(), "conllu"),
        (b"\xef\xbb\xbf\r\n# note\r\n \r\n1-2\tdu" + b"\t_" * 8, "conllu"),
        ((DATA / "penn-style.conllx").read_bytes(), "conllu"),
        (b"1\tGo\tgo\tV\tV\tx\t0\troot\t0:root\tx\n", "conllu"),
        (b"1\tGo\t_\tVERB\t_\t_\t0\troot\n", "conllu"),
        ((DATA / "table-in-prose.txt").read_bytes(), "text"),
        (b"1\tRovers\t38\t26\t12\t0\t73\t26\t47\t90\n", "text"),
        (b"It looks so:\n\n" + SAMPLE.read_bytes(), "text"),
        (b"#tag only", "text"),
        (b'{"so" she said}', "text"),
        (b"[1] A note.", "text"),
        (b"[ ] Buy milk.", "text"),
        (b"1 Fill in the blank _ with a word please.", "text"),
        (b"", "text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_the_first_line_of_substance_makes_input_conllu(tmp_path, name, data, format):
    (tmp_path / name).write_bytes(data)
    assert Source.of(tmp_path / name).format == format


@pytest.mark.parametrize("suffix", [".gz", ".xz", ".bz2", ".zst"])
def test_each_compression_is_written_and_read_in_several_streams(parsed, tmp_path, suffix):
    from xopen import zstd

    library = {".gz": gzip, ".xz": lzma, ".bz2": bz2, ".zst": zstd}[suffix]
    padding = b"\0" * 4 * (suffix != ".zst")
    data = b"".join(library.compress(text) + padding for text in (b"Go on.\n\n", b"We left.\n"))
    (path := tmp_path / f"a.txt{suffix}").write_bytes(data)
    parsed(path, "-o", output := tmp_path / f"out.conllu{suffix}")
    assert forms(library.decompress(output.read_bytes()).decode()) == ["Go|on|.", "We|left|."]
    later = len(library.compress(b"Go on.\n\n") + padding)
    for damaged in (data[:-7], data[:later] + b"?" + data[later + 1 :]):
        path.write_bytes(damaged)
        assert f"it is not a whole {suffix} file" in refusal(parse, path)


@pytest.mark.parametrize("name", ["x.csv", "x.JSONL", "x.json.gz", "x.parquet.gz", "x.conllu.zip"])
def test_an_output_whose_name_promises_another_format_is_refused(tmp_path, name):
    assert "end the name in .parquet" in refusal(parse, SAMPLE, "-o", tmp_path / name)
    assert not (tmp_path / name).exists()


def test_gold_trees_are_never_replaced_by_their_parse(tmp_path):
    (gold := tmp_path / "gold.conllu").write_bytes(SAMPLE.read_bytes())
    (link := tmp_path / "link.conllu").symlink_to(gold)
    for output in (gold, link):
        assert "it is an input" in refusal(parse, SAMPLE, gold, "-o", output)
    assert gold.read_bytes() == SAMPLE.read_bytes()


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

    expected = parsed("a [1] é.TXT")[0].encode()
    assert Path("out/a [1] é.conllu").read_bytes() == expected
    assert gzip.decompress(Path("out/b.conllu.gz").read_bytes()) == expected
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
    assert forms(as_text(line.encode(), "tokens")) == [f"10{space}000|gulls|cry|in|1999|12|times"]


def test_a_sentence_of_long_words_has_no_limit_on_its_bytes(parsed, tmp_path):
    (tmp_path / "a.txt").write_text(("x" * 2000 + " ") * 60)
    assert [len(tree) for tree in conllu.parse(parsed(tmp_path / "a.txt")[0])] == [60]


@pytest.mark.slow
def test_an_over_long_sentence_of_text_passes_through_in_its_place(parsed, tmp_path):
    (tmp_path / "a.lines").write_text("Héllo!\n\n" + "a " * 2001 + "\n\nBye")
    output, notices = parsed(tmp_path / "a.lines", "--on-error", "skip", "--confidence")
    first, long, last = conllu.parse(output)
    assert [token["head"] for token in (*first, *long, *last)] == [0, 1, *[None] * 2001, 0]
    assert [*first[0]["misc"], *last[0]["misc"]] == ["SpaceAfter", "Confidence", "Confidence"]
    assert "a.lines:3: the sentence has 2,001 words" in notices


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


def test_broken_conllu_saved_as_txt_is_not_taken_for_prose(tmp_path):
    (tmp_path / "a.txt").write_text("# sent_id = 1\n1 Hi _ _ _ _ _ _ _ _\n")
    assert "a.txt:2: " in refusal(parse, tmp_path / "a.txt")


@pytest.mark.slow
def test_ranking_ranked_trees_again_replaces_their_ranks(parsed, tmp_path):
    (tmp_path / "a.tok").write_text("I ate fish")
    parsed(tmp_path / "a.tok", "--k-best", 2, "-o", tmp_path / "b")
    assert parsed(tmp_path / "b", "--k-best", 2)[0].count("# rank") == 4
    assert not re.search("# (rank|score)", parsed(tmp_path / "b")[0])


def test_a_terminals_colours_are_no_part_of_the_text(parser):
    text = "\x1b[1;32mThe crew\x1b[0m left [32m] below.\x1b[K"
    (tree,), (plain,) = map(parser.parse_text, (text, "The crew left [32m] below."))
    assert (tree.words, tree.heads) == (plain.words, plain.heads)
    assert [text[start:end] for start, end in tree.spans] == tree.words
