"""`distill`, with a tiny stand-in for the multilingual teacher."""

from collections import Counter
from dataclasses import replace

import conllu
import numpy as np
import pytest

import swiftjax
from swiftjax import distill
from swiftjax.config import PRESETS, Config
from swiftjax.features.vocabulary import build_vocabulary
from swiftjax.formats.treebank import read_trees, write_trees
from swiftjax.lemmatizer.learning import learn_lemmas
from swiftjax.model.adapters import merged, without_base
from swiftjax.splitter.caution import NEEDS_SIGNS
from swiftjax.storage.models import as_saved, save_model
from swiftjax.training.distilling import steps
from swiftjax.training.distilling.evidence import known_lemmas
from swiftjax.training.distilling.held_to import held_to
from swiftjax.training.distilling.text import chosen_sentences
from swiftjax.training.initial_model import new_model
from swiftjax.trees.sentence import Sentence
from tests.helpers import SAMPLE, is_tree, refusal
from tests.tiny_encoder import save_encoder

pytestmark = pytest.mark.usefixtures("quick_compiles")
TREES = [replace(tree, lemmas=[*map(str.lower, tree.forms)]) for tree in read_trees(SAMPLE)]


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """Untrained adapters that know the tags and labels of all the sample."""
    folder = tmp_path_factory.mktemp("teacher")
    base = save_encoder(folder / "base")
    sizes = {"encoder": str(base), "adapter_rank": 2, "hidden_size": 8, "dense_size": 8}
    settings = PRESETS["adapters"] | sizes | {"agreement": False, "once_only": False}
    model = as_saved(without_base(new_model(Config(**settings), TREES)))
    save_model(model, folder)
    return folder, model


def test_a_held_teacher_gives_only_the_tags_and_labels_of_its_treebank(teacher):
    own = build_vocabulary(Config(), TREES[:2])
    whole = merged(teacher[1])
    sentences = [tree.forms for tree in TREES[:20]]
    free, held = (swiftjax.Parser(one).parse(sentences) for one in (whole, held_to(whole, own)))
    for column in ("upos", "deprels"):
        allowed = {value for tree in TREES[:2] for value in getattr(tree, column)}
        given = [
            {value for tree in trees for value in getattr(tree, column)} for trees in (free, held)
        ]
        assert not given[0] <= allowed
        assert given[1] <= allowed


def test_the_text_loses_repeated_long_and_dev_sentences(parser, tmp_path):
    dev = [Sentence("", (), words, (), (), (), ()) for words in (["Go", "!"], [*"abcdefghij"])]
    lines = ["We left", "go .", "We left", "so b c d e f g h i", "a b c d e f g x", "la " * 101]
    (text := tmp_path / "a.tok").write_text("\n".join(lines))
    assert [*map(" ".join, chosen_sentences(parser, [text], dev))] == ["We left", "a b c d e f g x"]


def test_an_infinitive_in_the_text_decides_an_unknown_words_lemma():
    def tree(form, lemma, feats):
        return Sentence(
            "", [1], [form], ["VERB"], ["_"], [0], ["root"], [feats], (), [lemma], ["_"]
        )

    stems = {"ir": "part sort dorm ment sent cour", "er": "parl chant aim donn"}
    gold = [
        tree(stem + form, stem + ending, feats)
        for ending, some in stems.items()
        for stem in some.split()
        for form, feats in (("ons", "VerbForm=Fin"), (ending, "VerbForm=Inf"))
    ]
    model = new_model(Config(hidden_size=4, embedding_size=4, dense_size=4), gold)

    def lemma(text):
        lemmas = learn_lemmas(lambda: gold, model, known_lemmas(gold, text, model.vocabulary))
        parser = swiftjax.Parser(model.adding(lemmas))
        given = conllu.parse("1\ttrouvons\t_\tVERB\t_\tVerbForm=Fin\t_\t_\t_\t_\n")
        return parser.parse(given, keep_tags=True)[0].lemmas

    for infinitive in ("trouver", "trouvir"):
        assert lemma(Counter([(infinitive, "VERB", "VerbForm=Inf")])) == [infinitive]


@pytest.mark.slow
def test_a_distillation_goes_on_after_a_kill_and_refuses_other_text(
    teacher, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(steps, "MULTILINGUAL", teacher[0])
    monkeypatch.setattr(steps, "_TEACHER", {"epochs": 1, "epoch_updates": 2})
    monkeypatch.setattr(steps, "_STUDENT", steps._STUDENT | {"epoch_updates": 2})
    monkeypatch.setattr(steps, "_PART_WORDS", 200)
    write_trees(gold := tmp_path / "gold.conllu", TREES[:40])
    (text := tmp_path / "a.tok").write_text("\n".join(" ".join(one.forms) for one in TREES[40:100]))
    flags = ["--train", gold, "--text", text, "--out", out := tmp_path / "out"]
    flags += ["--epochs", 1, "--hidden-size", 8]
    written = []

    def write_until_killed(path, trees):
        if path.name == "labelled-0001.conllu" and path not in written:
            written.append(path)
            raise KeyboardInterrupt
        written.append(path)
        write_trees(path, trees)

    monkeypatch.setattr(steps, "write_trees", write_until_killed)
    with pytest.raises(SystemExit):
        distill.main(flags)
    trained = (out / "work/teacher/weights.safetensors").stat().st_mtime_ns
    distill.main(flags)
    assert (out / "work/teacher/weights.safetensors").stat().st_mtime_ns == trained
    assert written.count(out / "work/labelled-0000.conllu") == 1
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[-2:]] == [
        "teacher",
        "student",
    ]
    (tree,) = swiftjax.load(out).parse_text("The gulls left.")
    assert is_tree(tree.heads)
    assert tree.lemmas[0] == "the"

    text.write_text("Other words")
    assert "it began with another --text" in refusal(distill, *flags)


@pytest.mark.slow
def test_a_ready_model_is_adapted_with_no_trees(tmp_path):
    (text := tmp_path / "a.txt").write_text("\n\n".join(" ".join(one.forms) for one in TREES[:80]))
    parser = distill.distill(teacher="en-balanced", text=[text], out=tmp_path / "out", epochs=1)
    assert parser.model.config.hidden_size == swiftjax.load("en").model.config.hidden_size
    assert parser.parse_text("Mice don't run.")[0].lemmas == ["mouse", "do", "not", "run", "."]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--teacher", "runs/x"], "a model to start from with --init"),
        (["--train", SAMPLE, "--teacher", "xx"], "not a model folder"),
        (["--train", "missing.conllu"], "missing.conllu"),
        (["--train", SAMPLE], "it is not empty"),
    ],
)
def test_a_mistake_is_refused_before_any_training(flags, cause, tmp_path):
    (text := tmp_path / "a.txt").write_text("Go.")
    assert cause in refusal(distill, *flags, "--text", text, "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir() if path.name != ".lock"] == ["a.txt"]


def test_a_cautious_splitter_ends_a_sentence_inside_a_line_only_at_punctuation(parser):
    splitter = parser.model.components["splitter"] | {NEEDS_SIGNS: np.ones(1, bool)}
    cautious = swiftjax.Parser(parser.model.adding({"splitter": splitter}))
    text = 'Sara Shackleton 04/26/2001 07:17 AM Please call me. "Go." We left.'
    free, strict = ([tree.text for tree in one.parse_text(text)] for one in (parser, cautious))
    assert len(free) > 3
    assert strict == [" ".join(free[:-2]), '"Go."', "We left."]
