import os
import random
import signal
import subprocess
from dataclasses import replace

import conllu
import numpy as np
import pytest

import swiftjax
from swiftjax import parse
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import Model, load_model, save_model
from tests.helpers import (
    DATA,
    SAMPLE,
    as_conllu,
    command,
    is_tree,
    refusal,
    run,
    words_of,
)

SENTENCES = [tree.forms for tree in read_trees(SAMPLE)]
BAD = (DATA / "spaces-for-tabs.conllu").read_text()


def test_a_plain_sentence(parser):
    empty, tree = parser.parse([[], ["I", "ate", "fish"]])
    assert (tree.heads, tree.deprels, tree.upos) == (
        [2, 0, 2],
        ["nsubj", "root", "obj"],
        ["PRON", "VERB", "NOUN"],
    )
    assert empty.heads == parser.parse([[]])[0].heads == parser.parse([]) == []


@pytest.mark.slow
@pytest.mark.parametrize("beam", [1, 4])
def test_a_parse_in_float32_does_not_depend_on_its_neighbours(beam):
    parser = swiftjax.load(precision="float32")
    rng, words = random.Random(0), [word for sentence in SENTENCES for word in sentence]
    # Word salad has close decisions, which any leak or change in rounding would flip.
    salad = [rng.choices(words, k=rng.randint(1, 60)) for _ in range(300)]
    together = parser.parse(salad, beam)
    assert parser.parse(salad[::-1], beam) == together[::-1]
    assert [parser.parse([sentence], beam)[0] for sentence in salad[:10]] == together[:10]
    for tree in together:
        assert is_tree(tree.heads)
        assert [label == "root" for label in tree.deprels] == [head == 0 for head in tree.heads]
        assert all(tree.deprels)


@pytest.mark.slow
def test_sentences_up_to_the_limit_parse_among_short_ones(parser):
    words = [word for sentence in SENTENCES for word in sentence] * 2
    sentences = [words[:length] for length in (5, 2000, 128, 129, 512, 513, 1)]
    for sentence, tree in zip(sentences, parser.parse(sentences), strict=True):
        assert len(tree.heads) == len(sentence)
        assert is_tree(tree.heads)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["I", "ate"],), "sentence 1: it is not a list"),
        (([["a"], ["a"] * 2001],), "sentence 2: .*2,001 words"),
        (([[1]],), "must be a string"),
        (([["a"]], 0), "beam width"),
        (([["a"]], "2"), "beam width"),
        ((None,), "must be lists of words"),
        (([["a"], ["a", ""]],), "sentence 2: word 2 is empty"),
        *((([["a", f"b{c}"]],), "word 2 holds a tab or a line break") for c in "\t\n\r"),
    ],
)
def test_bad_arguments_are_refused(parser, arguments, message):
    with pytest.raises(swiftjax.SwiftjaxError, match=message):
        parser.parse(*arguments)


@pytest.mark.parametrize(
    "call",
    [
        lambda parser: parser.parse([["a"]], tags=3),
        lambda parser: parser.parse([["a"]], tags=[None]),
        lambda parser: parser.parse([["a"]], keep_heads=1),
        lambda parser: parser.parse([["a"]], keep_heads=np.int32(1)),
        lambda parser: parser.pipe(3),
        lambda parser: parser.parse_text(b"a"),
        lambda parser: parser.k_best([["a"]], None),
        lambda parser: parser.k_best([["a"]], 2, "wide"),
        lambda _: swiftjax.load(batch_words="9"),
        lambda _: swiftjax.systems.get(None),
        lambda _: swiftjax.systems.get("attardi", distance="2"),
        lambda _: swiftjax.systems.register("mine", "asw"),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused(parser, call):
    with pytest.raises(swiftjax.SwiftjaxError):
        call(parser)


@pytest.mark.parametrize("count", [3, 5000])
def test_pipe_yields_every_tree_before_an_error(count):
    def failing():
        yield from good
        raise OSError

    parser, good = swiftjax.load(batch_words=128), [["Gulls", "cry"]] * count
    for sentences, error in (([*good, [1], ["b"]], swiftjax.SwiftjaxError), (failing(), OSError)):
        trees = []
        with pytest.raises(error):
            trees.extend(parser.pipe(sentences))
        assert [tree.heads for tree in trees] == [[2, 0]] * count


def test_copied_columns_get_one_notice(parsed, tmp_path):
    line = "1\tFood\t{}\tNOUN\t{}\t_\t0\troot\t{}\t_\n\n"
    (tmp_path / "gold").write_text(line.format("food", "NN", "0:root"))
    (tmp_path / "bare").write_text(line.format("_", "_", "0"))
    notices = parsed(*[tmp_path / "gold"] * 2, "--tags", "upos")[1]
    assert notices.count("\n") == notices.count("not predicted: LEMMA, XPOS. ") == 1
    assert parsed(tmp_path / "gold")[1] == parsed(tmp_path / "bare", "--tags", "upos")[1] == ""


def test_a_model_that_learnt_no_upos_leaves_that_column_alone(parsed, tmp_path):
    model = load_model(DATA / "format-1")
    tags = model.vocabulary.tags | {"upos": ["_"]}
    weights = {
        name: one[..., :1].copy() if ".upos." in name else one
        for name, one in model.weights.items()
    }
    save_model(Model(model.config, replace(model.vocabulary, tags=tags), weights), tmp_path)
    text = as_conllu([("Hi", "INTJ", 0, "root")])
    (tmp_path / "in").write_text(text)
    for flags in ([], ["--tags", "upos"]):
        assert parsed(tmp_path / "in", "--model", tmp_path, *flags)[0] == text
    assert swiftjax.load(tmp_path).parse(conllu.parse(text))[0].upos == ["INTJ"]


def test_the_command_agrees_with_the_library_and_ignores_gold(parser, parsed, tmp_path):
    (tmp_path / "bare").write_text(as_conllu(*SENTENCES))
    expected = [
        list(zip(tree.upos, tree.heads, tree.deprels, strict=True))
        for tree in parser.parse(SENTENCES)
    ]
    trees = words_of(parsed(SAMPLE, tmp_path / "bare")[0])
    assert [
        [(word["upos"], word["head"], word["deprel"]) for word in tree] for tree in trees
    ] == expected * 2


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("two-fragments.conllu", [7]),
        ("blank-lines.conllu", [4, 3, 2]),
        ("keep-every-line.conllu", [4]),
        ("odd-forms.conllu", [8]),
        ("gold-cycle.conllu", [2, 3]),
        ("penn-style.conllx", [5]),
    ],
)
def test_awkward_files_give_trees(parsed, tmp_path, name, lengths):
    (tmp_path / "out").write_bytes(parsed(DATA / name)[0].encode())
    trees = list(read_trees(tmp_path / "out"))
    assert [len(tree) for tree in trees] == lengths
    assert all(is_tree(tree.heads) and tree.deprels.count("root") == 1 for tree in trees)


@pytest.mark.slow
def test_pipes_empty_input_and_a_closed_pipe(parsed):
    assert run("parse", input=SAMPLE.read_bytes()).stdout.decode() == parsed(SAMPLE)[0]
    assert run("parse", input=b"").stdout == b""
    with subprocess.Popen(
        command("parse", *[SAMPLE] * 5), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:os.fork")
def test_ctrl_c_ends_quietly_and_leaves_no_file(tmp_path):
    with subprocess.Popen(
        command("parse", "-o", tmp_path / "out"),
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(SAMPLE.read_bytes() * 3)  # More than a pipe holds, so it is reading.
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == b""
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])


def test_tags_are_predicted_or_left_as_they_were(parser, parsed, tmp_path):
    line = "1\tFood\t{}\t{}\t{}\t{}\t{}\t{}\t_\tmisc\n\n"
    (tmp_path / "in").write_text(line.format("L", "U", "X", "A=B", 9, "old"))
    for tags, columns in {
        "none": ("L", "U", "X", "A=B"),
        "XPOS": ("L", "U", "NN", "A=B"),
        "lemma": ("food", "U", "X", "A=B"),
        "all": ("food", "NOUN", "NN", "Number=Sing"),
    }.items():
        assert parsed(tmp_path / "in", "--tags", tags)[0] == line.format(*columns, 0, "root")
    (tree,) = parser.parse([["Food"]], tags=["xpos"])
    assert (tree.upos, tree.xpos, tree.feats) == (["_"], ["NN"], None)
    assert "not 'gloss'" in refusal(parse, tmp_path / "in", "--tags", "upos,gloss")


def test_a_failure_keeps_the_old_output(tmp_path):
    (tmp_path / "out").write_text("precious")
    message = refusal(parse, SAMPLE, DATA / "spaces-for-tabs.conllu", "-o", tmp_path / "out")
    assert "spaces-for-tabs.conllu:1: " in message
    assert "need single tabs" in message
    assert "not a model folder" in refusal(
        parse, SAMPLE, "--model", tmp_path, "-o", tmp_path / "out"
    )
    assert "No such file" in refusal(parse, tmp_path / "missing", "-o", tmp_path / "out")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_an_over_long_sentence_stops_or_passes_through(parsed, tmp_path):
    path, long = tmp_path / "in", as_conllu(["a"] * 2001)
    path.write_text(as_conllu(["Hi"]) + long)
    assert "in:3: the sentence has 2,001 words, and the limit is 2,000 (--on-error skip" in refusal(
        parse, path
    )
    output, notices = parsed(path, "--on-error", "skip", "--tags", "upos")
    assert output == as_conllu([("Hi", "INTJ", 0, "root")]) + long
    assert "in:3: " in notices
    assert notices.endswith("unparsed: 1\n")


@pytest.mark.slow
def test_one_device_and_three_write_the_same_file():
    outputs = [
        run("parse", *[SAMPLE] * 6, env=os.environ | {"JAX_NUM_CPU_DEVICES": count}).stdout
        for count in "13"
    ]
    assert outputs[0] == outputs[1] != b""


@pytest.mark.slow
def test_writing_to_dev_stdout_keeps_what_the_file_held(tmp_path):
    (tmp_path / "all").write_text("earlier\n")
    with (tmp_path / "all").open("ab") as stream:
        subprocess.run(
            command("parse", "-o", "/dev/stdout"), input=b"Later.\n", stdout=stream, check=True
        )
    written = (tmp_path / "all").read_text()
    assert written.startswith("earlier\n#")
    assert "# text = Later.\n" in written


def test_a_data_frame_or_a_mapping_is_not_taken_for_its_column_names(parser):
    import pandas
    import pyarrow

    columns = {"text": ["Gulls cry."]}
    for table in (pandas.DataFrame(columns), pyarrow.table(columns), columns):
        for call in (parser.table, parser.pipe_text, parser.parse):
            with pytest.raises(swiftjax.SwiftjaxError, match=r"must be (one column|a list), not a"):
                call(table)
    with pytest.raises(swiftjax.SwiftjaxError, match="ids must be one column"):
        parser.table(["Go."], ids=pandas.DataFrame(columns))
    assert len(parser.table(pandas.DataFrame(columns)["text"])) == 3


def test_a_parser_works_inside_jit_and_after_it():
    import jax

    parser = swiftjax.load()

    @jax.jit
    def add_head(number):
        return number + parser.parse_text("I ate fish.")[0].heads[0]

    assert add_head(1) == 3
    assert parser.parse([["I", "ate"]])[0].heads == [2, 0]
