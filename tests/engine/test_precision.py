"""Every matrix product is in the precision that was asked for, also on a GPU."""

import re
from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from swiftjax.config import PRESETS
from swiftjax.formats.treebank import read_trees
from swiftjax.model.matmul import einsum, precision
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.selection import usable_trees
from swiftjax.training.initial_model import new_model
from swiftjax.training.learner import Learner
from tests.helpers import SAMPLE, network_of, plain_config
from tests.tiny_encoder import save_encoder

pytestmark = pytest.mark.usefixtures("quick_compiles")
TINY = {"hidden_size": 4, "embedding_size": 4, "dense_size": 4, "pair_size": 4, "epochs": 1}
TINY |= {"tagger_layers": 1, "parser_layers": 1, "clip_norm": 1.0}
FLOAT32, BFLOAT16 = ("f32", "f32", "HIGHEST"), ("bf16", "bf16", "DEFAULT")


def products(function, *arguments):
    """Return the operands' types and the precision of the products in the program for a GPU."""
    text = jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    return {
        (*re.findall(r"(b?f\d+)>", line)[:2], "HIGHEST" if "HIGHEST" in line else "DEFAULT")
        for line in text.splitlines()
        if "stablehlo.dot_general" in line
    }


def prepare(**settings):
    config = plain_config(**settings | TINY)
    trees, derivations = usable_trees(config, list(islice(read_trees(SAMPLE), 2)))
    model = new_model(config, trees)
    return model, Batches(make_examples(trees, derivations, model.vocabulary), config, shards=1)


def products_of_a_step(model, batches):
    learner = Learner(model, batches, jax.devices()[:1])
    return products(learner.step, *learner.arguments(batches.plan(0)[0]))


@pytest.mark.parametrize(("bfloat16", "expected"), [(False, FLOAT32), (True, BFLOAT16)])
@pytest.mark.slow
def test_attention_and_lstms_train_and_parse_in_the_chosen_precision(bfloat16, expected, tmp_path):
    model, batches = prepare(encoder=str(save_encoder(tmp_path / "it")), bfloat16=bfloat16)
    assert products_of_a_step(model, batches) == {expected}
    shard = batches.shard(batches.plan(0)[0], 0)
    with precision(bfloat16):
        assert products(network_of(model).encode, shard.features, shard.begins) == {expected}


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        PRESETS["paper"],
        {"architecture": "sru", "objective": "global", "train_beam": 2},
        {"architecture": "cnn", "explore": True},
    ],
    ids=["paper", "global", "explore"],
)
def test_no_network_or_objective_trains_in_tf32(settings):
    assert products_of_a_step(*prepare(**settings)) == {FLOAT32}
    # The biaffine scorer asks for float32 in its last, small product.
    assert products_of_a_step(*prepare(**settings, bfloat16=True)) - {FLOAT32} == {BFLOAT16}


@pytest.mark.parametrize(
    "subscripts", ["dri,dio->dro", "trh,trg->hg", "bqrhd,bkrhd->brhqk", "brhqk,bkrhd->bqrhd"]
)
def test_einsum_gives_the_product_of_jax_in_its_layout(subscripts):
    terms = subscripts.split("->")[0].split(",")
    arrays = [jax.ShapeDtypeStruct([ord(name) for name in term], "f") for term in terms]

    def operations(function):
        with precision(False):
            text = jax.jit(function, static_argnums=0).lower(subscripts, *arrays).as_text()
        return re.findall(r"stablehlo\..*", text)

    assert operations(einsum) == operations(jnp.einsum) != []


def test_gradients_in_bfloat16_are_near_those_in_float32():
    a, b = np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype("f")

    def gradients(bfloat16):
        with precision(bfloat16):
            loss = jax.grad(lambda *both: jnp.sin(einsum("qhd,khd->hqk", *both)).sum(), (0, 1))
            return np.array(jax.jit(loss)(a, b))

    assert 0 < abs(gradients(True) - gradients(False)).max() < 0.1
