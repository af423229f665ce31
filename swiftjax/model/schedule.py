"""The learning rate of a network that trains for a known number of steps."""

import jax.numpy as jnp
import optax


def rise_and_fall(peak: float, warm_up_share: float, total: int) -> optax.Schedule:
    warm_up = max(1.0, warm_up_share * total)
    return lambda step: peak * jnp.minimum((step + 1) / warm_up, (total - step) / total)
