"""Dropout whose masks depend on each word's identity, not on where the word lies in a batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt32

_MAX_DRAWS = 256
"""The number of masks that one `Noise` can draw before its seeds repeat."""


class Rates(NamedTuple):
    """Dropout probabilities, which may be traced values. None turns that kind of dropout off."""

    units: Any = None
    """For the units of our own layers."""
    words: Any = None
    """For whole words or subwords, which are replaced by the unknown one."""
    pretrained_units: Any = None
    """For the units of a pretrained encoder."""


class Dice(NamedTuple):
    """A training step's random key and dropout rates, from which it makes `Noise`."""

    key: PRNGKeyArray
    rates: Rates

    def noise(self, identities: Int[ArrayLike, "*items"]) -> "Noise":
        """Return a source of masks for items with these integer identities."""
        return Noise(self.key, jnp.asarray(identities), self.rates)


class Noise:
    """A source of random masks for items with integer identities, such as training words.

    A word gets the same masks on any number of devices. The bits come from a short integer hash,
    which XLA fuses into its neighbours, where `jax.random` would be a large part of a CPU step.
    """

    def __init__(self, key: PRNGKeyArray, identities: Int[Array, "*items"], rates: Rates) -> None:
        self.rates = rates
        self._seeds = jax.random.bits(key, (_MAX_DRAWS,), jnp.uint32)
        self._identities = identities.astype(jnp.uint32)
        self._draws = 0

    def keep(self, rate: Any, width: int) -> Bool[Array, "*items width"]:
        """Draw a fresh mask that is False with probability `rate`."""
        return self._bits(width) >= jnp.uint32(rate * 2.0**32)

    def uniform(self) -> Float[Array, "*items"]:
        """Draw a fresh number from 0 up to 1 for each item."""
        return (self._bits(1)[..., 0] >> 8) / 2**24

    def _bits(self, width: int) -> UInt32[Array, "*items width"]:
        """Draw `width` random integers for each item, with the next seed."""
        seed = self._seeds[self._draws % _MAX_DRAWS]
        self._draws += 1
        units = _mix(jnp.arange(width, dtype=jnp.uint32) + seed)
        return _mix(_mix(self._identities ^ seed)[..., None] + units)


def dropout(
    x: Float[Array, "*items width"], noise: Noise | None, of: str = "units"
) -> Float[Array, "*items width"]:
    """Apply dropout to `x`, or return it unchanged if `noise` is None, as it is outside training.

    `of` names the field of `Rates` to use.
    """
    rate = None if noise is None else getattr(noise.rates, of)
    if noise is None or rate is None:
        return x
    return jnp.where(noise.keep(rate, x.shape[-1]), x * (1 / (1 - rate)), 0)


def _mix(bits: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """Scramble bits with the constants of MurmurHash3's last stage."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
