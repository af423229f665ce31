"""Adam, and the schedules of its learning rate."""

from collections.abc import Sequence
from itertools import accumulate

import jax.numpy as jnp
import optax

from swiftjax.config import Config

_WARM_UP_SHARE = 0.03


def make_schedule(config: Config, steps: Sequence[int]) -> optax.Schedule:
    """Return the learning rate by step, given the number of steps in each epoch."""
    if config.schedule == "halving":
        ends = list(accumulate(steps))
        halvings = jnp.array([0, *ends][config.halve_after :: config.halve_every], jnp.int32)
        return lambda step: config.learning_rate * 0.5 ** jnp.sum(step >= halvings)
    total = sum(steps)
    warm_up = max(1.0, _WARM_UP_SHARE * total)
    return lambda step: (
        config.learning_rate * jnp.minimum((step + 1) / warm_up, (total - step) / total)
    )


def make_optimizer(config: Config, steps: Sequence[int]) -> optax.GradientTransformation:
    adam = optax.adamw(
        make_schedule(config, steps), b2=config.beta2, weight_decay=config.weight_decay
    )
    return (
        optax.chain(optax.clip_by_global_norm(config.clip_norm), adam) if config.clip_norm else adam
    )
