"""What the releases saved still opens, with the same results."""

import json
import re
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import pytest

from swiftjax import sweep, train
from swiftjax.config import Config
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import NAMED, WEIGHTS, fingerprint, load_model, save_model, upgrade
from swiftjax.storage.runs import Data, Run
from swiftjax.storage.settings import BASELINE
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.training.data.splits import read_splits, seen_by_init
from swiftjax.training.runs.request import Request
from swiftjax.training.runs.starting_model import starting_model
from tests.helpers import DATA, ROOT, SAMPLE, refusal, words_of

pytestmark = pytest.mark.usefixtures("quick_compiles")
SWEEP = "--train trees.conllu --hidden-size 4 --embedding-size 4 --dense-size 8 --batch-size 128"
SWEEP += " --learning-rate 0.03 --parser-layers 1 --features lower,suffix2 --epochs 2 --out sweep"


EXACT = ["--precision", "float32"]
OLDER, NEWER, NEWEST = "5d3d84f", "b79d93e", "1f4819a"
of_each = pytest.mark.parametrize("released", [OLDER, NEWER, NEWEST], indirect=True)
of_the_newer = pytest.mark.parametrize("released", [NEWER], indirect=True)


@pytest.fixture(autouse=True)
def released(request, tmp_path, monkeypatch):
    release = getattr(request, "param", OLDER)
    with tarfile.open(DATA / f"release-{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return release


def apart(text):
    """Return a parse without its confidence, which may round otherwise, and the confidence."""
    pattern = r"Confidence=([\d.]+)"
    return re.sub(pattern, "", text), [*map(float, re.findall(pattern, text))]


@pytest.mark.parametrize("name", ["feats", "easy-first", "paper", "encoded"])
def test_a_model_gives_the_same_parses(parsed, name):
    output = parsed("input.conllu", "--model", f"models/{name}", "--tags", "all", *EXACT)[0]
    assert output == Path(f"models/{name}/greedy.conllu").read_text()


@pytest.mark.parametrize(
    "name",
    [
        "feats",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("easy-first", "paper", "encoded")),
    ],
)
def test_a_model_gives_the_same_beam_parses_and_confidence(parsed, name):
    output = parsed(
        "input.conllu", "--model", f"models/{name}", "--beam", 4, "--confidence", *EXACT
    )[0]
    (trees, confidence), expected = apart(output), Path(f"models/{name}/beam.conllu").read_text()
    assert (trees, confidence) == (apart(expected)[0], pytest.approx(apart(expected)[1], abs=2e-3))


@pytest.mark.parametrize("released", [NEWER, NEWEST], indirect=True)
def test_a_model_with_a_splitter_and_lemmas_gives_the_same_analysis(parsed):
    flags = ["--model", "models/full", "--tags", "all", *EXACT]
    assert parsed("input.conllu", *flags)[0] == Path("models/full/greedy.conllu").read_text()
    expected = Path("models/full/text.conllu").read_text()
    assert words_of(parsed("input.txt", *flags)[0]) == words_of(expected)


def test_a_model_of_format_1_gives_the_same_parses(parsed):
    folder = DATA / "format-1"
    output = parsed(ROOT / "docs/example.conllu", "--model", folder, *EXACT)[0]
    assert output == (folder / "example.conllu").read_text()


@pytest.mark.parametrize(
    ("released", "name", "number"),
    [
        (OLDER, "paper", 2420009539),
        (OLDER, "easy-first", 3974817417),
        (OLDER, "encoded", 274226332),
        (NEWER, "full", 2774290032),
        (NEWEST, "full", 2861336991),
    ],
    indirect=["released"],
)
def test_a_model_keeps_its_fingerprint_and_is_saved_whole(name, number, tmp_path):
    model = load_model(Path("models", name))
    assert fingerprint(model) == number
    save_model(model, tmp_path)
    again = load_model(tmp_path)
    assert (again.description, again.written) == (model.description, None)


@of_the_newer
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_model_looks_words_up_in_the_form_that_it_learnt(form):
    model = load_model(Path("models/full"))
    words = [normalize(form, word) for word in ("tiếng", "việt")] + ["a\u0301", "é", "x"]
    vocabulary = model.written[0]["vocabulary"] | {"features": {"lower": words}}
    assert (
        upgrade(
            replace(model, vocabulary=Vocabulary(**vocabulary)), model.written[0]
        ).vocabulary.normal_form
        == form
    )


@of_each
@pytest.mark.slow
def test_a_killed_run_ends_as_the_unbroken_one_did(capsys):
    def losses(path):
        return [json.loads(line)["loss"] for line in Path(path).read_text().splitlines()]

    train.main(["--out", "run", "--resume"])
    assert "after epoch 2" in capsys.readouterr().err
    assert losses("run/metrics.jsonl") == pytest.approx(losses("unbroken-metrics.jsonl"), rel=1e-4)


@of_each
def test_the_command_that_began_a_run_still_finds_it():
    shutil.copytree("run", "runs/asw-1")
    old = Run.open(Path("run")).config
    names = (
        "features",
        "embedding_size",
        "hidden_size",
        "parser_layers",
        "dense_size",
        "pair_size",
    )
    settings = {
        name: getattr(old, name) for name in (*names, "epochs", "batch_size", "learning_rate")
    }
    settings["splitter"] = False
    with Run.open(Path("runs/asw-1")).claimed(1):  # This writes its record in today's format.
        pass
    for preset in (None, "fast"):
        request = Request(Data([Path("trees.conllu")]), settings, preset)
        assert request.find_run(None, resume=True).config == old
        assert request.find_run(None, resume=False).config.scorer == "factored"


@pytest.mark.parametrize("released", [NEWEST], indirect=True)
def test_a_run_that_stops_early_by_default_is_found_by_its_command_and_still_does():
    record = json.loads(Path("run/run.json").read_bytes())
    record["config"] = vars(Config(patience=6))
    Path("runs/asw-1").mkdir(parents=True)
    Path("runs/asw-1/run.json").write_text(json.dumps(record))
    for preset in (None, "fast"):
        request = Request(Data([Path("trees.conllu")]), {}, preset)
        run = request.find_run(None, resume=True)
        assert (run.is_resumed, run.config.patience) == (True, 6)
        assert request.find_run(None, resume=False).config.patience == 0


def test_only_a_run_from_before_lifting_is_taken_for_a_fast_one_without_it():
    path = Path("run/run.json")
    record = json.loads(path.read_bytes())
    del record["config"]["pseudo_projective"]
    request = Request(Data([]), record["config"], "fast")
    path.write_text(json.dumps(record | {"format_version": 1}))
    assert request.find_run(path.parent, resume=True).is_resumed
    path.write_text(json.dumps(record))
    assert "has --pseudo-projective False" in refusal(
        train, "--out", "run", "--resume", "--preset", "fast"
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["en-fast", "en-balanced", "en-accurate", "de"])
def test_a_run_from_a_bundled_model_outlives_an_upgrade_of_it(name, capsys):
    record = json.loads(Path("run/run.json").read_bytes())
    gone = Path("old-python", *NAMED[name].parts[-3:], WEIGHTS)
    record["files"]["init"], record["sha256"]["init"] = [str(gone)], ["0" * 64]
    Path("runs").mkdir()
    (Path("run").rename("runs/asw-1") / "run.json").write_text(json.dumps(record))
    train.main(["--train", "trees.conllu", "--init", name, "--resume"])
    assert "epoch   4  loss  5.862" in capsys.readouterr().err


@of_each
def test_a_run_goes_on_with_the_vocabulary_that_its_checkpoint_fits():
    run, trees = Run.open(Path("run")), list(read_trees(Path("trees.conllu")))
    assert starting_model(run, trees[:3], None).vocabulary == load_model(run.folder).vocabulary


@of_each
def test_a_run_from_an_old_model_holds_out_nothing_that_it_learnt_from():
    """Such a model has no record of its trees, but its run names their files."""
    known = {tuple(tree.forms) for tree in read_splits([Path("trees.conllu")], None)[0]()}
    data = Data([SAMPLE, Path("trees.conllu").rename("moved.conllu")], init=Path("run"))
    _, held_out = read_splits(data.train, None, seen_by_init(data))
    assert len(held_out) > 10
    assert known.isdisjoint(tuple(tree.forms) for tree in held_out)
    assert seen_by_init(replace(data, train=[SAMPLE])) is None


@pytest.mark.parametrize("released", [NEWEST], indirect=True)
def test_every_setting_has_a_value_for_the_files_that_lack_it():
    assert [*BASELINE] == [*vars(Config())]
    assert json.loads(Path("run/run.json").read_bytes())["config"].keys() <= BASELINE.keys()


@of_each
def test_a_sweep_keeps_its_results_and_its_tables(capsys):
    tables = {path: path.read_text() for path in Path("sweep/report").glob("*.csv")}
    for path in tables:
        path.unlink()
    sweep.main([*SWEEP.split(), "--beam", "1", "2"])
    assert "1, of which 1 are done" in capsys.readouterr().err
    del tables[Path("sweep/report/dev-against-first.csv")]  # Another NumPy may draw other samples.
    for path, earlier in tables.items():
        # A column may have a clearer name now, and there may be more settings.
        rows, now = (text.splitlines()[1:] for text in (earlier, path.read_text()))
        is_new = [row not in rows and "settings" in path.name for row in now]
        assert [row for row, new in zip(now, is_new, strict=True) if not new] == rows


@of_each
@pytest.mark.slow
def test_a_sweep_decodes_its_model_in_a_new_way():
    (result,) = Path("sweep/results").iterdir()
    before = json.loads(result.read_bytes())
    sweep.main([*SWEEP.split(), "--beam", "3"])
    after = json.loads(result.read_bytes())
    assert after["model"] == before["model"]
    assert len(after["decodings"].keys() - before["decodings"].keys()) == 1
