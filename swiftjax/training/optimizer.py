"""Adam, and the schedules of its learning rate."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import optax

from swiftjax.config import Config
from swiftjax.model.schedule import rise_and_fall

_WARM_UP_SHARE = 0.03


def make_schedule(config: Config, steps: Sequence[int]) -> optax.Schedule:
    """Return the learning rate by step, given the number of steps in each epoch."""
    if config.schedule == "halving":
        ends = list(accumulate(steps))
        halvings = jnp.array([0, *ends][config.halve_after :: config.halve_every], jnp.int32)
        return lambda step: config.learning_rate * 0.5 ** jnp.sum(step >= halvings)
    return rise_and_fall(config.learning_rate, _WARM_UP_SHARE, sum(steps))


def make_optimizer(config: Config, steps: Sequence[int]) -> optax.GradientTransformation:
    adam = partial(optax.adamw, b2=config.beta2, weight_decay=config.weight_decay)
    optimizer = adam(make_schedule(config, steps))
    if config.encoder:
        gentle = rise_and_fall(config.encoder_learning_rate, config.encoder_warm_up, sum(steps))
        optimizer = optax.partition(
            {"pretrained": adam(gentle), "new": optimizer}, partial(jax.tree.map_with_path, _origin)
        )
    if config.clip_norm:
        return optax.chain(optax.clip_by_global_norm(config.clip_norm), optimizer)
    return optimizer


def _origin(path: tuple[Any, ...], _: Any) -> str:
    return "pretrained" if path[0].key == "embedding" else "new"
