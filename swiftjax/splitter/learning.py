"""Training the splitter, and the model that expands its multiword tokens into words."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jaxtyping import Array, Float, Int
from tqdm import trange

from swiftjax.engine.initializing import initialized
from swiftjax.engine.tuning import training_options
from swiftjax.lemmatizer.learning import FormsAndTargets, learn_lemmatizer
from swiftjax.model.dropout import Noise, Rates, dropout
from swiftjax.model.matmul import precision
from swiftjax.model.network import weights_of
from swiftjax.model.schedule import rise_and_fall
from swiftjax.splitter.examples import AtomStream, atom_stream, marked, needs_letter_atoms
from swiftjax.splitter.features import AtomFeatures
from swiftjax.splitter.gold_text import GoldParagraph, written
from swiftjax.splitter.layouts import Layouts
from swiftjax.splitter.marks import SplitterSizes
from swiftjax.splitter.model import NETWORK
from swiftjax.splitter.network import SplitterNetwork
from swiftjax.splitter.variants import Variants, short_paragraphs
from swiftjax.splitter.word_lists import learn_word_lists
from swiftjax.storage.models import SavedComponents
from swiftjax.support.compile_cache import cached_jit
from swiftjax.support.waiting import waiting

_TIME, _ROWS = 64, 16
"""The shape of a training batch: `_ROWS` runs of `_TIME` consecutive atoms."""
_PASSES = 40
_LEARNING_RATE = 8e-3
_WEIGHT_DECAY = 0.1
_DROPOUT = 0.2
_UNKNOWN_RATE = 0.2
"""How often an atom's whole spelling is hidden. Its affixes and habit are, half as often."""


@dataclass(frozen=True)
class SplitterRecipe:
    """The settings for training a splitter."""

    copies: int = 8
    """The most versions of the text to train on. The first is unchanged, and the rest are varied."""
    most_tokens: int = 2_100_000
    """The tokens in all copies of the text together, past which fewer copies are made."""
    most_updates: int = 2500
    smoothing: float = 0.4
    """How far a sign's target for ending a sentence is pulled towards its usual value."""
    edit: Callable[[GoldParagraph, random.Random], GoldParagraph] | None = None
    """A language's own augmentation, which is applied to every copy but the first."""


def learn_splitter(
    paragraphs: Sequence[GoldParagraph], seed: int = 0, recipe: SplitterRecipe | None = None
) -> SavedComponents:
    """Train a splitter on gold paragraphs, and return the arrays that a model saves.

    They are under "splitter" and, if the text has multiword tokens, "expansions".
    """
    recipe = recipe or SplitterRecipe()
    rng = random.Random(seed)
    with waiting("Building the splitter's examples"):
        given = short_paragraphs(paragraphs)
        tokens = sum(len(sentence) for paragraph in given for sentence in paragraph)
        copies = min(recipe.copies, max(2, recipe.most_tokens // tokens))
        variants = Variants(given, rng)
        cuts_letters = needs_letter_atoms(given)
        versions = (
            (origin, recipe.edit(version, rng) if recipe.edit else version)
            for _ in range(copies - 1)
            for origin, paragraph in enumerate(given)
            for version in variants.of(paragraph)
        )
        laid_out = Layouts(rng, variants.has_few_spaces).of(versions)
        origins, texts = zip(*enumerate(given), *laid_out, strict=True)
        text = marked(texts, cuts_letters)
        stream, features, arrays = atom_stream(text, np.array(origins), copies, recipe.smoothing)

    # Where spaces do not separate the words, the network has far more to learn.
    is_hard = variants.has_few_spaces or json.loads(arrays["description"].tobytes())["joins_spaces"]
    sizes = SplitterSizes(features.row_count, width=32, hidden=32 if is_hard else 24)
    updates = _PASSES * len(stream.begins) // (copies * _TIME * _ROWS)
    weights = _fit(stream, features, sizes, min(updates + 50, recipe.most_updates), seed)
    arrays["sizes"] = np.array(sizes)
    arrays |= learn_word_lists("".join(map(written, paragraph)) for paragraph in given)
    arrays |= {NETWORK + name: array.astype(np.float16) for name, array in weights.items()}
    if not text.expansions:
        return {"splitter": arrays}
    forms, words = zip(*text.expansions, strict=True)
    with waiting("Learning to expand multiword tokens"):
        return {
            "splitter": arrays,
            "expansions": learn_lemmatizer(FormsAndTargets(forms, {}, words)),
        }


def _fit(
    stream: AtomStream, features: AtomFeatures, sizes: SplitterSizes, updates: int, seed: int
) -> dict[str, np.ndarray]:
    """Train the network on random runs of the stream, and return its weights."""
    schedule = rise_and_fall(_LEARNING_RATE, 0.03, updates)
    optimizer = optax.adamw(schedule, b2=0.98, weight_decay=_WEIGHT_DECAY)
    with waiting("Building the splitter"):
        graph, weights = nnx.split(initialized(partial(SplitterNetwork, sizes), seed))
        shapes = jax.eval_shape(optimizer.init, weights)
        state = jax.tree.map(lambda array: np.zeros(array.shape, array.dtype), shapes)
    unknown = np.array(features.first_rows, np.int32)
    rates = np.full(len(unknown), _UNKNOWN_RATE / 2)
    rates[0] = _UNKNOWN_RATE
    rates[[-6, -5, -4, -2, -1]] = 0  # The outline, shape, setting and line end stay.

    def loss(weights: Any, batch: AtomStream, step: Int[Array, ""]) -> Float[Array, ""]:
        network = nnx.merge(graph, weights)
        identities = jnp.arange(_TIME * _ROWS).reshape(_TIME, _ROWS)
        noise = Noise(jax.random.fold_in(jax.random.key(seed), step), identities, Rates(_DROPOUT))
        atoms = dropout(network.table[...][batch.features].sum(axis=-2), noise)
        odds = network(atoms, jnp.asarray(batch.begins).at[0].set(True), noise)
        # A row's last atom cannot see what follows it.
        return optax.sigmoid_binary_cross_entropy(odds, batch.targets)[:-1].mean()

    options = training_options(jax.default_backend())

    @partial(cached_jit, donate_argnums=(0, 1), compiler_options=options)
    def learn(weights: Any, state: Any, batch: AtomStream, step: Int[Array, ""]) -> tuple[Any, Any]:
        with precision(bfloat16=False):
            gradients = jax.grad(loss)(weights, batch, step)
        changes, state = optimizer.update(gradients, state, weights)
        return optax.apply_updates(weights, changes), state

    rng = np.random.default_rng(seed)
    count = len(stream.begins)
    for step in trange(updates, desc="splitter", unit="batch", leave=False, disable=None):
        places = (rng.integers(count, size=_ROWS) + np.arange(_TIME)[:, None]) % count
        batch = AtomStream(*(array[places] for array in stream))
        is_hidden = rng.random(batch.features.shape) < rates
        batch = batch._replace(features=np.where(is_hidden, unknown, batch.features))
        with waiting("Training the splitter" if step else "Compiling the splitter's training step"):
            weights, state = learn(*jax.block_until_ready((weights, state)), batch, np.int32(step))
    return weights_of(nnx.merge(graph, weights))
