"""The optimizer: AdamW, with its own learning rate for a pretrained encoder."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

from swiftjax.training.numbers import ByStep, Numbers


def make_optimizer(numbers: Numbers) -> optax.GradientTransformation:
    def adam(rates: ByStep) -> optax.GradientTransformation:
        return optax.adamw(
            lambda step: jnp.asarray(rates)[step],
            b2=numbers.beta2,
            weight_decay=numbers.weight_decay,
        )

    optimizer = adam(numbers.learning_rates)
    if numbers.encoder_rates is not None:
        groups = {"pretrained": adam(numbers.encoder_rates), "new": optimizer}
        optimizer = optax.partition(groups, partial(jax.tree.map_with_path, _origin))
    if numbers.clip_norm is not None:
        return optax.chain(optax.clip_by_global_norm(numbers.clip_norm), optimizer)
    return optimizer


def _origin(path: tuple[Any, ...], _: Any) -> str:
    """Return the group of a weight, by its path in the network."""
    return "pretrained" if path[0].key == "embedding" else "new"
