"""The numeric hyperparameters. They enter a step as data, so that runs can share its program."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from swiftjax.config import Config
from swiftjax.model.dropout import Rates
from swiftjax.model.schedule import rise_and_fall

_WARM_UP_SHARE = 0.03
_LEAST_STEPS = 2**14
"""Arrays by step are padded, so that most runs have one shape."""

ByStep = Float[np.ndarray, " steps"]


class Numbers(NamedTuple):
    """A run's numeric hyperparameters, as arrays. None turns a feature off."""

    seed: Any
    first_epoch_steps: Any
    learning_rates: ByStep
    encoder_rates: ByStep | None
    decayed: ByStep
    """The logarithm of what weight decay has left of a weight before each step."""
    dropout: Rates
    beta2: Any
    weight_decay: Any
    clip_norm: Any
    average_decay: Any
    local_weight: Any
    explore_rate: Any

    @classmethod
    def of(cls, config: Config, steps: Sequence[int]) -> Self:
        """Return the numbers for a run whose epochs have so many `steps` each."""
        total = sum(steps)
        step = np.arange(max(_LEAST_STEPS, 2 ** total.bit_length())).clip(max=total)
        if config.schedule == "halving":
            halvings = np.cumsum([0, *steps])[config.halve_after :: config.halve_every]
            rates = config.learning_rate * 0.5 ** halvings.searchsorted(step, "right")
        else:
            rates = rise_and_fall(config.learning_rate, _WARM_UP_SHARE, total)(step)
        encoder_schedule = rise_and_fall(
            config.encoder_learning_rate, config.encoder_warm_up, total
        )
        dropout = config.dropout, config.word_dropout, config.encoder_dropout
        return cls(
            seed=np.int32(config.seed),
            first_epoch_steps=np.int32(steps[0]),
            learning_rates=rates.astype(np.float32),
            encoder_rates=encoder_schedule(step).astype(np.float32) if config.encoder else None,
            decayed=(-config.weight_decay * (rates.cumsum() - rates)).astype(np.float32),
            dropout=Rates(*map(_unless_zero, dropout)),
            beta2=np.float32(config.beta2),
            weight_decay=np.float32(config.weight_decay),
            clip_norm=_unless_zero(config.clip_norm),
            average_decay=_unless_zero(config.average_decay),
            local_weight=_unless_zero(config.share_of_local_loss),
            explore_rate=np.float32(config.explore_rate) if config.explore else None,
        )


def _unless_zero(number: float) -> np.float32 | None:
    return np.float32(number) if number else None
