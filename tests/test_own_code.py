"""A user's own systems, features, encoders and scorers, from files outside the package."""

import json
import os
import re
import sys

import pytest

import swiftjax
from swiftjax import SwiftjaxError, oracle, parse, show, sweep, systems, train
from swiftjax.config import Config
from swiftjax.features.lookup import feature_values
from swiftjax.features.registry import FEATURES
from swiftjax.formats.treebank import read_trees
from swiftjax.model.registry import (
    ALLOW_EDITS,
    ENCODERS,
    SCORERS,
    check_code_is_unchanged,
    code_record,
)
from swiftjax.storage.models import save_model
from swiftjax.support.user_code import import_files, unload_files
from swiftjax.sweeps.grid import plan
from swiftjax.training.initial_model import new_model
from tests.helpers import (
    DATA,
    ROOT,
    SAMPLE,
    documented,
    is_tree,
    python,
    random_model,
    refusal,
    run,
    words_of,
)

pytestmark = pytest.mark.usefixtures("quick_compiles", "own_registries")
SMALL = ["--hidden-size", 8, "--embedding-size", 8, "--dense-size", 8, "--epochs", 2]
SMALL += ["--batch-size", 128, "--parser-layers", 1, "--train", SAMPLE]
SYSTEM = documented(r"(?s)```python\n(# arc_both.py.*?)```")
FEATURE, ENCODER, SCORER = (
    documented(rf"(?s)```python\n([^`]*from swiftjax import {kind}\n.*?)```")
    for kind in ("features", "encoders", "scorers")
)
LEAP = """
from dataclasses import replace
import jax.numpy as jnp
from swiftjax import systems
from swiftjax.systems.arc_standard import ArcStandard

class Renamed(ArcStandard):
    own_moves = ("LEAP",)

    def move(self, state, index):
        move = super().move(state, index)
        return replace(move, kind=jnp.where(index == 2, self.kind("LEAP"), move.kind))

systems.register("renamed", Renamed())
"""


@pytest.fixture
def mine(tmp_path):
    def write(*sources, name="mine.py"):
        (tmp_path / name).write_text("\n".join(sources), encoding="utf-8-sig", newline="\r\n")
        return tmp_path / name

    return write


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sources", "flags", "swept", "needs"),
    [
        ([SYSTEM], "--system arc-both", "--system arc-both", "the system 'arc-both'"),
        (
            [FEATURE, ENCODER, SCORER],
            "--features lower vowels --architecture mean --scorer summed",
            "--features lower,vowels --architecture mean --scorer summed",
            "the feature 'vowels' and the encoder 'mean' and the scorer 'summed'",
        ),
    ],
    ids=["system", "network"],
)
def test_one_file_goes_through_train_parse_and_sweep(mine, tmp_path, sources, flags, swept, needs):
    path, model, out = mine(*sources), tmp_path / "model", tmp_path / "sweep"
    flags = [*SMALL, *flags.split(), "--no-splitter", "--no-lemmas", "--devices", 1]
    notices = run("train", "--code", path, *flags, "--out", model).stderr.decode()
    suggested = re.search(r"Use it with: swiftjax parse (.*) FILE", notices)[1].split()
    trees = words_of(run("parse", *suggested, DATA / "keep-every-line.conllu").stdout.decode())
    assert trees
    assert all(is_tree([word["head"] for word in words]) for words in trees)
    mine(*sources, "EDITED = True")
    assert "mine.py has changed since" in refusal(parse, *suggested, SAMPLE)
    mine(*sources)
    unload_files()
    assert b"def " not in (model / "model.json").read_bytes()
    for command in ((parse, "--model", model, SAMPLE), (train, "--out", model, "--resume")):
        assert re.search(f"needs {needs},.*--code FILE", refusal(*command))
    run("sweep", "--code", path, *SMALL, *swept.split(), "--out", out)
    (result,) = (json.loads(path.read_bytes()) for path in out.glob("results/*"))
    assert result["decodings"]
    trained, in_sweep = (
        [json.loads(line)["loss"] for line in (folder / "metrics.jsonl").read_text().splitlines()]
        for folder in (model, *out.glob("work/*/seed0"))
    )
    assert trained[1] < trained[0]
    assert in_sweep == pytest.approx(trained, rel=1e-4)


def test_a_sweeps_names_follow_the_code_that_a_model_uses(mine, tmp_path):
    def names(path):
        import_files([path])
        features = [("lower",), ("lower", "size")]
        return [job.name for job in plan({"features": features, "code": [path]})]

    source = (
        "from swiftjax import features\ndef size(word):\n  import sizes\n  return sizes.of(word)"
    )
    source += "\nfeatures.register('size', size)"
    mine("def of(word): return str(len(word))", name="sizes.py")
    plain, first = names(path := mine(source))
    assert names(path) == [plain, first]
    mine("def of(word): return str(len(word) // 2)", name="sizes.py")
    second = names(path)
    third = names(mine(source, "# An edit."))
    assert (second[0], third[0], len({first, second[1], third[1]})) == (plain, plain, 3)
    swiftjax.features.register("upper", str.upper)
    flags = ["--features", "lower,upper", "--out", tmp_path / "out"]
    assert "workers cannot see the feature 'upper'" in refusal(sweep, *flags)


def test_a_parse_follows_an_edit_of_its_scorer(mine, tmp_path, parsed):
    biased = SCORER.replace(
        "return self.output(", "return 99 * (moves.kind == KIND)[..., None] + self.output("
    )
    import_files([path := mine(biased, "KIND = 0")])
    save_model(random_model("asd", scorer="summed"), tmp_path)
    (tmp_path / "a.tok").write_text("w w w w\n")

    def heads(kind):
        mine(biased, f"KIND = {kind}")
        (words,) = words_of(parsed("--model", tmp_path, "--code", path, tmp_path / "a.tok")[0])
        return [word["head"] for word in words]

    assert heads(systems.LEFT_ARC) == [2, 3, 4, 0]
    assert heads(systems.RIGHT_ARC) == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("old", "new", "is_refused"),
    [
        ('"aeiou"', '"aeiouy"', True),
        ("import letters", "import letters; letters.KEPT = 'x'", True),
        ('"aeiou"', "(  'aeiou'  )", False),
        ("(word):", '(word):  # A comment.\n    """A docstring."""', False),
    ],
)
def test_an_edit_of_the_code_is_refused_but_not_one_of_its_layout(
    mine, monkeypatch, old, new, is_refused
):
    mine("KEPT = 'a'", name="letters.py")
    source = "import letters\n" + FEATURE
    import_files([mine(source)])
    config = Config(features=("lower", "vowels"))
    measures = json.loads(json.dumps(code_record(config)))
    import_files([mine(source.replace(old, new))])
    if is_refused:
        with pytest.raises(SwiftjaxError, match=r"mine\.py has changed since the feature 'vowels'"):
            check_code_is_unchanged(config, measures, "model")
        monkeypatch.setenv(ALLOW_EDITS, "1")
    check_code_is_unchanged(config, measures, "model")


def test_an_edit_is_refused_in_a_module_that_the_program_imports_itself(mine, tmp_path):
    mine("KEPT = 'a'", name="letters.py")
    import_files([mine("import letters", FEATURE)])
    measures = code_record(Config(features=("lower", "vowels")))
    mine("KEPT = 'b'", name="letters.py")
    script = f"""
import mine
from swiftjax.config import Config
from swiftjax.model.registry import check_code_is_unchanged
try:
    check_code_is_unchanged(Config(features=("lower", "vowels")), {measures}, "model")
except ValueError as error:
    print(error)
"""
    assert "mine.py has changed" in python(script, PYTHONPATH=f"{tmp_path}{os.pathsep}{ROOT}")


def test_weights_that_an_edit_has_renamed_get_one_line(mine, tmp_path):
    import_files([mine(ENCODER)])
    save_model(random_model("asw", architecture="mean"), tmp_path)
    edited = mine(ENCODER.replace("self.mix", "self.blend"))
    assert "no weights for encoder." in refusal(
        parse, "--model", tmp_path, "--code", edited, SAMPLE
    )


def test_a_name_goes_with_the_line_that_registered_it(mine):
    import_files([mine(FEATURE)])
    import_files([mine(FEATURE.replace('register("vowels"', 'register("other"'))])
    assert (FEATURES.find("vowels"), FEATURES.find("other")) == (None, "other")


def test_a_system_names_its_own_moves(mine, capsys):
    paths = mine(FEATURE, name="other.py"), mine(LEAP)
    trees = DATA / "penn-style.conllx"
    oracle.main([trees, "--system", "asd"])
    expected = capsys.readouterr().out.replace("RARC", "LEAP")
    oracle.main(["--system", "renamed", "--code", *paths, trees])
    assert capsys.readouterr().out == expected
    show.main([trees, "--derivation", "--system", "renamed", "--code", paths[1]])
    assert "LEAP(" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\nx.y", "mine.py:2: AttributeError: 'int' object has no attribute 'y'"),
        ("\n\ndef f(:", "mine.py:3: SyntaxError"),
        ("import lost", "mine.py:1: ModuleNotFoundError"),
        (
            LEAP.replace('"renamed"', '"Arc-Swift"'),
            "mine.py:14: there is already a system called 'asw'",
        ),
        (LEAP.replace("super().move", "super().moved"), "mine.py:11: AttributeError"),
        (LEAP.replace("index == 2", "index == 0"), "the system renamed is refused"),
        ("", "unknown system 'renamed'; choose from asw, .*--code FILE"),
    ],
    ids=range(7),
)
def test_a_fault_in_the_file_gets_one_line(mine, source, message):
    assert re.search(
        message, refusal(oracle, SAMPLE, "--system", "renamed", "--code", mine(source))
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("jnp.where(begins[..., None], 0,", "jnp.where(False, 0,", "lets a sentence see others"),
        (
            "self.mix = ",
            "self.drop = nnx.Dropout(0.1, rngs=rngs); self.mix = ",
            "use encoders.dropout",
        ),
        ("shape.outputs", "5", r"gave the shape \(12, 2, 5\)"),
    ],
)
def test_an_unsound_encoder_is_refused(mine, old, new, message):
    import_files([mine(ENCODER.replace(old, new))])
    with pytest.raises(SwiftjaxError, match=message):
        random_model("asw", architecture="mean")


def test_an_encoder_may_hold_constants(mine):
    scaled = ENCODER.replace(
        "self.mix = ", "self.scale = jnp.linspace(1, 2, shape.outputs); self.mix = "
    )
    import_files([mine(scaled.replace("dropout(y,", "dropout(y * self.scale,"))])
    (tree,) = swiftjax.Parser(random_model("asw", architecture="mean")).parse([["a", "b", "c"]])
    assert is_tree(tree.heads)


def test_no_file_takes_the_place_of_another_module(mine, tmp_path):
    import_files([mine("x = 1", name="colorsys.py")])
    assert hasattr(__import__("colorsys"), "rgb_to_hls")
    (tmp_path / "other").mkdir()
    paths = [mine("import helper", name=name) for name in ("a.py", "other/b.py")]
    for path in paths:
        path.with_name("helper.py").touch()
    with pytest.raises(SwiftjaxError, match=r"helper\.py would be one module"):
        import_files(paths)


def test_a_notebook_may_define_a_feature_again():
    for letters in ("aeiou", "aeiouy"):
        exec(FEATURE.replace("aeiou", letters), {"__name__": "__main__"})
    assert feature_values("vowels", ["Ferry"]) == ["ey"]


def test_a_feature_is_learnt_and_must_give_strings(mine):
    import_files([mine(FEATURE, "features.register('size', len)")])
    trees = list(read_trees(SAMPLE))
    values = new_model(Config(features=("lower", "vowels")), trees).vocabulary.features["vowels"]
    assert {"", "ea"} <= set(values)
    assert set("".join(values)) == set("aeiou")
    with pytest.raises(SwiftjaxError, match=r"size gave \d+, which is not a string"):
        new_model(Config(features=("lower", "size")), trees)


def test_a_package_offers_its_code_through_an_entry_point(mine, tmp_path):
    mine(LEAP, name="leaping.py")
    (info := tmp_path / "leaping-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: leaping\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[swiftjax]\na = lost_module\nb = leaping\n")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = run("oracle", DATA / "penn-style.conllx", "--system", "renamed", env=environment)
    assert b"LEAP(" in result.stdout
    assert b"lost_module failed" in result.stderr


def test_every_built_in_name_is_registered():
    assert "swiftjax.model.network" in sys.modules
    for registry in (ENCODERS, SCORERS):
        assert all(isinstance(registry[name], type) for name in registry.built_in)
