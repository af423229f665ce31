import random
import re
from itertools import groupby, repeat

import numpy as np
import pytest

from swiftjax.errors import InputError
from swiftjax.features.lookup import Featurizer, feature_values
from swiftjax.features.packing import pack
from swiftjax.features.vectors import Vectors, read_vectors
from swiftjax.formats.block import FORM
from swiftjax.formats.chunks import Chunk, cut_chunks
from swiftjax.formats.reader import read_block
from swiftjax.formats.treebank import read_trees
from swiftjax.formats.writer import BlockWriter
from swiftjax.jobs.file_splitting import split_file
from swiftjax.jobs.sources import Source
from swiftjax.support.byte_runs import ByteStore, Runs
from swiftjax.support.spans import Spans
from swiftjax.trees.predictions import Predictions
from tests.helpers import DATA, as_conllu, words_of

CLEAN = b"".join(
    (DATA / f"{name}.conllu").read_bytes()
    for name in ("keep-every-line", "odd-forms", "gold-cycle")
)


def rewrite(data, size=2**20):
    """Run bytes through the reader and writer, with made-up predictions."""
    writer, output, problems = BlockWriter({"upos": ["TAG"]}, ["étiquette"]), b"", []
    for chunk in cut_chunks((data[at : at + size] for at in range(0, len(data), size)), "in"):
        block = read_block(chunk, max_words=9)
        zeros = np.zeros(len(block.column(FORM)), int)
        output += writer.write(block, Predictions({"upos": zeros}, zeros + 12, zeros))
        problems += map(str, block.problems)
    return output, problems


def test_only_the_predicted_columns_change():
    expected = []
    for line in CLEAN.decode().split("\n"):
        columns = line.split("\t")
        if columns[0].isdigit():
            columns[3], columns[6], columns[7] = "TAG", "12", "étiquette"
        expected.append("\t".join(columns))
    assert rewrite(CLEAN) == ("\n".join(expected).encode(), [])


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
    assert output == rewrite(good)[0] + bad + b"\n" + rewrite(good)[0]


def test_input_without_end_is_refused():
    with pytest.raises(InputError, match="in:1: the line is longer"):
        list(cut_chunks(repeat(b"a" * 2**21), "in"))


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


def test_blank_lines_of_every_kind_part_sentences():
    assert read_block(Chunk((DATA / "blank-lines.conllu").read_bytes(), "")).lengths.tolist() == [
        4,
        3,
        2,
    ]


@pytest.mark.parametrize("part_bytes", [1, 200, 10**6])
def test_parts_cover_a_file_and_end_between_sentences(tmp_path, part_bytes):
    path = tmp_path / "in.conllu"
    path.write_bytes(CLEAN.replace(b"\n", b"\r\n"))
    parts = [
        b"".join(chunk.data for chunk in (passage.content for passage in part.read(64)))
        for part in split_file(Source(path), part_bytes)
    ]
    assert b"".join(parts) == path.read_bytes()
    assert all(part.endswith(b"\r\n\r\n") for part in parts)


def test_features_match_plain_string_operations():
    rng = random.Random(0)
    words = ["".join(rng.choices("aAbÉé1٣-.中🙂 ", k=rng.randint(0, 7))) for _ in range(500)]

    def classes(word):
        return "".join(
            "X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word
        )

    rules = {
        "lower": str.lower,
        "prefix2": lambda w: w.lower()[:2],
        "suffix3": lambda w: w.lower()[-3:],
        "outline": lambda w: classes(w)[:5],
        "shape": lambda w: "".join(key for key, _ in groupby(classes(w))),
    }
    known = {name: sorted(set(map(rule, words[:100]))) for name, rule in rules.items()}
    rows = Featurizer(known, None)(Spans.of(words))
    for column, (name, rule) in enumerate(rules.items()):
        assert feature_values(name, words) == list(map(rule, words))
        places = {value: place for place, value in enumerate(known[name], 1)}
        assert rows[:, column].tolist() == [places.get(rule(word), 0) for word in words]


def test_packing_fills_rows_without_overlap():
    lengths = np.random.default_rng(0).geometric(0.08, 3000).clip(1, 64)
    packing = pack(lengths, 64)
    used = np.zeros((packing.row_count, 64), int)
    for row, column, length in zip(packing.row, packing.column, lengths, strict=True):
        used[row, column : column + length] += 1
    assert (used.max(), used.sum()) == (1, lengths.sum())
    assert used.mean() > 0.98


def test_runs_of_bytes_are_joined_as_slices_are():
    rng = np.random.default_rng(0)
    for count in (0, 1, 7, 50_000):
        data = rng.bytes(300)
        starts, ends = np.sort(rng.integers(0, 301, (2, count)), axis=0)
        ends = np.where(rng.random(count) < 0.7, np.minimum(ends, starts + rng.integers(3)), ends)
        joined = ByteStore(np.frombuffer(data, np.uint8)).join(Runs.between(starts, ends))
        assert joined.tobytes() == b"".join(data[a:b] for a, b in zip(starts, ends, strict=True))


def test_what_spoke_of_the_old_head_is_cleared():
    def last_columns(*columns):
        line = "1\ta\t_\t_\t_\t_\t0\troot\t{}\t{}\n\n"
        output, _ = rewrite("".join(line.format(*pair) for pair in columns).encode())
        return [tuple(line.split("\t")[8:]) for line in output.decode().split("\n") if line]

    kept = [("2:obj", "MyConfidence=0.125"), ("12.1:conj", "Note=aConfidence=1"), ("_", "")]
    assert last_columns(*kept) == kept
    assert last_columns(("0", "ROOT"), ("1999", "_"), *kept) == [("_", "_")] * 2 + kept
    assert last_columns(("_", "Confidence=0.5"), ("_", "A=é|Confidence=1|B=2"), *kept) == [
        ("_", "_"),
        ("_", "A=é|B=2"),
        *kept,
    ]


def test_vectors_with_cr_line_ends_or_in_utf16(tmp_path):
    (tmp_path / "v").write_bytes(b"2 2\rcat 1 2\rdog 3 4\r")
    assert read_vectors(tmp_path / "v", 2).rows == {"cat": 0, "dog": 1}
    (tmp_path / "v").write_text("cat 1 2\ndog 3 4\n", encoding="utf-16-be")
    with pytest.raises(InputError, match="v:1: the text is not UTF-8"):
        read_vectors(tmp_path / "v", 2)


@pytest.mark.parametrize("start", ["", "3 2\n", "\ufeff3 2\r\n\r\n"])
def test_vectors_in_both_text_formats(tmp_path, start):
    path = tmp_path / "vectors.txt"
    path.write_bytes(f"{start}cat 1 2 \r\nnew york 3 4\ncat 9 9\nà\xa0b 5e-1 -6".encode())
    vectors = read_vectors(path, 2)
    assert list(vectors.rows) == ["cat", "new york", "à\xa0b"]
    assert vectors.table.tolist() == [[1, 2], [3, 4], [0.5, -6]]
    assert (vectors.row("Cat"), vectors.row("dog")) == (0, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2 3\n", ":1: .*found 3; --embedding-size"),
        ("a 1 2\nb 1\n", ":2: .*found 1"),
        ("a 1 nan\n", ":1: .*finite"),
    ],
)
def test_bad_vectors_are_refused(tmp_path, text, message):
    (tmp_path / "v").write_text(text)
    with pytest.raises(InputError, match=message):
        read_vectors(tmp_path / "v", 2)


def test_cased_vectors_serve_a_lower_casing_model():
    vectors = Vectors({"Apple": 0, "apple": 1, "Oslo": 2, "OSLO": 3}, np.zeros((4, 1)))
    assert vectors.keyed_by("lower").rows == {"apple": 1, "oslo": 2}
    assert vectors.keyed_by("form").rows == vectors.rows
