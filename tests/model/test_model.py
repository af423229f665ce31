import json
import shutil
from dataclasses import replace
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import swiftjax
from swiftjax.config import PRESETS, Config
from swiftjax.engine.search import Tagging
from swiftjax.features.vectors import Vectors
from swiftjax.features.vocabulary import build_vocabulary, featurizer
from swiftjax.formats.treebank import read_trees
from swiftjax.model.dropout import Noise, Rates
from swiftjax.model.layers import Convolution, Distinct
from swiftjax.model.matmul import matmul, precision
from swiftjax.model.network import Network
from swiftjax.model.recurrent import LSTM, SRU, Bidirectional, Clipped
from swiftjax.model.scorers import BiaffineScorer, MoveShape
from swiftjax.storage.models import BUNDLED, load_model, save_model
from swiftjax.support.spans import Spans
from swiftjax.systems import LEFT_ARC, REDUCE, RIGHT_ARC, SHIFT, Move
from swiftjax.training.initial_model import new_model
from tests.helpers import SAMPLE, network_of

TREES = list(islice(read_trees(SAMPLE), 40))
X = np.random.default_rng(0).normal(size=(7, 1, 3)).astype("f")
BEGINS = np.array([[1], [0], [0], [1], [1], [0], [0]], bool)
SENTENCES = [slice(0, 3), slice(3, 4), slice(4, 7)]


def lstm_step(gates, memory):
    i, f, o, g = jnp.split(gates, 4, axis=1)
    memory = jax.nn.sigmoid(f + 1) * memory + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(memory), memory


def clipped_step(gates, memory):
    f, o, g = jnp.split(gates, 3, axis=1)
    memory = jax.nn.hard_sigmoid(f) * memory + jax.nn.hard_sigmoid(-f) * jnp.clip(g / 1.5, -1, 1)
    return jax.nn.hard_sigmoid(o) * memory, memory


def textbook_lstm(layer, x, step=lstm_step):
    def one_way(cell, direction):
        outputs = [None] * len(x)
        for sentence in SENTENCES:
            hidden = memory = jnp.zeros((1, 4))
            for t in range(len(x))[sentence][::direction]:
                gates = x[t] @ cell.project.kernel[...] + cell.project.bias[...]
                hidden, memory = step(gates + hidden @ cell.recurrent[...], memory)
                outputs[t] = hidden
        return jnp.stack(outputs)

    return jnp.concatenate([one_way(layer.forward[0], 1), one_way(layer.backward[0], -1)], axis=-1)


def biased(cell):
    layer = Bidirectional(cell, 3, 4, 1, nnx.Rngs(0))
    return jax.tree.map(lambda array: array + np.linspace(-1, 1, array.shape[-1], dtype="f"), layer)


@pytest.mark.parametrize(("cell", "step"), [(LSTM, lstm_step), (Clipped, clipped_step)])
def test_a_cell_and_its_gradient_match_the_textbook(cell, step):
    def value_and_gradient(function):
        weights = np.random.default_rng(1).normal(size=(7, 1, 8))
        summed = jax.value_and_grad(lambda *a: (function(*a) * weights).sum(), (0, 1))
        return jax.jit(summed)(biased(cell), 2 * X)

    ours = value_and_gradient(lambda layer, x: layer(x, BEGINS))
    expected = value_and_gradient(lambda layer, x: textbook_lstm(layer, x, step))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), ours, expected)


def test_the_joined_product_in_bfloat16_is_the_same_lstm():
    with precision(bfloat16=True):
        found = biased(LSTM)(X, BEGINS)
    assert 0 < abs(found - textbook_lstm(biased(LSTM), X)).max() < 0.02


@pytest.mark.parametrize("cell", [LSTM, Clipped, SRU])
def test_looking_up_the_projection_equals_computing_it(cell):
    layer, places = biased(cell), np.array([[2], [0], [2], [1], [1], [3], [0]])
    looked_up = layer(Distinct(jnp.asarray(X[:, 0]), places), BEGINS)
    np.testing.assert_allclose(looked_up, layer(X[places, 0], BEGINS), atol=1e-6)


@pytest.mark.parametrize(
    "make", [lambda rngs: Bidirectional(SRU, 3, 4, 1, rngs), lambda rngs: Convolution(3, 3, rngs)]
)
@pytest.mark.slow
def test_other_layers_stop_at_sentence_boundaries(make):
    layer = make(nnx.Rngs(0))
    apart = np.concatenate([layer(X[sentence], BEGINS[sentence]) for sentence in SENTENCES])
    np.testing.assert_allclose(layer(X, BEGINS), apart, atol=1e-5)


@pytest.mark.parametrize("scores_pairs", [False, True])
@pytest.mark.slow
def test_the_biaffine_scorer_is_equation_1(scores_pairs):
    scorer = BiaffineScorer(
        Config(hidden_size=2, pair_size=3), MoveShape(2, 4, scores_pairs, False, 5, 4), nnx.Rngs(0)
    )
    random = np.random.default_rng(0)
    for _, variable in nnx.to_flat_state(nnx.state(scorer)):
        variable[...] = jnp.asarray(random.normal(size=variable.shape), jnp.float32)
    tables = scorer.prepare(jnp.asarray(random.normal(size=(5, 1, 4)), jnp.float32), None)
    w, (b, c) = np.asarray(scorer.bilinear[...]), np.split(np.asarray(scorer.linear.kernel[...]), 2)

    def features(head, dependent):
        h, d = np.asarray(tables["head"][head]), np.asarray(tables["dependent"][dependent])
        bias = scorer.linear.bias[...]
        return [max(0, h @ w[:, i] @ d + b[:, i] @ h + c[:, i] @ d + bias[i]) for i in range(3)]

    for kind in (SHIFT, LEFT_ARC, RIGHT_ARC, REDUCE):
        move = jax.tree.map(lambda field: field[None], Move.of(kind, True, head=1, dependent=3))
        (found,) = scorer(tables, lambda words: words, move, jnp.array([4, 2]), None)
        if scores_pairs and move.is_arc:
            expected = scorer.from_pair(jnp.array(features(1, 3)))[kind]
        else:
            expected = scorer.from_context(jnp.array(features(4, 4) + features(2, 2)))[kind]
        labels = slice(None if move.is_arc else 1)
        np.testing.assert_allclose(found[labels], expected[labels], rtol=1e-4)


def test_the_paper_preset_has_the_sizes_of_appendix_a():
    config = Config(**PRESETS["paper"])
    vocabulary = build_vocabulary(config, TREES)
    network = nnx.eval_shape(lambda: Network(config, vocabulary, nnx.Rngs(0)))
    for block, inputs in ((network.encoder.tagger_lstm, 100), (network.encoder.parser_lstm, 832)):
        for stack in (block.forward, block.backward):
            assert [layer.project.kernel.shape for layer in stack] == [(inputs, 1600), (400, 1600)]
    assert (network.scorer.head.hidden.kernel.shape, network.scorer.bilinear.shape) == (
        (800, 100),
        (32, 32, 32),
    )


def test_dropout_masks_have_the_rate_and_follow_the_item():
    noise = Noise(jax.random.key(0), jnp.arange(2000), Rates())
    first, second = np.asarray(noise.keep(0.3, 50)), np.asarray(noise.keep(0.3, 50))
    assert first.mean() == pytest.approx(0.7, abs=0.01)
    for a, b in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert (a & b).mean() == pytest.approx(0.49, abs=0.01)
    np.testing.assert_array_equal(
        Noise(jax.random.key(0), jnp.array([9, 4]), Rates()).keep(0.3, 50), first[[9, 4]]
    )


def test_pretrained_vectors_serve_seen_unseen_and_capitalised_words(tmp_path):
    config = Config(**PRESETS["paper"] | {"embedding_size": 2, "hidden_size": 4})
    tree = replace(TREES[0], forms=["Gulls", *["common"] * 3, "rare"])
    vectors = Vectors({"gulls": 0, "zebra": 1}, np.float32([[1, 2], [3, 4]]))
    save_model(new_model(config, [tree], vectors), tmp_path)
    model = load_model(tmp_path)
    assert model.vocabulary.features == {"form": ["Gulls", "common"]}
    features = featurizer(model.vocabulary)(Spans.of(["Gulls", "zebra", "Zebra", "rare", "never"]))
    found = network_of(model).embedding(jnp.asarray(features), None).tolist()
    assert found[:3] == [[1, 2], [3, 4], [3, 4]]
    assert found[3] == found[4] != found[2]


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-100] ^= 1
    path.write_bytes(data)


def newer_format(path):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format_version": 99}))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("weights.safetensors", lambda path: path.unlink(), "weights.safetensors is missing"),
        ("weights.safetensors", lambda path: path.write_bytes(path.read_bytes()[:9999]), "damaged"),
        ("weights.safetensors", flip_a_bit, "damaged"),
        ("model.json", lambda path: path.write_text("[]"), "damaged"),
        ("model.json", lambda path: path.write_bytes(b"\xff{"), "damaged"),
        ("model.json", newer_format, "format 99 is newer"),
    ],
)
def test_a_damaged_model_gets_one_line(tmp_path, name, damage, message):
    folder = shutil.copytree(BUNDLED, tmp_path / "model")
    damage(folder / name)
    with pytest.raises(swiftjax.SwiftjaxError, match=message) as error:
        swiftjax.load(folder)
    assert "\n" not in str(error.value)


def test_bfloat16_really_rounds_the_operands_but_not_the_sums():
    a, b = jnp.array([[1 + 2**-10, 2**-12]]), jnp.ones((2, 1))
    for bfloat16, expected in ((False, 1 + 2**-10 + 2**-12), (True, 1 + 2**-12)):
        with precision(bfloat16):
            assert jax.jit(matmul)(a, b).item() == expected


def tagging(model, column, x, filled):
    """Return the tagger's program, and its arguments for rows of so many words."""
    grid = np.zeros((3, *x.shape[1::-1]), np.int32)
    grid[1, :, 0], grid[2, :, :filled] = filled, 1
    stage = Tagging((column,), bfloat16=False)
    return jax.jit(stage.function(model)), (stage.weights(model), x, grid, 0 * grid[:1])


@pytest.mark.parametrize(
    ("column", "shape"), [("upos", (16, 3)), ("feats", (48, 3)), ("feats", (16, 1))]
)
def test_with_no_agreement_the_best_tags_are_those_with_the_highest_scores(column, shape):
    model = load_model(BUNDLED)
    model = replace(model, vocabulary=replace(model.vocabulary, agreement=None))
    kernel, bias = (
        model.weights[f"encoder.taggers.{column}.{part}"] for part in ("kernel", "bias")
    )
    x = np.random.default_rng(0).normal(size=(*shape, len(kernel))).astype("f")
    program, arguments = tagging(model, column, x, len(x) - 3)
    (found,) = program(*arguments)
    assert found.T[:-3].tolist() == (x @ kernel + bias).argmax(-1)[:-3].tolist()


def test_a_large_tag_set_never_has_a_whole_batch_of_scores():
    model = load_model(BUNDLED)
    width, count = model.weights["encoder.taggers.feats.kernel"].shape
    program, arguments = tagging(model, "feats", x := np.zeros((128, 48, width), "f"), 128)
    all_scores = 128 * 48 * count * x.itemsize
    assert program.lower(*arguments).compile().memory_analysis().temp_size_in_bytes < all_scores / 4
