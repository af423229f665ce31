"""The sizes and the precision that suit a model on a device."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from swiftjax.storage.models import Model
from swiftjax.support.machine import has_bfloat16, memory_bytes

BFLOAT16_TOLERANCE = 0.05
"""The most dev LAS that bfloat16 may cost a model before `auto` stops choosing it."""
SHORTEST, LONGEST = 128, 2048
"""Rows for most sentences, and for the words of any. Only subwords need longer ones."""
MOST_SLOTS = 32768
ACCELERATOR_UNROLL = 4
_MOST_WORDS = 2**20
_MOST_EXACT_WORDS = 2**14
"""Even one word fills such a batch, and a larger one is no faster."""
_UNKNOWN_MEMORY = 16 * 2**30
_HOST_BYTES = 2**10
"""For each word that is under way, in all the steps."""

_FOR_SMALL_MODELS = {
    # The library is quick at products alone. Whatever else it takes, XLA can no longer fuse.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # Sharing such small operations between cores costs more than it gains. Each takes its own batch.
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


class BatchShape(NamedTuple):
    rows: int
    time: int


@dataclass(frozen=True)
class Tuning:
    batch_words: int
    free_width: int
    """A wider beam gets a smaller batch, in proportion."""
    overhead_rows: float
    """A batch of no rows takes as long as this many more would."""
    row_lengths: tuple[int, ...]
    """A sentence goes in the shortest that holds it."""
    smallest_words: int
    shrink: int = 4
    """Each shape has so many times fewer rows than the last, down to `smallest_words`."""
    single_rows: tuple[int, ...] = ()
    """The lengths of the shapes that have one row."""
    unroll: int = 1
    piece_words: int = 2**15
    """The host takes so many at a time. More would outgrow a core's cache."""
    gathers: bool = False
    """Whether several of the host's pieces go into one batch."""
    is_exact: bool = False
    """Whether rows of one length have one shape, so that not even rounding depends on the input's size."""

    def words_at(self, beam: int) -> int:
        return max(1, self.batch_words * self.free_width // max(beam, self.free_width))

    def shapes(self, time: int, beam: int) -> list[BatchShape]:
        """Return those for sentences that need rows of one length, from the largest down."""
        rows = [-(-self.words_at(beam) // time)]
        while rows[-1] // self.shrink * time >= self.smallest_words:
            rows.append(rows[-1] // self.shrink)
        return [BatchShape(count, time) for count in rows]

    def cost(self, shape: BatchShape, slots: int) -> float:
        """About how long it takes to run so many slots in batches of one shape."""
        return (
            -(-slots // (shape.rows * shape.time)) * (shape.rows + self.overhead_rows) * shape.time
        )

    def table_sizes(self, shape: BatchShape) -> tuple[int, ...]:
        """For the distinct words of a batch. The first holds most texts, and the last any."""
        slots = shape.rows * shape.time
        return (slots,) if slots < 2**12 or self.is_exact else (slots // 2, slots)

    def table_size(self, shape: BatchShape, distinct: int) -> int:
        return next(size for size in self.table_sizes(shape) if size >= distinct)


def for_cpu(model: Model, batch_words: int | None = None, is_exact: bool = False) -> Tuning:
    rows, words = (
        _row_lengths(model),
        batch_words or (2048 if is_exact or is_large(model) else 6144),
    )
    if is_exact:
        tuning = Tuning(min(words, _MOST_EXACT_WORDS), 8, 0, rows, 2 * MOST_SLOTS, is_exact=True)
    elif is_large(
        model
    ):  # Even an empty slot is dear, and so more shapes are worth their compiles.
        tuning = Tuning(words, 8, 0.25, rows, 512, single_rows=(16, 48, 128, 512))
    else:
        tuning = Tuning(words, 8, 12, rows, 6144, single_rows=(256,))
    least = 2**13 if is_large(model) else tuning.piece_words  # Or output would come only rarely.
    return replace(tuning, piece_words=max(least, tuning.batch_words))


def for_accelerator(model: Model, device_bytes: int, batch_words: int | None = None) -> Tuning:
    """A batch takes at most a quarter of the device, since the next one starts before it ends."""
    fitting = max(
        1, min(device_bytes // _bytes_per_word(model), memory_bytes() // _HOST_BYTES) // 4
    )
    words = batch_words or min(_MOST_WORDS, 2 ** (fitting.bit_length() - 1))
    smallest, shrink = (1024, 4) if is_large(model) else (words // 8, 8)
    tuning = Tuning(
        words, 1, 0, _row_lengths(model), smallest, shrink, unroll=ACCELERATOR_UNROLL, gathers=True
    )
    # The host binds here, so it spends some memory to send half as many messages.
    return replace(tuning, piece_words=min(words, 2 * tuning.piece_words))


def tuning_for(model: Model, device: Any, batch_words: int | None, precision: str) -> Tuning:
    if device.platform == "cpu":
        return for_cpu(model, batch_words, is_exact=precision == "float32")
    memory = (device.memory_stats() or {}).get("bytes_limit", _UNKNOWN_MEMORY)
    return for_accelerator(model, memory, batch_words)


def unrolled(unroll: int, time: int) -> int:
    """Long rows are few, so on an accelerator their launches are all that they cost."""
    return 2 * unroll if unroll > 1 and time > SHORTEST else unroll


def _row_lengths(model: Model) -> tuple[int, ...]:
    """A recurrent layer stops at the last word, but attention costs the square of a row's length."""
    return (
        (SHORTEST, 512, LONGEST, 8192, MOST_SLOTS)
        if model.vocabulary.encoder
        else (SHORTEST, LONGEST)
    )


def prefers_bfloat16(model: Model, platform: str) -> bool:
    is_harmless = model.measures.get("bfloat16_las_cost", np.inf) < BFLOAT16_TOLERANCE
    pays = platform != "cpu" or has_bfloat16()
    return bool(is_harmless and pays)


def is_large(model: Model) -> bool:
    return _bytes_per_word(model) > 2**13


def cpu_options(model: Model, rows: int) -> dict[str, Any]:
    """For XLA's compiler."""
    options: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
    if is_large(model):
        return options
    if rows == 1:  # It has so little to compute that quick compiling counts for more.
        options["xla_backend_optimization_level"] = 1
        if version("jaxlib").startswith(
            "0.10."
        ):  # Later releases lack the older, quicker emitters.
            options["xla_cpu_use_fusion_emitters"] = False
    return options | _FOR_SMALL_MODELS


def _bytes_per_word(model: Model) -> int:
    """A rough bound on the floats that a slot holds at once."""
    config, encoder = model.config, model.vocabulary.encoder
    floats = 24 * config.hidden_size + 8 * config.dense_size
    if config.scorer == "biaffine":
        floats += 2 * config.pair_size**2
    if encoder:
        floats += 2 * encoder["inner_width"] + 6 * encoder["width"] + 1024 * encoder["heads"]
    return 4 * floats
