"""A model as pure functions: the same parses as a Parser, under each of JAX's transformations."""

from functools import partial
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import swiftjax
from swiftjax import SwiftjaxError, decoding, functional, systems
from swiftjax.config import PRESETS, Config
from swiftjax.formats.treebank import read_trees
from swiftjax.training.initial_model import new_model
from swiftjax.trees.lifting import lift
from tests.helpers import SAMPLE, is_projective, python
from tests.tiny_encoder import save_encoder

pytestmark = pytest.mark.usefixtures("quick_compiles")
SENTENCES = [list(tree.forms) for tree in islice(read_trees(SAMPLE), 12)]


@pytest.fixture(scope="module")
def model():
    return functional.load("en-fast")


def analyses(model, found):
    """Each sentence's heads, labels and tags, as a Tree has them."""
    found = model.restore_arcs(found)
    for row, heads in enumerate(found.heads):
        is_word = heads >= 0
        assert (found.labels[row, ~is_word] == -1).all()
        labels = [model.labels[label] for label in found.labels[row, is_word]]
        tags = {
            column: [model.tags[column][tag] for tag in tags[row, is_word]]
            for column, tags in found.tags.items()
        }
        yield {"heads": heads[is_word].tolist(), "deprels": labels, **tags}


def assert_same_as_parser(parser, sentences, beam):
    model = functional.load(parser)
    found = list(analyses(model, model.decode(model.params, model.featurize(sentences), beam)))
    trees = parser.parse(sentences, beam)
    assert found == [
        {name: getattr(tree, name) or ["_"] * len(tree) for name in found[0]} for tree in trees
    ]
    return trees


@pytest.mark.slow
@pytest.mark.parametrize("beam", [1, 4])
def test_en_fast_gives_the_parsers_trees_on_the_dev_set(ewt, beam):
    sentences = [tree.forms for tree in read_trees(ewt("dev"))]
    assert_same_as_parser(swiftjax.load(precision="float32"), sentences, beam)


@pytest.mark.slow
def test_en_accurate_gives_the_parsers_trees_with_their_crossing_arcs(accurate):
    crossing = "A hearing is scheduled on the issue today that nobody cares about .".split()
    sentences = [*SENTENCES, crossing, "What did you buy it for ?".split(), []]
    parser = swiftjax.Parser(accurate.model, precision="float32")
    trees = assert_same_as_parser(parser, sentences, 1)
    assert not all(is_projective(tree.heads) for tree in trees)


@pytest.mark.parametrize(
    ("preset", "beam"), [("paper", 3), pytest.param("adapters", 1, marks=pytest.mark.slow)]
)
def test_other_networks_give_the_parsers_trees(preset, beam, tmp_path):
    settings = PRESETS[preset] | {"hidden_size": 8, "dense_size": 8, "pair_size": 4}
    if preset == "adapters":
        settings |= {"encoder": str(save_encoder(tmp_path / "base")), "adapter_rank": 2}
    untrained = new_model(Config(**settings), lift(list(read_trees(SAMPLE))))
    long = [word for words in SENTENCES for word in words][:100]
    assert_same_as_parser(swiftjax.Parser(untrained, precision="float32"), [*SENTENCES, long], beam)


def test_vectors_ignore_padding_and_have_the_gradient_of_finite_differences(model):
    tight, loose = (model.featurize([["Gulls", "cry"], []], length) for length in (2, 5))
    vectors = model.encode(model.params, loose)
    assert vectors.shape == (2, 5, model.width)
    np.testing.assert_allclose(vectors[:, :2], model.encode(model.params, tight), atol=1e-5)
    assert not vectors[0, 2:].any()
    assert not vectors[1].any()

    def total(scale):
        table = scale * model.params["embedding.table"]
        return (model.encode(model.params | {"embedding.table": table}, loose) ** 2).sum()

    # The cell clips its gates, so the slope has corners, which a small step seldom crosses.
    slope = float(total(1.0002) - total(0.9998)) / 0.0004
    assert float(jax.grad(total)(1.0)) == pytest.approx(slope, rel=0.05)


@pytest.mark.parametrize(
    ("sentences", "options", "cause"),
    [
        ([["a"], ["b", "c"]], {"length": 1}, "sentence 2: it has 2 words, and length is 1"),
        ([["a"], "b c"], {}, "sentence 2: it is not a list of words"),
        ([["a"]], {"length": 0}, "the length must be"),
        ([["a"]], {"slots": 9}, "only a model with a pretrained encoder"),
        ([], {}, "there are no sentences"),
    ],
)
def test_bad_input_is_refused(model, sentences, options, cause):
    with pytest.raises(SwiftjaxError, match=cause):
        model.featurize(sentences, **options)


ON_TWO_DEVICES = """
import jax, jax.numpy as jnp, numpy as np
from jax.sharding import NamedSharding, PartitionSpec as P
from swiftjax import functional
from tests.test_functional import SENTENCES, by_table

mesh = jax.make_mesh((2,), ("data",))

def check(function, whole, by_row, out=P("data")):
    sharded = jax.shard_map(function, mesh=mesh, in_specs=(P(), P("data")), out_specs=out)
    places = NamedSharding(mesh, P()), NamedSharding(mesh, P("data"))
    return jax.device_get(jax.jit(sharded)(*jax.device_put((whole, by_row), places)))

def assert_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-3, rtol=1e-3), found, expected)

model = functional.load()
batch = model.featurize(SENTENCES)
for beam in (1, 2):
    decode = lambda params, batch: model.decode(params, batch, beam)
    assert_close(check(decode, model.params, batch), decode(model.params, batch))

gradient = jax.grad(lambda params, batch: model.encode(params, batch).sum())
assert_close(check(gradient, model.params, batch, P()), jax.jit(gradient)(model.params, batch))

# Here only the scores vary between the devices, and not the lengths.
table = np.random.default_rng(0).normal(size=(4, 6, 6, 2)).astype("f")
decode = lambda length, table: by_table(table, jnp.full(len(table), length))
assert_close(check(decode, 4, table), jax.jit(decode)(4, table))
print(jax.device_count())
"""


def by_table(table, lengths):
    """Decode a table of arc scores with both public decoders."""

    def scorer(choices):
        return table[choices.sentence[:, None], choices.moves.head, choices.moves.dependent]

    arguments = systems.get("asw"), scorer, lengths, 4
    return decoding.greedy(*arguments), decoding.beam(*arguments, 3)


@pytest.mark.slow
def test_models_and_decoders_run_under_shard_map_with_its_default_checks():
    assert python(ON_TWO_DEVICES, JAX_NUM_CPU_DEVICES="2") == "2\n"


def saved_and_loaded(function, *examples):
    """Export a function for any number of rows, and bring it back from bytes."""
    shapes = jax.export.symbolic_args_specs(examples, "rows, ...")
    return jax.export.deserialize(jax.export.export(jax.jit(function))(*shapes).serialize()).call


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-5), found, expected)


def test_the_decoders_export_with_any_number_of_sentences():
    table = np.random.default_rng(0).normal(size=(3, 6, 6, 2)).astype("f")
    lengths = jnp.array([4, 1, 3])
    loaded = saved_and_loaded(by_table, table[:1], lengths[:1])
    assert_same(loaded(table, lengths), jax.jit(by_table)(table, lengths))


@pytest.mark.slow
def test_a_model_exports_with_any_number_of_sentences(model):
    def parse(batch):
        return model.decode(model.params, batch, beam=2)

    loaded = saved_and_loaded(parse, model.featurize([["Go"]], 32))
    batch = model.featurize(SENTENCES, 32)
    assert_same(loaded(batch), parse(batch))
