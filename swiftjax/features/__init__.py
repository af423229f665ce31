"""Words to arrays."""

from swiftjax.features.registry import register

__all__ = ["register"]
