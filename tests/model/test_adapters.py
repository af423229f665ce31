"""Adapters over a pinned encoder: training them, merging them, and finding their base."""

import re
import shutil
import sys
from dataclasses import replace
from itertools import islice

import jax
import numpy as np
import pytest

import swiftjax
from swiftjax import SwiftjaxError, parse, train
from swiftjax.config import PRESETS, Config
from swiftjax.features.vocabulary import featurizer
from swiftjax.formats.treebank import read_trees
from swiftjax.metrics.attachment import score
from swiftjax.model.adapters import merged, with_base, without_base
from swiftjax.storage.models import (
    NAMED,
    as_saved,
    checksum,
    fingerprint,
    load_model,
    save_model,
    upgrade,
)
from swiftjax.support.spans import Spans
from swiftjax.training.initial_model import new_model
from tests.helpers import SAMPLE, batches_of, has_repeats, is_tree, network_of, refusal
from tests.tiny_encoder import save_encoder

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The folders of a model with random adapters, and of its encoder."""
    folder = tmp_path_factory.mktemp("adapters")
    base = save_encoder(folder / "base")
    sizes = {"encoder": str(base), "adapter_rank": 2, "hidden_size": 8, "dense_size": 8}
    model = new_model(Config(**PRESETS["adapters"] | sizes), list(islice(read_trees(SAMPLE), 5)))
    for name, array in model.weights.items():
        if name.endswith(".up"):
            array[:] = np.random.default_rng(0).normal(0, 0.3, array.shape)
    save_model(as_saved(without_base(model)), folder)
    return folder, base


def test_merged_weights_give_the_states_that_the_adapters_give(saved):
    model = load_model(saved[0])
    assert not any("kernel" in name for name in model.weights if name.startswith("embedding"))
    apart = with_base(model)
    slots = featurizer(apart.vocabulary).slots(Spans.of(["I", "ate", "fish"]), np.array([3]))
    states = jax.jit(lambda encoder: encoder.states(slots.features[:, None]))
    zeros = {name: 0 * array for name, array in apart.weights.items() if name.endswith(".up")}
    found, expected, without = (
        states(network_of(variant).embedding)
        for variant in (merged(model), apart, replace(apart, weights=apart.weights | zeros))
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert np.abs(found - without).max() > 0.1


def test_a_transformer_spends_no_full_batch_on_a_few_rows(saved):
    engine = swiftjax.load(saved[0]).engine
    words = [["a"] * 6] * 16 * 20  # With its two markers, 16 fill a row.
    batches = batches_of(words, engine.model, engine.tuning)
    assert [placed.batch.shape for placed in batches] == [(16, 128), (4, 128)]


def test_a_base_that_has_moved_is_named_and_a_changed_one_is_refused(saved, tmp_path, monkeypatch):
    folder, base = saved
    copy = shutil.copytree(base, tmp_path / "copy")
    expected = swiftjax.load(folder).model.weights
    base.rename(tmp_path / "away")
    try:
        assert "name their folder with --encoder" in refusal(parse, "--model", folder, SAMPLE)
        found = swiftjax.load(folder, encoder=copy).model.weights
        monkeypatch.setenv("SWIFTJAX_ENCODER", str(copy))
        np.testing.assert_equal([found, swiftjax.load(folder).model.weights], [expected] * 2)
    finally:
        (tmp_path / "away").rename(base)
    with (copy / "model.safetensors").open("ab") as file:
        file.write(b" ")
    assert "not the file that the model was trained over" in refusal(
        parse, "--model", folder, "--encoder", copy, SAMPLE
    )


def test_a_missing_extra_and_a_needless_encoder_take_one_line(saved, monkeypatch):
    with pytest.raises(SwiftjaxError, match="it has no adapters"):
        swiftjax.load(encoder=saved[1])
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "[encoder]" in refusal(parse, "--model", saved[0], SAMPLE)


@pytest.mark.parametrize(("scorer", "version"), [("factored", 4), ("additive", 3)])
def test_merging_gives_a_format_4_model_the_fingerprint_of_its_release(saved, scorer, version):
    model, config = load_model(saved[0]), {"encoder": "name", "scorer": scorer}
    vocabulary = {"encoder": model.vocabulary.encoder}
    written = {
        "config": config | {"adapter_rank": 2, "float16_weights": True},
        "vocabulary": vocabulary,
    }
    whole = merged(upgrade(model, {"format_version": 4} | written))
    expected = {"config": config, "vocabulary": {"encoder": whole.vocabulary.encoder}}
    assert fingerprint(whole) == checksum({"format_version": version} | expected, whole.arrays)


@pytest.mark.slow
def test_training_changes_and_saves_only_the_adapters_and_the_heads(saved, tmp_path):
    flags = ["--train", SAMPLE, "--encoder", saved[1], "--adapter-rank", 2, "--epochs", 2]
    flags += ["--hidden-size", 8, "--dense-size", 8, "--no-splitter", "--devices", 1]
    train.main([*map(str, [*flags, "--out", tmp_path])])
    model = load_model(tmp_path)
    of_encoder = {
        name: array for name, array in model.weights.items() if name.startswith("embedding")
    }
    assert {name.rpartition(".")[2] for name in of_encoder} == {"down", "up"}
    assert all(array.any() for array in of_encoder.values())
    assert "tokenizer" not in model.vocabulary.encoder
    (tree,) = swiftjax.load(tmp_path).parse([["I", "ate", "fish"]], tags="all", confidence=True)
    assert is_tree(tree.heads)


@pytest.mark.slow
def test_en_accurate_scores_what_its_card_says(accurate, ewt):
    gold = list(read_trees(ewt("dev")))
    trees = accurate.parse(tree.forms for tree in gold)
    card = (NAMED["en-accurate"] / "README.md").read_text()
    stated = float(re.search(r"\| dev, .*?\| [\d.]+ \| ([\d.]+)", card)[1])
    assert score(zip(gold, trees, strict=True)).las == pytest.approx(stated, abs=0.06)
    assert stated >= 92.5
    assert not any(has_repeats(tree) for tree in trees)


@pytest.mark.slow
def test_en_accurate_gives_all_that_the_bundled_model_does(accurate):
    (tree,) = accurate.parse_text("When did you two arrive?", 2, tags="all", confidence=True)
    assert (tree.lemmas[1], tree.xpos[1], tree.heads[2]) == ("do", "VBD", 5)
    assert "Tense=Past" in tree.feats[1]
    assert tree.confidence[3] < 0.9 < tree.confidence[1]  # "two" has rival readings.
    (rivals,) = accurate.k_best([tree.words], 8)
    assert len(rivals) == 8
    assert not any(map(has_repeats, [tree, *rivals]))
