"""The sizes and the precision that suit a model on a device."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from swiftjax.storage.models import Model
from swiftjax.support.machine import has_bfloat16, memory_bytes

BFLOAT16_TOLERANCE = 0.05
"""The most dev LAS that bfloat16 may cost a model before `auto` stops choosing it."""
_MOST_WORDS = 2**20
_MOST_EXACT_WORDS = 2**14
"""Even one word fills such a batch, and a larger one is no faster."""
_UNKNOWN_MEMORY = 16 * 2**30
_BYTES_OF_CONLLU = 64
"""For a word."""

_FOR_SMALL_MODELS = {
    # The library is quick at products alone. Whatever else it takes, XLA can no longer fuse.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # Sharing such small operations between cores costs more than it gains. Each takes its own batch.
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


@dataclass(frozen=True)
class Tuning:
    batch_words: int
    free_width: int
    """A wider beam gets a smaller batch, in proportion."""
    overhead_words: int
    """A batch of no words takes as long as this many more would."""
    unroll: int
    window_words: int
    """How many words a thread takes at a time."""
    is_exact: bool = False
    """Whether rows of one length have one shape, so that not even rounding depends on the input's size."""
    smallest_step: int = 1024
    """Below this many slots, the only shapes are single rows."""

    def words_at(self, beam: int) -> int:
        return max(1, self.batch_words * self.free_width // max(beam, self.free_width))


def for_cpu(model: Model, batch_words: int | None = None, is_exact: bool = False) -> Tuning:
    words = batch_words or (2048 if is_exact or is_large(model) else 6144)
    words = min(words, _MOST_EXACT_WORDS) if is_exact else words
    tuning = Tuning(
        words, 4, overhead_words=256, unroll=1, window_words=max(2**15, words), is_exact=is_exact
    )
    if model.vocabulary.encoder:
        # A transformer takes seconds over a batch, so a last one that is mostly padding is dear.
        return replace(tuning, overhead_words=32, smallest_step=512)
    return tuning


def for_accelerator(
    model: Model, device_bytes: int, streams: int, batch_words: int | None = None
) -> Tuning:
    """A batch takes at most a quarter of the device, since the next one starts before it ends."""
    fitting = max(1, device_bytes // 4 // _bytes_per_word(model))
    words = batch_words or min(_MOST_WORDS, 2 ** (fitting.bit_length() - 1))
    # On the host a window swells about tenfold, and each stream has three under way.
    window = max(2**15, min(words, memory_bytes() // (64 * streams * _BYTES_OF_CONLLU)))
    return Tuning(words, free_width=1, overhead_words=words // 8, unroll=4, window_words=window)


def tuning_for(
    model: Model, device: Any, streams: int, batch_words: int | None, precision: str
) -> Tuning:
    if device.platform == "cpu":
        return for_cpu(model, batch_words, is_exact=precision == "float32")
    memory = (device.memory_stats() or {}).get("bytes_limit", _UNKNOWN_MEMORY)
    return for_accelerator(model, memory, streams, batch_words)


def prefers_bfloat16(model: Model, platform: str) -> bool:
    is_harmless = model.measures.get("bfloat16_las_cost", np.inf) < BFLOAT16_TOLERANCE
    pays = platform != "cpu" or has_bfloat16()
    return bool(is_harmless and pays)


def is_large(model: Model) -> bool:
    return _bytes_per_word(model) > 2**13


def cpu_options(model: Model) -> dict[str, Any]:
    """For XLA's compiler."""
    options: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
    return options | ({} if is_large(model) else _FOR_SMALL_MODELS)


def _bytes_per_word(model: Model) -> int:
    """A rough bound on the floats that a slot holds at once."""
    config, encoder = model.config, model.vocabulary.encoder
    floats = 24 * config.hidden_size + 8 * config.dense_size
    if config.scorer == "biaffine":
        floats += 2 * config.pair_size**2
    if encoder:
        floats += 2 * encoder["inner_width"] + 6 * encoder["width"] + 1024 * encoder["heads"]
    return 4 * floats
