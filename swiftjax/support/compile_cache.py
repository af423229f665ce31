"""JAX's cache of compiled programs: where it is, and mending it."""

from typing import Any

import jax
import platformdirs
from jax._src import compilation_cache

_read_entry = compilation_cache.get_executable_and_time


def use_compile_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX was told of another place."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("swiftjax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    # JAX has no public hook for this, and checking every entry beforehand would slow the start.
    compilation_cache.get_executable_and_time = _read_or_remove_entry


def _read_or_remove_entry(cache_key: str, *arguments: Any, **keywords: Any) -> Any:
    """JAX writes an entry in place and never replaces one, so a kill can spoil it for good."""
    try:
        return _read_entry(cache_key, *arguments, **keywords)
    except Exception as error:
        cache: Any = compilation_cache._cache
        try:
            (cache._path / f"{cache_key}-cache").unlink(missing_ok=True)
        except Exception:
            raise error from None  # JAX then warns of it.
        return None, None
