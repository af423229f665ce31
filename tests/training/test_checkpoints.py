"""Resuming inside an epoch, and from a run folder that has come to harm."""

import json
import shutil
import tarfile
import threading
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from swiftjax import SwiftjaxError, train
from swiftjax.formats.treebank import as_conllu, read_trees
from swiftjax.metrics.attachment import score
from swiftjax.storage import checkpoints
from swiftjax.storage.checkpoints import Position
from swiftjax.storage.models import NAMED, fingerprint, load_model, save_model
from swiftjax.storage.runs import Run
from swiftjax.training import trainer
from swiftjax.training.learner import Learner, Progress
from swiftjax.training.runs import starting_model
from swiftjax.training.runs.save_timer import SaveTimer
from tests.helpers import DATA, SAMPLE, refusal
from tests.tiny_encoder import save_encoder

FLAGS = "--hidden-size 4 --dense-size 4 --architecture cnn --parser-layers 1"
FLAGS += " --batch-size 64 --epochs 3 --average-decay 0.9 --devices 1"
EMBEDDINGS = ["--embedding-size", 4, "--features", "lower"]
TREES = [tree for tree in read_trees(SAMPLE) if len("".join(tree.forms)) < 30][:24]
WEIGHTS = "weights.safetensors"


class KilledError(Exception):
    pass


@pytest.fixture(scope="module", autouse=True)
def few_compiles(quick_compiles):
    """Leave out parsing. A stand-in dev score makes epoch 2 the best of three."""
    perfect = score(zip(TREES, TREES, strict=True))
    learners = {}

    def learner(model, batches, devices):
        if model.config not in learners:
            new = Learner(model, batches, devices)
            learners[model.config] = new, new.snapshot()
        known, start = learners[model.config]
        known.restore(start)
        dev_scores.learner = known
        return known

    def dev_scores(*_):
        epoch = np.searchsorted(
            np.cumsum(dev_scores.learner._batches.steps), dev_scores.learner.snapshot().step
        )
        return replace(perfect, las=[10.0, 30.0, 20.0][epoch])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "Learner", learner)
        patch.setattr(trainer, "dev_scores", dev_scores)
        patch.setattr(starting_model, "new_model", once_each(starting_model.new_model))
        patch.setattr(trainer, "usable_trees", once_each(trainer.usable_trees))
        patch.setattr(trainer, "calibration", lambda *_: None)
        patch.setattr(trainer, "column_accuracies", lambda *_: {})
        yield learners


def once_each(function):
    """Remember a result for each config, since the trees are always the same."""
    results = {}
    return lambda config, *more: (
        results.get(config) or results.setdefault(config, function(config, *more))
    )


def start(folder, *flags, killed_after=None):
    """Train with a checkpoint after every batch, but write only those that the test needs."""
    trees, save = folder.with_suffix(".conllu"), checkpoints.save
    trees.write_bytes(as_conllu(TREES, TREES))

    def save_and_die(path, progress, position):
        if (len(position.history), position.batches) in (killed_after, (3, 0)):
            save(path, progress, position)
            if killed_after:
                raise KilledError

    arguments = ["--train", trees, "--dev", trees, "--out", folder, *FLAGS.split(), *flags]
    if "--encoder" not in flags:
        arguments += EMBEDDINGS
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints, "save", save_and_die)
        try:
            train.main([*map(str, arguments), "--checkpoint-seconds", "0"])
        except KilledError:
            return folder
    assert killed_after is None
    return folder


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return cache(lambda place: start(tmp_path_factory.mktemp("runs") / "run", killed_after=place))


@pytest.fixture
def killed(original, tmp_path):
    """Give a run that was killed after so many epochs and batches."""
    return lambda *place: shutil.copytree(original(place), tmp_path / "run")


def resume(folder):
    train.main(["--out", str(folder), "--resume"])


def outcome(folder):
    epochs = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [epoch["loss"] for epoch in epochs], fingerprint(load_model(folder))


def flip_last_byte(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.slow
@pytest.mark.parametrize("place", [(1, 2), pytest.param((0, 1), marks=pytest.mark.slow)])
def test_a_run_resumes_inside_an_epoch_bit_for_bit(place, killed, original, capsys):
    resume(folder := killed(*place))
    assert f"after batch {place[1]} of epoch {place[0] + 1}" in capsys.readouterr().err
    assert outcome(folder) == outcome(original(None))
    assert [path.name for path in (folder / "checkpoints").iterdir()] == ["epoch-3"]


@pytest.mark.slow
def test_an_encoders_run_needs_neither_the_encoder_nor_a_model(tmp_path, few_compiles):
    flags = ["--encoder", encoder := save_encoder(tmp_path / "encoder"), "--batch-size", 256]
    unbroken = start(tmp_path / "unbroken", *flags)
    early = start(tmp_path / "early", *flags, killed_after=(0, 1))
    damaged = start(tmp_path / "damaged", *flags, killed_after=(2, 0))
    flip_last_byte(damaged / WEIGHTS)
    shutil.rmtree(encoder)
    few_compiles.clear()
    for folder in (early, damaged):
        resume(folder)
        assert outcome(folder) == outcome(unbroken)

    shutil.rmtree(early / "checkpoints/frozen-encoder")
    assert starting_model.starting_model(Run.open(early), TREES, None).measures["epoch"] == 2
    flip_last_byte(early / WEIGHTS)
    assert "no other whole copy of its encoder" in refusal(train, "--out", early, "--resume")


@pytest.mark.slow
def test_a_run_outlives_its_bundled_model_even_in_its_first_epoch(original, tmp_path, monkeypatch):
    monkeypatch.setitem(
        NAMED, "en-fast", bundled := shutil.copytree(original(None), tmp_path / "en")
    )
    unbroken = start(tmp_path / "unbroken", "--init", "en-fast")
    early = start(tmp_path / "early", "--init", "en-fast", killed_after=(0, 1))
    shutil.copytree(DATA / "format-1", bundled, dirs_exist_ok=True)
    resume(early)
    assert outcome(early) == outcome(unbroken)


def test_a_failed_save_leaves_an_old_model_whole(tmp_path, monkeypatch):
    def full_disk(path, data):
        raise KilledError

    model = load_model(folder := shutil.copytree(DATA / "format-1", tmp_path / "model"))
    monkeypatch.setattr("swiftjax.storage.models.write_bytes", full_disk)
    with pytest.raises(KilledError):
        save_model(model, folder)
    assert fingerprint(load_model(folder)) == fingerprint(model)


def test_a_checkpoint_is_due_by_the_time_since_the_last(monkeypatch):
    now = 0
    monkeypatch.setattr("time.monotonic", lambda: now)
    timer, now = SaveTimer(300), 299
    assert not timer.is_due(1, None)
    now = 300
    assert timer.is_due(2, None)
    timer.restart()
    assert not timer.is_due(3, None)


def test_the_latest_checkpoint_is_found_by_number(tmp_path):
    for name in ("epoch-9-plus-70", "epoch-10", "epoch-10-plus-9", "epoch-10-plus-10"):
        (tmp_path / name).mkdir()
        (tmp_path / "epoch-11.copy").mkdir(exist_ok=True)
        assert checkpoints.latest(tmp_path).name == name


@pytest.mark.parametrize(
    ("name", "place"), [(WEIGHTS, (2, 0)), ("model.json", (3, 0))], ids=["weights", "description"]
)
def test_a_damaged_model_is_mended_where_it_can_be(name, place, killed, original, capsys):
    folder = killed(*place)
    (folder / name).write_bytes((folder / name).read_bytes()[:-2])
    assert not trainer.is_finished(folder)
    resume(folder)
    assert f"{name} was missing or damaged" in capsys.readouterr().err
    assert outcome(folder) == outcome(original(None))


@pytest.mark.parametrize("place", [(2, 1), pytest.param((3, 0), marks=pytest.mark.slow)])
def test_weights_that_the_checkpoint_lacks_are_refused_at_the_start(place, killed, capsys):
    flip_last_byte(path := (folder := killed(*place)) / WEIGHTS)
    before = path.read_bytes(), checkpoints.latest(folder / "checkpoints")
    assert "move it away and --resume" in refusal(train, "--out", folder, "--resume")
    assert (path.read_bytes(), checkpoints.latest(folder / "checkpoints")) == before
    path.unlink()
    resume(folder)
    assert "is gone, and epoch 2 with it" in capsys.readouterr().err
    assert load_model(folder).measures["epoch"] == 3


def test_resume_without_the_checkpoint_spares_the_model(killed):
    shutil.rmtree((folder := killed(2, 0)) / "checkpoints")
    assert "checkpoint is gone" in refusal(train, "--out", folder, "--resume")
    flip_last_byte(folder / WEIGHTS)
    assert "and it has no checkpoint" in refusal(train, "--out", folder, "--resume")


def test_a_damaged_checkpoint_gets_one_line_and_spares_the_model(killed):
    folder = killed(2, 0)
    before, state = outcome(folder), folder / "checkpoints/epoch-2/state"
    # Each chunk is sound in itself, so only a checksum of the whole can tell.
    shutil.copy(state / "average-scorer-bias-value/c/0", state / "weights-scorer-bias-value/c/0")
    line = refusal(train, "--out", folder, "--resume")
    assert "epoch-2: it is damaged (the checksum does not match)" in line
    assert f"--init {folder}" in line
    assert outcome(folder) == before


@pytest.mark.parametrize("name", ["c/0", "zarr.json"])
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_truncated_array_gets_one_line(name, killed):
    path = (folder := killed(2, 0)) / "checkpoints/epoch-2/state/weights-scorer-bias-value" / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "epoch-2: it is damaged" in refusal(train, "--out", folder, "--resume")


def test_the_checksum_covers_the_position(tmp_path):
    progress = Progress(np.array(3), {"w": np.ones(2, "f")}, None, ())
    checkpoints.save(tmp_path, progress, position := Position([{"las": 1.5}], 7, 0.1 + 0.2, 2.0))
    path = checkpoints.latest(tmp_path)
    assert checkpoints.load(path, progress)[1] == position
    notes = path / "_CHECKPOINT_METADATA"
    notes.write_text(notes.read_text().replace('"batches": 7', '"batches": 6'))
    with pytest.raises(SwiftjaxError, match="the checksum does not match"):
        checkpoints.load(path, progress)


def test_a_checkpoint_of_format_1_must_be_finite(tmp_path):
    arrays = {"step": np.array(3), "weights-w": np.array([1, np.nan], "f")}
    like = Progress(arrays["step"], {"w": arrays["weights-w"]}, None, ())
    checkpoints.save(tmp_path, like, Position([{}]))
    notes = tmp_path / "epoch-1/_CHECKPOINT_METADATA"
    notes.write_text(notes.read_text().replace('"format_version": 3', '"format_version": 1'))
    with pytest.raises(SwiftjaxError, match="not finite"):
        checkpoints.load(tmp_path / "epoch-1", like)


@pytest.mark.slow
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), flip_last_byte])
def test_a_released_checkpoint_needs_all_its_chunks(damage, tmp_path, monkeypatch):
    with tarfile.open(DATA / "release-5d3d84f.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    damage(tmp_path / "run/checkpoints/epoch-2/state/weights-scorer-bias-value/c/0")
    assert "epoch-2: it is damaged" in refusal(train, "--out", "run", "--resume")


def test_a_diverged_run_writes_no_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(Learner, "learn", lambda *_: np.nan)
    with pytest.raises(SystemExit, match="diverged in epoch 1"):
        start(tmp_path / "run", killed_after=(0, 1))


def test_old_checkpoints_go_in_the_background_but_never_pile_up(tmp_path, monkeypatch):
    may_remove, remove = threading.Event(), shutil.rmtree

    def slow_remove(path, **options):
        if Path(path).name.startswith("epoch-"):
            assert may_remove.wait(10)
        remove(path, **options)

    def names():
        return sorted(path.name for path in tmp_path.iterdir())

    monkeypatch.setattr(shutil, "rmtree", slow_remove)
    with checkpoints.saving(tmp_path) as save:
        for batches in (1, 2):
            save({"weights": np.ones(3)}, Position(batches=batches))
        assert names() == ["epoch-0-plus-1", "epoch-0-plus-2"]
        may_remove.set()
        save({"weights": np.ones(3)}, Position(batches=3))
        assert "epoch-0-plus-1" not in names()
    assert names() == ["epoch-0-plus-3"]
