"""A trained model as pure JAX functions, to call inside `jit`, `shard_map`, `grad` or `jax.export`.

They run the engine's own stages, from `engine/program.py`, on a batch with one sentence in each row.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from swiftjax.batch import Batch
from swiftjax.decoding.exporting import exportable
from swiftjax.engine import program
from swiftjax.engine.search import check_count, check_settings
from swiftjax.engine.search_settings import SearchSettings
from swiftjax.engine.tuning import ACCELERATOR_UNROLL, LONGEST, MOST_SLOTS
from swiftjax.errors import SwiftjaxError
from swiftjax.features.subwords import MAX_WINDOW
from swiftjax.features.vocabulary import featurizer
from swiftjax.formats.objects import word_chunks
from swiftjax.formats.readers import ReadOptions, read
from swiftjax.model.adapters import merged, ready_model
from swiftjax.model.columns import Filled
from swiftjax.model.encoders import Encoded
from swiftjax.model.network import Network
from swiftjax.model.varying import varying_like
from swiftjax.parser import GivenSentences, Parser
from swiftjax.pipeline.analysis import model_input
from swiftjax.storage.models import Model
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.trees.lifting import Lowering
from swiftjax.trees.sentence import plain

__all__ = ["Featurized", "Found", "FunctionalModel", "load"]

Params = Mapping[str, Array]
PAST_THE_END = -1


class Featurized(TypedDict):
    """A batch of sentences as the network reads them. Every array has a row for each sentence."""

    features: Int[Array | np.ndarray, "sentences slots features"]
    """A slot holds a word or, with a pretrained encoder, a subword."""
    mask: Bool[Array | np.ndarray, "sentences length"]
    """True for a word, and False past the sentence's end."""


@exportable
@dataclass(frozen=True)
class Found:
    """Each word's head, label and tags. Every array has -1 past a sentence's end."""

    heads: Int[Array, "sentences length"]
    """Words count from 1, and 0 is ROOT."""
    labels: Int[Array, "sentences length"]
    """Indices into the model's `labels`."""
    tags: dict[str, Int[Array, "sentences length"]]
    """For each column, such as `upos`, indices into the model's `tags` of that column."""


class FunctionalModel:
    """A model's weights, with the pure functions that use them. `load` makes one."""

    def __init__(self, model: Model, bfloat16: bool, unroll: int) -> None:
        self._model = model
        self._search = SearchSettings(
            beam=model.config.own_beam,
            unroll=unroll,
            bfloat16=bfloat16,
            tags=tuple(model.vocabulary.tags),
        )
        self.labels: list[str] = [plain(label) for label in model.vocabulary.labels]
        """The name of each label. A lifted arc's label has its own number, and the usual name."""
        self.tags: dict[str, list[str]] = model.vocabulary.tags
        """The names of the tags of each column."""
        self.width: int = 2 * model.config.hidden_size
        """The size of a word's vector."""
        self._featurizer = featurizer(model.vocabulary)
        # A caller's own `jit` inlines these. Without one, they spare tracing at every call.
        self._encode = jax.jit(partial(self._run, _vectors, unroll))
        self._decode = jax.jit(partial(self._run, _parses), static_argnums=0)

    @cached_property
    def params(self) -> dict[str, Array]:
        """The weights by name, in float32."""
        with jax.ensure_compile_time_eval():  # The first use may be inside a trace.
            return {name: jnp.asarray(array) for name, array in self._model.weights.items()}

    def featurize(
        self, sentences: GivenSentences, length: int | None = None, *, slots: int | None = None
    ) -> Featurized:
        """Return lists of words, or TokenLists, as NumPy arrays. It runs on the host.

        `length` is the room for words in each row, and by default the longest sentence's. An empty
        sentence gives a row of padding. `slots` is the room for a pretrained encoder's subwords. By
        default it is twice `length`, and is doubled until the batch fits.
        """
        batch = self._read(sentences)
        lengths = batch.lengths
        length = max(1, lengths.max(initial=0).item()) if length is None else length
        check_count(length, "the length", LONGEST)
        _check_fits(lengths, length, "words", "length")

        widths = np.zeros_like(lengths)
        words = model_input(batch, self._model)
        found = self._featurizer.slots(words.forms, lengths[lengths > 0], words.given)
        widths[lengths > 0] = found.widths
        slots = self._slots(length, widths, slots)
        features = np.zeros((len(lengths), slots, found.features.shape[1]), np.int32)
        features[np.arange(slots) < widths[:, None]] = found.features[found.places]
        return {"features": features, "mask": np.arange(length) < lengths[:, None]}

    def encode(self, params: Params, batch: Featurized) -> Float[Array, "sentences length width"]:
        """Return each word's contextual vector, which is zero past a sentence's end."""
        (vectors,) = self._encode(params, batch)
        return vectors

    def decode(
        self,
        params: Params,
        batch: Featurized,
        beam: int | None = None,
        *,
        length_normalize: bool = False,
    ) -> Found:
        """Return each sentence's best tree and tags. The options are those of `Parser.parse`.

        They must be Python values, and so static under `jit`.
        """
        beam = self._search.beam if beam is None else beam
        check_settings(beam=beam)
        normalizes = bool(length_normalize) and beam > 1
        search = replace(self._search, beam=int(beam), length_normalize=normalizes)
        heads, labels, *tags = self._decode(search, params, batch)
        return Found(heads, labels, dict(zip(search.tags, tags, strict=True)))

    def restore_arcs(self, found: Found) -> Found:
        """Move each lifted word back to its own head, on the host, and return NumPy arrays.

        A projective system builds a crossing arc by attaching the word higher up, with a label that
        says where it belongs. Other trees come back unchanged.
        """
        heads, labels = np.array(found.heads), np.array(found.labels)
        is_word = heads != PAST_THE_END
        own_heads, own_labels = heads[is_word], labels[is_word]
        vocabulary = self._model.vocabulary
        Lowering(vocabulary.labels, vocabulary.once_only)(own_heads, own_labels, is_word.sum(1))
        heads[is_word], labels[is_word] = own_heads, own_labels
        arrays: Any = heads, labels, jax.tree.map(np.asarray, found.tags)
        return Found(*arrays)

    def _read(self, sentences: GivenSentences) -> Batch:
        """Return the sentences as columns, or raise the error for the first bad one."""
        chunks = list(word_chunks(sentences))
        if not chunks:
            raise SwiftjaxError("there are no sentences; an empty one gives a row of padding")
        options = ReadOptions(
            given_columns=self._model.config.given_columns,
            always_filled=self._model.vocabulary.always_filled,
        )
        batch = read(chunks, options)
        assert isinstance(batch, Batch)
        for chunk, _, problem in batch.placed_problems():
            raise batch.chunks[chunk].error(problem)
        return batch

    def _slots(self, length: int, widths: Int[np.ndarray, " sentences"], asked: int | None) -> int:
        """Return the slots in a row, given how many each sentence takes."""
        encoder = self._model.vocabulary.encoder
        if not encoder:
            if asked not in (None, length):
                raise SwiftjaxError("only a model with a pretrained encoder takes slots")
            return length
        if asked is None:
            slots = 2 * length
            while slots < widths.max():
                slots *= 2
        else:
            check_count(asked, "the slots in a row", MOST_SLOTS)
            _check_fits(widths, asked, "subwords and markers", "slots")
            slots = max(asked, length)
        # In a long row, attention works on whole windows.
        window: int = encoder["window"]
        return slots if slots <= 2 * MAX_WINDOW else -(-slots // window) * window

    def _run(self, stage: Any, settings: Any, params: Params, batch: Featurized) -> list[Array]:
        if missing := self._model.weights.keys() - params.keys():
            raise SwiftjaxError(f"the params lack {min(missing)}")
        function = program.with_network(self._model, self._search.bfloat16, stage, settings)
        # The layers' custom gradients need the weights to vary as the data does.
        weights, batch = varying_like((dict(params), batch), (params, batch))
        return function(weights, batch["features"], batch["mask"])


def _check_fits(sizes: Int[np.ndarray, " sentences"], room: int, unit: str, keyword: str) -> None:
    for sentence in np.flatnonzero(sizes > room):
        raise SwiftjaxError(
            f"sentence {sentence + 1}: it has {sizes[sentence]:,} {unit}, and {keyword} is {room:,}"
        )


def _grid(slots: int, mask: Bool[Array, "sentences length"]) -> program.Grid:
    """Return the engine's layout for rows of one sentence, in which each slot has its own features."""
    rows, length = mask.shape
    places = jnp.arange(rows * slots, dtype=jnp.int32).reshape(rows, slots)
    lengths = jnp.where(jnp.arange(slots) == 0, mask.sum(1, jnp.int32, keepdims=True), 0)
    is_word = jnp.pad(mask, ((0, 0), (0, slots - length))).astype(jnp.int32)
    return jnp.stack([places, lengths, is_word])


def _encoded(
    network: Network, unroll: int, features: Int[Array, "sentences slots n"], grid: program.Grid
) -> Encoded:
    places, begins, _ = program.unpacked(grid)
    table = features.reshape(-1, features.shape[-1])
    # The engine's loops stop at the last word, but a loop of unknown length has no gradient.
    return network.encode_distinct(table, places, begins, Filled(None, unroll))


def _vectors(
    network: Network, _: Vocabulary, unroll: int, features: Array, mask: Array
) -> list[Float[Array, "sentences length width"]]:
    words, _tag_inputs = _encoded(network, unroll, features, _grid(features.shape[1], mask))
    return [jnp.where(mask[..., None], words[: mask.shape[1]].swapaxes(0, 1), 0)]


def _parses(
    network: Network, vocabulary: Vocabulary, search: SearchSettings, features: Array, mask: Array
) -> list[Int[Array, "sentences length"]]:
    """Return the heads, the labels, and the tags of each column."""
    grid = _grid(features.shape[1], mask)
    words, tag_inputs = _encoded(network, search.unroll, features, grid)
    heads, labels = program.find_trees(
        network, vocabulary, replace(search, tags=()), words, tag_inputs, grid
    )
    tags = program.tag(network, vocabulary, search.tags, tag_inputs, grid, labels)
    found = heads[0], labels[0], *tags
    return [jnp.where(mask, array[:, : mask.shape[1]], PAST_THE_END) for array in found]


def load(
    model: str | os.PathLike[str] | Parser | None = None,
    *,
    precision: str = "float32",
    encoder: str | os.PathLike[str] | None = None,
    unroll: int | None = None,
) -> FunctionalModel:
    """Load any model that `swiftjax.load` takes, or take that of a `Parser`.

    `precision` is that of matrix products: `float32` or `bfloat16`. `unroll` is the number of steps
    in a turn of each loop, and changes only the speed. By default it suits JAX's default device.
    """
    if precision not in ("float32", "bfloat16"):
        raise SwiftjaxError(f"the precision must be float32 or bfloat16, not {precision!r}")
    if unroll is None:
        unroll = 1 if jax.default_backend() == "cpu" else ACCELERATOR_UNROLL
    check_count(unroll, "unroll", LONGEST)
    loaded = (
        merged(model.model, encoder) if isinstance(model, Parser) else ready_model(model, encoder)
    )
    return FunctionalModel(loaded, precision == "bfloat16", unroll)
