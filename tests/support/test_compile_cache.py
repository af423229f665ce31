import jax
import numpy as np
import pytest

from swiftjax.support.compile_cache import cached_jit
from tests.helpers import python


@pytest.fixture
def entries(tmp_path):
    old = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield lambda: {path: path.stat().st_ino for path in tmp_path.glob("program-*[0-9a-f]")}
    jax.config.update("jax_compilation_cache_dir", old)


def scaled(factor, array=(1, 2)):
    function = cached_jit(lambda name, x: {name: x * factor}, static_argnums=(0,))
    return function("found", np.array(array, np.int32))["found"].tolist()


def test_a_program_is_found_again_by_its_text(entries):
    assert scaled(3) == [3, 6]
    first = entries()
    assert (scaled(3, [5, 6]), len(first), entries()) == ([15, 18], 1, first)
    assert (scaled(4), scaled(3, [1]), len(entries())) == ([4, 8], [3], 3)


def test_large_constants_are_never_taken_from_another_program(entries):
    for start in (0, 1):
        table = np.arange(start, start + 5000, dtype=np.int32)
        assert cached_jit(lambda x, table=table: x + table)(np.int32(1))[0] == start + 1
        nested = jax.jit(lambda x, table=table: jax.lax.map(lambda one: one + table, x))
        assert cached_jit(nested)(np.ones(1, np.int32))[0, 0] == start + 1


@pytest.mark.parametrize("kept_bytes", [0, 100])
def test_a_truncated_entry_is_replaced(entries, kept_bytes):
    scaled(3)
    (entry,) = entries()
    entry.write_bytes(entry.read_bytes()[:kept_bytes])
    assert (scaled(3), entry.stat().st_size > kept_bytes) == ([3, 6], True)


@pytest.mark.parametrize("has_disk", ["true", "false"])
def test_a_program_for_one_device_runs_on_another(has_disk, tmp_path):
    script = """
import jax, numpy as np
from swiftjax.support.compile_cache import Program, renamed
first, second = jax.devices("cpu")
table = np.arange(5000, dtype=np.int32)
lowered = jax.jit(renamed(lambda x: x + table)).lower(jax.device_put(np.int32(0), first))
program = Program("key", first)
program.compile(lowered, [first])
moved = program.load([second], lowered.in_tree, lowered.out_tree)
found = moved(jax.device_put(np.int32(2), second))
print(found.devices() == {second}, np.array_equal(found, table + 2))
"""
    settings = {"JAX_NUM_CPU_DEVICES": "2", "JAX_ENABLE_COMPILATION_CACHE": has_disk}
    assert python(script, XDG_CACHE_HOME=str(tmp_path), **settings).split() == ["True", "True"]
    assert bool(list(tmp_path.glob("swiftjax/*"))) == (has_disk == "true")


def test_a_loaded_programs_results_have_the_types_of_a_compiled_ones():
    compiled, loaded = (cached_jit(lambda x: x * 41)(np.ones((2, 3), "f")) for _ in range(2))
    assert jax.typeof(loaded) == jax.typeof(compiled)
