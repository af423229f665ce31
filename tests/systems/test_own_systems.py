"""Systems that users define, and training with search, as users run them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import swiftjax
from swiftjax import SwiftjaxError, oracle, systems, train
from swiftjax.formats.treebank import as_conllu, read_trees
from swiftjax.storage.models import BUNDLED, load_model
from swiftjax.storage.runs import Data
from swiftjax.systems.arc_standard import ArcStandard
from swiftjax.systems.registry import settings_of
from swiftjax.training.initial_model import continued_model
from swiftjax.training.runs.request import Request
from tests.helpers import DATA, SAMPLE, refusal

pytestmark = pytest.mark.usefixtures("quick_compiles")
(CROSSING,) = read_trees(DATA / "gold-crossing.conllu")
BY_HEART = ["--hidden-size", 12, "--embedding-size", 12, "--dense-size", 12, "--min-count", 1]
BY_HEART += ["--parser-layers", 1, "--dropout", 0, "--word-dropout", 0, "--learning-rate", 0.03]
BY_HEART += ["--batch-size", 64, "--epochs", 1, "--devices", 1, "--no-splitter", "--no-lemmas"]


def trained(folder, trees, *flags):
    """One long epoch costs far less than many short ones, each with its checkpoint."""
    trees, path = trees * 400, folder.with_suffix(".conllu")
    path.write_bytes(as_conllu(trees, trees))
    files = ["--train", path, "--dev", DATA / "gold-crossing.conllu", "--out", folder]
    train.main([*map(str, [*files, *flags])])
    return folder


def parses_by_heart(folder, **options):
    (tree,) = swiftjax.load(folder).parse([CROSSING.forms], **options)
    return (tree.heads, tree.deprels) == (CROSSING.heads, CROSSING.deprels)


@pytest.mark.slow
def test_a_system_from_a_file_is_saved_with_its_model(tmp_path, capsys):
    path = tmp_path / "mine.toml"
    text = 'capacity = 3\ndistance = 2\nmoves = ["left-arc B", "right-arc B", "shift"]\n'
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    too_tangled = replace(CROSSING, heads=[4, 5, 6, 0, 4, 4])
    folder = trained(
        tmp_path / "run", [CROSSING, CROSSING, too_tangled], *BY_HEART, "--system", path
    )
    assert "left out 400 that the oracle cannot derive" in capsys.readouterr().err
    path.unlink()
    assert parses_by_heart(folder)


@pytest.mark.slow
def test_fast_lifts_crossing_arcs_and_a_global_model_starts_from_it(tmp_path, capsys):
    local = trained(tmp_path / "local", [CROSSING], *BY_HEART)
    assert parses_by_heart(local)
    flags = ["--init", local, "--objective", "global", "--train-beam", 2, "--epochs", 1]
    folder = trained(tmp_path / "global", [CROSSING], *flags, "--learning-rate", 0, "--devices", 1)
    assert f"--model {folder} FILE" in capsys.readouterr().err
    for name, array in load_model(local).weights.items():
        np.testing.assert_array_equal(array, load_model(folder).weights[name])
    assert "--init cannot change" in refusal(train, "--init", local, "--hidden-size", 13)
    shutil.copy(BUNDLED / "weights.safetensors", local)
    assert "other --init data" in refusal(train, "--out", folder, "--resume")


def test_new_labels_and_tags_are_added_after_a_models_own():
    old = load_model(BUNDLED)
    tree = replace(CROSSING, upos=["NEW"] * 6, deprels=["new"] * 6)
    new = continued_model(old.config, [tree], old)
    assert new.vocabulary.labels == [*old.vocabulary.labels, "new"]
    assert new.vocabulary.tags["upos"] == [*old.vocabulary.tags["upos"], "NEW"]
    np.testing.assert_array_equal(
        new.weights["scorer.each_label"][:, :-1], old.weights["scorer.each_label"]
    )


@pytest.mark.parametrize(
    ("preset", "system", "lifts"),
    [(None, "asw", True), ("paper", "asw", False), ("fast", "attardi", False)],
)
def test_only_fast_lifts_and_only_for_projective_systems(preset, system, lifts):
    request = Request(Data([SAMPLE]), {"system": system}, preset)
    assert request.config().pseudo_projective == lifts


@pytest.mark.parametrize(
    ("moves", "capacity", "reason"),
    [
        (["left-arc B", "shift"], 2, "builds no tree over 1 word"),
        (
            ["left-arc", "right-arc B", "shift"],
            2,
            "dead end: on 2 words, no move is legal after SHIFT SHIFT LARC",
        ),
        (["shift", "reduce"], 2, "no move builds an arc"),
        (["left-arc B", "right-arc B", "shift"], 1, "a capacity of 1 builds no tree"),
        (["left-arc P=left"], 0, "needs a bounded capacity"),
        (["left-arc Q"], 2, "takes only B, S"),
        (["right-arc B", "right-arc S", "shift"], 2, "would score alike"),
        (["swap"], 2, "must start with one of"),
        ("left-arc B", 2, "moves must be a list"),
    ],
)
def test_unsound_parameters_are_refused_with_the_reason(moves, capacity, reason):
    with pytest.raises(SwiftjaxError, match=reason):
        systems.define(moves, capacity=capacity)


def test_flags_override_a_file_and_one_system_has_one_spelling(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('moves = ["left-arc B", "right-arc B"]\ncapacity = 3\ndistance = 2')
    assert settings_of(str(path), capacity=0) == settings_of(str(path)) | {"capacity": 0}
    assert settings_of("attardi", distance=2) == settings_of("Attardi")


def test_an_unsound_class_is_not_registered():
    class Hasty(ArcStandard):
        def is_final(self, state):
            return ~state.has_buffer

    with pytest.raises(SwiftjaxError, match=r"SHIFT gives the heads \[-1\]"):
        systems.register("hasty", Hasty())
    with pytest.raises(SwiftjaxError, match="already a system"):
        systems.register("Arc-Swift", ArcStandard())


def test_flags_that_do_not_fit_get_one_line_and_leave_no_folder(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('moves = ["left-arc B", "shift"]\ncapacity = 2')
    for flags, message in [
        (["--capacity", 3], "asw takes no --capacity"),
        (["--system", "asd", "--explore"], "needs a dynamic oracle"),
        (["--objective", "global", "--explore"], "only with --objective local"),
        (
            ["--system", "attardi", "--pseudo-projective"],
            "only for systems whose arcs cannot cross",
        ),
        (["--system", path], "mine is refused: it builds no tree"),
    ]:
        assert message in refusal(train, "--out", tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()
    path.write_text("capacity = 2\nmove = []")
    assert f"{path}: 'move' is not one of" in refusal(oracle, SAMPLE, "--system", path)
