import warnings

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from swiftjax.support.compile_cache import use_compile_cache


@pytest.fixture(params=["ours", "named by the user"])
def cache(request, tmp_path, monkeypatch):
    names = ("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs")
    old = {name: jax.config.values[name] for name in names}
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda _: str(tmp_path))
    jax.config.update(names[0], None if request.param == "ours" else str(tmp_path))
    use_compile_cache()
    jax.config.update(names[1], 0)
    reset_cache()
    yield tmp_path
    for name, value in old.items():
        jax.config.update(name, value)
    reset_cache()


@pytest.mark.parametrize("kept_bytes", [0, 100])
def test_a_truncated_entry_is_replaced_without_a_warning(cache, kept_bytes):
    def compile_and_run():
        assert jax.jit(lambda x: x * 3 + 1)(np.int32(2)) == 7

    compile_and_run()
    (entry,) = cache.glob("*lambda*-cache")
    entry.write_bytes(entry.read_bytes()[:kept_bytes])
    with warnings.catch_warnings(action="error"):
        compile_and_run()
        repaired = entry.stat()
        compile_and_run()
    assert repaired.st_size > kept_bytes
    assert entry.stat().st_mtime_ns == repaired.st_mtime_ns
