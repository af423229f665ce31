"""Choose the batch shapes, the precision and the compiler's options for a model on a device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from swiftjax.engine.device_memory import free_bytes
from swiftjax.storage.models import Model
from swiftjax.support.machine import has_bfloat16, memory_bytes

BFLOAT16_TOLERANCE = 0.05
"""The most dev LAS that bfloat16 may cost a model before `auto` stops choosing it."""
SHORTEST, LONGEST = 128, 2048
"""The row length that holds most sentences, and the one that holds the words of any."""
MOST_SLOTS = 32768
"""The longest row, which only the subwords of a very long sentence need."""
ACCELERATOR_UNROLL = 4
"""The steps in one turn of a loop on an accelerator, where each turn waits for the host."""
_FEWEST_WORDS, _MOST_WORDS = 2**10, 2**20
"""The range of a batch's size on an accelerator, before any retry for lack of memory."""
_MOST_EXACT_WORDS = 2**14
"""The largest batch in exact mode. There even one word takes a whole batch, and more is no faster."""
_FEW_ROWS = 3
"""The most rows in a shape that only small calls and the odd long sentence take."""
_SMALL_MODEL_BYTES = 12 * 2**10
"""The most that a word takes in a small model. On a CPU, a network of 96 units is faster with the
tuning for small models, and one of 128 with that for large ones."""
_HOST_BYTES = 2**10
"""About how much of the host's memory a word takes while it is under way."""

_FOR_SMALL_MODELS = {
    # The library is quick at products alone. Whatever else it takes, XLA can no longer fuse.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # Sharing such small operations between cores costs more than it gains. Each takes its own batch.
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": ",".join(
        [
            "cpu-parallel-task-assigner",
            # It cuts a reduction over more than 32 numbers into windows, which are not vectorised.
            "tree_reduction_rewriter",
            # It drops our barriers before the fusion that they are there to prevent.
            "cse_barrier_expander",
        ]
    ),
}


class BatchShape(NamedTuple):
    """How many rows a batch has, and how many slots each of them has."""

    rows: int
    time: int


_DOCUMENT = BatchShape(64, SHORTEST)
"""The shape for small calls on an accelerator."""


@dataclass(frozen=True)
class Tuning:
    """The batch shapes and the piece size that suit one model on one kind of device."""

    batch_words: int
    """The slots in a full batch."""
    free_width: int
    """The widest beam that gets a full batch. A wider one gets a smaller batch, in proportion."""
    overhead_rows: float
    """The fixed cost of a step along the rows, as a number of rows that would take as long."""
    row_lengths: tuple[int, ...]
    """The lengths that a row can have. A sentence goes in the shortest that holds it."""
    smallest_words: int
    """The fewest slots in a shape that is smaller than the full one."""
    shrink: int = 4
    """The ratio of one shape's rows to those of the next smaller shape."""
    shapes_for_large_input: int | None = None
    """How many of the largest shapes an input that fills a batch may use, or None for all."""
    small_shapes: tuple[BatchShape, ...] = ()
    """More shapes for inputs that fill no batch, from the smallest up."""
    unroll: int = 1
    """The steps in one turn of each loop."""
    piece_words: int = 2**15
    """The words that the host takes at a time. More would outgrow a core's cache."""
    merges_requests: bool = False
    """Whether several of the host's pieces share one batch."""
    is_exact: bool = False
    """Whether rows of one length have one shape, so that not even rounding depends on the input's size."""

    def words_at(self, beam: int) -> int:
        """Return the slots in a full batch for a beam of some width."""
        return max(1, self.batch_words * self.free_width // max(beam, self.free_width))

    def shapes(self, time: int, beam: int) -> list[BatchShape]:
        """Return the shapes with rows of one length, from the largest down."""
        rows = [ceil(self.words_at(beam) / time)]
        while rows[-1] // self.shrink * time >= self.smallest_words:
            rows.append(rows[-1] // self.shrink)
        return [BatchShape(count, time) for count in rows]

    def cost(self, shape: BatchShape, slots: int) -> float:
        """Return about how long so many slots take in batches of one shape, in units of one slot."""
        batches = ceil(slots / (shape.rows * shape.time))
        steps = slots / shape.rows  # The loops end with the words.
        return batches * shape.rows * shape.time + self.overhead_rows * steps

    def table_sizes(self, shape: BatchShape) -> tuple[int, ...]:
        """Return the sizes that a table of distinct words can have. The first holds most texts."""
        slots = shape.rows * shape.time
        return (slots,) if slots < 2**12 or self.is_exact else (slots // 2, slots)

    def table_size(self, shape: BatchShape, distinct: int) -> int:
        """Return the smallest size that holds so many distinct words."""
        return next(size for size in self.table_sizes(shape) if size >= distinct)


def for_cpu(model: Model, batch_words: int | None = None, is_exact: bool = False) -> Tuning:
    """Return the tuning for a CPU, whose batches are small enough to stay in its cache."""
    words = batch_words or (2048 if is_exact or is_large(model) else 6144)
    common = partial(Tuning, free_width=8, row_lengths=_row_lengths(model))
    if is_exact:
        words = min(words, _MOST_EXACT_WORDS)
        tuning = common(words, overhead_rows=0, smallest_words=2 * MOST_SLOTS, is_exact=True)
    elif is_large(model):
        # Even an empty slot is dear, and so more shapes are worth their compiles.
        single_rows = tuple(BatchShape(1, time) for time in (16, 48, 128, 512))
        tuning = common(words, overhead_rows=0.25, smallest_words=512, small_shapes=single_rows)
    else:
        tuning = common(
            words,
            overhead_rows=3,
            # Real text has a few sentences just past the shortest row, and hardly any far past it.
            row_lengths=(SHORTEST, 2 * SHORTEST, LONGEST),
            smallest_words=2048,
            shapes_for_large_input=1,
            # One for a sentence, and one that serves both a document and a long sentence.
            small_shapes=(BatchShape(1, 64), BatchShape(2, 2 * SHORTEST)),
        )
    # A slow model takes small pieces, or its output would come only rarely.
    least = 2**13 if is_large(model) else tuning.piece_words
    return replace(tuning, piece_words=max(least, tuning.batch_words))


def for_accelerator(model: Model, device_bytes: int, batch_words: int | None = None) -> Tuning:
    """Return the tuning for a GPU or a TPU with so many bytes free.

    A batch takes at most a quarter of them, since the next one starts before it ends.
    """
    room = min(device_bytes // _bytes_per_word(model), memory_bytes() // _HOST_BYTES)
    fitting = max(_FEWEST_WORDS, room // 4)
    words = batch_words or min(_MOST_WORDS, 2 ** (fitting.bit_length() - 1))
    smallest, shrink = (1024, 4) if is_large(model) else (max(1, words // 8), 8)
    tuning = Tuning(
        words,
        free_width=1,
        overhead_rows=0,
        row_lengths=_row_lengths(model),
        smallest_words=smallest,
        shrink=shrink,
        # A call with one document would otherwise pad, send and fetch an eighth of a full batch.
        small_shapes=(_DOCUMENT,) if smallest > _DOCUMENT.rows * _DOCUMENT.time else (),
        unroll=ACCELERATOR_UNROLL,
        merges_requests=True,
    )
    # The host binds here, so it spends some memory to send half as many messages.
    return replace(tuning, piece_words=min(words, 2 * tuning.piece_words))


def tuning_for(
    model: Model, devices: Sequence[Any], batch_words: int | None, precision: str
) -> Tuning:
    """Return the tuning for some devices of one kind. Its batches fit the fullest of them."""
    if devices[0].platform == "cpu":
        return for_cpu(model, batch_words, is_exact=precision == "float32")
    return for_accelerator(model, min(map(free_bytes, devices)), batch_words)


def unrolled(unroll: int, time: int) -> int:
    """Return the steps in a turn of a loop over rows of some length.

    Long rows are few, so on an accelerator their launches are all that they cost, and they take more.
    """
    return 2 * unroll if unroll > 1 and time > SHORTEST else unroll


def _row_lengths(model: Model) -> tuple[int, ...]:
    """Return the lengths that a model's rows can have.

    A recurrent layer stops at the last word, so two do. Attention costs the square of a row's length.
    """
    if model.vocabulary.encoder:
        return SHORTEST, 512, LONGEST, 8192, MOST_SLOTS
    return SHORTEST, LONGEST


def prefers_bfloat16(model: Model, platform: str) -> bool:
    """Tell whether bfloat16 is quicker on this kind of device, and costs the model no accuracy."""
    is_harmless = model.measures.get("bfloat16_las_cost", np.inf) < BFLOAT16_TOLERANCE
    pays = platform != "cpu" or has_bfloat16()
    return bool(is_harmless and pays)


def is_large(model: Model) -> bool:
    """Tell whether a model is a transformer or a wide network, whose time goes into large products.

    The tuning for small models counts on loops that stop at the last word, which no transformer has.
    """
    return bool(model.vocabulary.encoder) or _bytes_per_word(model) > _SMALL_MODEL_BYTES


def cpu_options(model: Model, rows: int) -> dict[str, Any]:
    """Return the options for XLA's CPU compiler, for a batch with so many rows."""
    options: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
    if is_large(model):
        return options
    if rows <= _FEW_ROWS:  # It has so little to compute that quick compiling counts for more.
        options |= _quick_options()
    return options | _FOR_SMALL_MODELS


def training_options(platform: str, is_quick: bool = False) -> dict[str, Any]:
    """Return the compiler's options for a small network's training step.

    `is_quick` is for a program that runs so seldom that the time to compile it counts for more.
    """
    if platform != "cpu":
        return {}
    options = _FOR_SMALL_MODELS | {
        "xla_cpu_prefer_vector_width": 512,
        # An order that needs less memory keeps more of a step in the cache.
        "xla_cpu_enable_concurrency_optimized_scheduler": False,
    }
    return options | _quick_options() if is_quick else options


def _quick_options() -> dict[str, Any]:
    options: dict[str, Any] = {"xla_backend_optimization_level": 1}
    # Later releases lack the older, quicker emitters.
    if version("jaxlib").startswith("0.10."):
        options["xla_cpu_use_fusion_emitters"] = False
    return options


def _bytes_per_word(model: Model) -> int:
    """Return a rough bound on the device memory that one slot takes at any moment."""
    config, encoder = model.config, model.vocabulary.encoder
    floats = 24 * config.hidden_size + 8 * config.dense_size
    if config.scorer == "biaffine":
        floats += 2 * config.pair_size**2
    if encoder:
        floats += 2 * encoder["inner_width"] + 6 * encoder["width"] + 1024 * encoder["heads"]
    return 4 * floats
