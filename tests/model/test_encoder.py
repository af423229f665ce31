"""Pretrained encoders: subwords and windows, hidden states, and fine-tuning."""

import shutil
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import swiftjax
from swiftjax import SwiftjaxError, train
from swiftjax.features.subwords import MAX_SUBWORDS, Subwords
from swiftjax.formats.treebank import read_trees
from swiftjax.model.matmul import large_matmul
from swiftjax.model.network import fill
from swiftjax.model.pretrained import read_pretrained
from swiftjax.model.transformer import Transformer
from swiftjax.storage.hub import ModelFiles
from swiftjax.storage.models import load_model
from swiftjax.support.spans import Spans
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.initial_model import new_model
from swiftjax.training.losses.lanes import Lanes
from swiftjax.training.numbers import Numbers
from swiftjax.training.optimizer import make_optimizer
from tests.helpers import SAMPLE, as_conllu, is_tree, network_of, plain_config, refusal
from tests.tiny_encoder import SUBWORDS, WINDOW, plain_states, save_encoder

pytestmark = pytest.mark.usefixtures("quick_compiles")
FIRST, LAST, UNKNOWN = 0, 2, 3


def slots_of(pretrained, *sentences):
    words = Spans.of([word for sentence in sentences for word in sentence])
    slots = Subwords(pretrained.description).slots(words, np.array([*map(len, sentences)]))
    return slots.features[slots.places], slots.widths


def transformer_of(pretrained):
    transformer = nnx.eval_shape(
        lambda: Transformer(plain_config(), pretrained.description, nnx.Rngs(0))
    )
    fill(transformer, pretrained.weights)
    return transformer


def spelt(word):
    return [SUBWORDS.index("##" * (place > 0) + letter) for place, letter in enumerate(word)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoders") / "tiny")


@pytest.fixture(scope="module")
def tiny(folder):
    return read_pretrained(str(folder))


def check_states(folder, *sentences):
    pretrained = read_pretrained(str(folder))
    features, widths = slots_of(pretrained, *sentences)
    found = jax.jit(Transformer.states)(transformer_of(pretrained), features[:, None])[:, 0]
    alone = np.split(features[:, 0], np.cumsum(widths)[:-1])
    expected = np.vstack([plain_states(folder, subwords) for subwords in alone])
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_packed_sentences_have_the_states_that_they_have_alone(family, tmp_path):
    check_states(save_encoder(tmp_path / "it", family), ["I", "ate", "fish"], ["Gulls", "cry"])


@pytest.mark.slow
def test_a_real_encoder_has_the_states_of_a_plain_one():
    files = ModelFiles("sentence-transformers/all-MiniLM-L6-v2", "")
    try:
        for name in ("config.json", "tokenizer.json", "model.safetensors"):
            folder = files.find(name).parent
    except SwiftjaxError:
        pytest.skip("needs the Hugging Face Hub")
    check_states(folder, ["I", "ate", "kedgeree"], ["Gulls", "\u200b", "cry"])


def test_every_subword_counts_once_and_has_context_on_both_sides(tiny):
    random = np.random.default_rng(0)
    sentences = [
        ["".join(random.choice([*"abc"], size)) for size in random.choice([1, 1, 2, 3, 40], count)]
        for count in random.integers(1, 12, 300)
    ]
    features, widths = slots_of(tiny, *sentences)
    for words, slots in zip(sentences, np.split(features, np.cumsum(widths)[:-1]), strict=True):
        whole = [subword for word in words for subword in spelt(word)]
        assert len(slots) == len(whole) + 2 <= WINDOW or len(slots) % WINDOW == 0
        found = [[] for _ in words]
        for slot, (subword, position, back) in enumerate(slots):
            assert position == slot % WINDOW
            if back:
                done = sum(map(len, found))
                window = slots[slot - position :][:WINDOW, 0].tolist()
                assert window == [FIRST, *whole[done - position + 1 :][: WINDOW - 2], LAST]
                assert position > min(done, 2)
                assert len(window) - position - 2 >= min(len(whole) - done - 1, 2)
                found[slot - back].append(subword)
        assert found == [*map(spelt, words)]


def test_words_in_a_long_row_get_the_mean_of_their_subwords(tiny, folder):
    sentences = [["ab", "c" * 50, "d"] * 7, ["xyz", "w"] * 100]
    features, widths = slots_of(tiny, *sentences)
    assert min(widths) > 512
    found = jax.jit(Transformer.__call__)(transformer_of(tiny), features[:, None], None)[:, 0]
    states = np.vstack([plain_states(folder, ids) for ids in features[:, 0].reshape(-1, WINDOW)])
    sizes = [len(word) for words in sentences for word in words]
    means = [own.mean(0) for own in np.split(states[features[:, 2] > 0], np.cumsum(sizes)[:-1])]
    np.testing.assert_allclose(np.r_[found[:21], found[widths[0] :][:200]], means, atol=1e-4)


def test_odd_words_get_subwords_and_are_never_markers(tiny):
    features, _ = slots_of(tiny, [" ", "\ud800", "[SEP]", "é"])
    expected = [FIRST, UNKNOWN, *spelt("?"), *spelt("["), *spelt("SEP"), *spelt("]"), UNKNOWN, LAST]
    assert features[:, 0].tolist() == expected


def test_words_are_shortened_only_past_the_limit_and_with_a_warning(tiny, monkeypatch):
    warnings = []
    monkeypatch.setattr("swiftjax.features.subwords.log.warning", warnings.append)

    def counts(words):
        back = slots_of(tiny, words)[0][:, 2]
        return np.bincount((np.arange(len(back)) - back)[back > 0]).tolist()

    assert counts(["a"] * 1000 + ["b" * 500] * 10) == [1] * 1000 + [500] * 10
    assert not warnings
    assert counts(["a"] * 1000 + ["b" * 501] * 10) == [1] * 1000 + [500] * 10
    (warning,) = warnings
    assert f"the limit is {MAX_SUBWORDS:,}. The encoder reads only the first 500" in warning


def test_the_large_product_has_a_products_gradient():
    x, weights = (np.random.default_rng(0).normal(size=shape) for shape in [(3, 4), (4, 5)])
    found = jax.jit(jax.grad(lambda *both: (large_matmul(*both) ** 2).sum(), (0, 1)))(x, weights)
    np.testing.assert_allclose(found[0], 2 * x @ weights @ weights.T, rtol=1e-4)
    np.testing.assert_allclose(found[1], 2 * x.T @ x @ weights, rtol=1e-4)


def test_the_encoder_has_its_own_rate_and_warm_up():
    rates = {"learning_rate": 0.1, "encoder_learning_rate": 0.01, "encoder_warm_up": 0.5}
    optimizer = make_optimizer(
        Numbers.of(plain_config(encoder="any", weight_decay=0, **rates), [10])
    )
    ones = {"embedding": jnp.ones(()), "scorer": jnp.ones(())}
    updates, _ = jax.jit(lambda: optimizer.update(ones, optimizer.init(ones), ones))()
    assert [*map(float, updates.values())] == pytest.approx([-0.01 / 5, -0.1], rel=1e-3)


@pytest.mark.slow
def test_search_in_training_visits_every_sentence_of_a_row(folder):
    trees, config = (
        list(read_trees(SAMPLE))[:40],
        plain_config(encoder=str(folder), architecture="dense"),
    )
    trees = [tree for tree in trees if len("".join(tree.forms)) < 30]
    model = new_model(config, trees)
    batches = Batches(make_examples(trees, None, model.vocabulary), config, shards=1)
    (layout,) = batches.plan(0)
    assert layout.column.any()
    lanes = Lanes(network_of(model).system, None, jax.device_put(batches.shard(layout, 0)), None)
    *_, seen = lanes.run(lambda lengths: lengths, lambda lengths, *_: (lengths, True, lengths))
    assert sorted(seen[seen > 0].tolist()) == sorted(map(len, trees))


@pytest.mark.slow
def test_a_fine_tuned_model_stands_alone_and_parses_anything(tmp_path):
    encoder, run = save_encoder(tmp_path / "encoder"), tmp_path / "run"
    trees = [
        [("Gulls", "NOUN", 2, "nsubj"), ("cry", "VERB", 0, "root")],
        [("Eat", "VERB", 0, "root"), ("wet", "ADJ", 3, "amod"), ("kedgeree", "NOUN", 1, "obj")],
    ]
    (tmp_path / "trees").write_text(as_conllu(*trees * 60))
    flags = "--hidden-size 8 --dense-size 16 --batch-size 64 --epochs 2 --learning-rate 0.02"
    paths = ["--train", tmp_path / "trees", "--encoder", encoder, "--out", run, "--devices", 1]
    train.main([*map(str, paths), *flags.split()])
    before = read_pretrained(str(encoder)).weights
    shutil.rmtree(encoder)
    train.main(["--out", str(run), "--resume"])

    after = load_model(run).weights
    assert 0 < abs(after["embedding.positions"] - before["positions"]).max() < 0.01
    parser, words = swiftjax.load(run), [[row[0] for row in tree] for tree in trees]
    odd = ["Gulls", " ", "x" * 300, *["cry"] * 500]
    first, _, long, last, _ = parser.parse([words[0], [], odd, words[1], []])
    assert (first.heads, last.heads, last.upos) == ([2, 0], [0, 3, 1], ["VERB", "ADJ", "NOUN"])
    assert (len(long.heads), is_tree(long.heads)) == (len(odd), True)
    kept = parser.parse(words, keep_heads=[[0, None], [2, 0, 2]])
    assert [tree.heads for tree in kept] == [[0, 1], [2, 0, 2]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gpt2"}, "its model_type is gpt2"),
        ({"hidden_act": "relu"}, "its hidden_act is relu"),
        ({"num_hidden_layers": 2}, "model.safetensors: it is damaged"),
        ({"vocab_size": 5}, "subwords that the model lacks"),
    ],
)
def test_an_encoder_that_we_would_run_wrongly_is_refused(changes, cause, tmp_path):
    with pytest.raises(SwiftjaxError, match=cause):
        read_pretrained(str(save_encoder(tmp_path / "it", **changes)))


def test_what_is_missing_is_named(folder, tmp_path, monkeypatch):
    flags = ["--encoder", folder, "--vectors", SAMPLE, "--out", tmp_path]
    assert "takes the place of --vectors" in refusal(train, *flags)
    with pytest.raises(SwiftjaxError, match=r"config\.json is missing"):
        read_pretrained(str(tmp_path))
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(SwiftjaxError, match=r"swiftjax\[encoder\]"):
        read_pretrained(str(folder))
