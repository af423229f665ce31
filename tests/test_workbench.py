"""Training, scoring and sweeping from Python."""

import csv
import json
from pathlib import Path

import conllu
import numpy as np
import pytest

from swiftjax import Parser, SwiftjaxError, load, parse
from swiftjax.storage.models import fingerprint
from swiftjax.sweep import sweep
from swiftjax.train import train
from tests.helpers import SAMPLE, documented

pytestmark = pytest.mark.usefixtures("quick_compiles")
TINY = {"hidden_size": 16, "embedding_size": 16, "dense_size": 16, "batch_size": 128, "epochs": 2}
TREES = conllu.parse(SAMPLE.read_text())


def written(path, trees):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(tree.serialize() for tree in trees))
    return path


def test_token_lists_train_the_model_that_their_files_do(tmp_path):
    settings = TINY | {"splitter": False, "seed": np.int64(3), "devices": 1}
    trained = train(train=iter(TREES[20:]), dev=TREES[:20], out=tmp_path / "a", **settings)
    files = written(tmp_path / "train", TREES[20:]), written(tmp_path / "dev", TREES[:20])
    from_files = train(train=files[0], dev=str(files[1]), out=tmp_path / "b", **settings)
    assert isinstance(trained, Parser)
    assert fingerprint(trained.model) == fingerprint(from_files.model)
    assert fingerprint(load(trained.folder).model) == fingerprint(trained.model)
    again = train(train=[TREES[20:]], dev=TREES[:20], out=trained.folder, resume=True, **settings)
    assert fingerprint(again.model) == fingerprint(trained.model)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"epoch": 3}, "'epoch' is not a setting; did you mean epochs?"),
        ({"epochs": "3"}, "epochs must be a whole number, not '3'"),
        ({"epochs": 0}, "--epochs must be at least 1"),
        ({"preset": "quick"}, "preset must be one of fast"),
        ({"devices": -1}, "devices: '-1' is not a whole number above 0"),
        ({"system": "arc-slow"}, "unknown system"),
        ({"train": "missing.conllu"}, "missing.conllu: No such file"),
        ({"train": []}, "train is empty"),
        ({"train": [["Gulls", "cry"]]}, r"train\[0\]\[0\] must be a conllu.TokenList, not str"),
        ({"train": SAMPLE, "dev": TREES[0]}, "dev must be a path or a list of TokenLists"),
        ({"dev": SAMPLE}, "--dev needs --train"),
        ({"out": 3}, "out must be a path"),
    ],
)
def test_a_bad_setting_raises_our_error(settings, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SwiftjaxError, match=cause):
        train(**settings)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"seeds": [1]}, "did you mean seed?"),
        ({"beam": []}, "beam has no values"),
        ({"beam": range(2)}, "the beam width must be"),
        ({"config": "missing.toml"}, "missing.toml: No such file"),
        ({"jobs": 0}, "jobs: '0' is not"),
    ],
)
def test_a_bad_sweep_raises_our_error(settings, cause, tmp_path):
    with pytest.raises(SwiftjaxError, match=cause):
        sweep(out=tmp_path, **settings)


def test_evaluate_gives_what_the_commands_give(parser, scores, tmp_path):
    parse.main([SAMPLE, "--enhanced", "-o", tmp_path / "parsed.conllu"])
    expected = scores(SAMPLE, tmp_path / "parsed.conllu", "--no-punct", "--by-relation", "--all")
    options = dict.fromkeys(("no_punct", "by_relation", "non_projective", "enhanced"), True)
    for gold in (SAMPLE, TREES):
        assert json.loads(json.dumps(parser.evaluate(gold, **options))) == expected
    assert 50 < expected["las"] < 100


def test_a_fault_in_a_token_list_is_named_by_its_index(parser):
    words = [{"form": "Gulls", "head": 2, "deprel": "nsubj"}, {"deprel": "root", "form": "cry"}]
    good, cyclic, tabbed = (
        conllu.TokenList([words[0], words[1] | change])
        for change in ({"head": 0}, {"head": 1}, {"form": "a\tb"})
    )
    assert parser.evaluate([good])["las"] == 100
    with pytest.raises(SwiftjaxError, match=r"^gold\[2\]: the heads form a cycle"):
        parser.evaluate([TREES[0], good, cyclic, good])
    with pytest.raises(SwiftjaxError, match=r"^gold\[0\]: word 2 holds a tab"):
        parser.evaluate([tabbed])


@pytest.mark.slow
def test_the_sweep_in_the_docs_covers_two_treebanks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, trees in (("Turkish-IMST", TREES[:50]), ("Vietnamese-VTB", TREES[50:100])):
        written(Path(f"UD_{name}/train.conllu"), trees[10:])
        written(Path(f"UD_{name}/dev.conllu"), trees[:10])
    script = documented(r"(?s)```py\n(import pandas as pd\n\nfrom swiftjax.sweep.*?)```")
    assert script.count("\n") <= 20
    names = {}
    exec(script, names)
    frame, report = names["frame"], Path("runs/beams/report")
    assert len(frame) == len(frame.groupby(["treebank", "system", "beam"])) == 8

    for row in frame.itertuples():
        group, _, seed = row.model.rpartition("-")
        model = load(f"runs/beams/work/{group}/{seed}", precision="float32")
        assert model.model.config.system == row.system
        assert model.evaluate(f"{row.treebank}/dev.conllu", row.beam)["las"] == pytest.approx(
            row.las
        )

    tables = {path.name: [*csv.reader(path.open())] for path in report.glob("*.csv")}
    assert tables["results.csv"][0] == list(frame.columns)
    assert [row[:2] for row in tables["dev-treebanks.csv"][1:]] == [
        [treebank, system] for treebank in frame.treebank.unique() for system in ("asw", "aeS")
    ]
    for header, *_ in tables.values():
        assert len(set(header)) == len(header)
    assert (report / "UD_Turkish_IMST-dev-learning.png").exists()
    assert "`agreement`" in (report / "README.md").read_text()
