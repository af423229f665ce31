import json
import os
import sys
from pathlib import Path

import jax
import pytest

import swiftjax
from swiftjax import evaluate, parse
from swiftjax.model.registry import ENCODERS, FEATURES, SCORERS, SYSTEMS
from swiftjax.support.user_code import unload_files
from tests.helpers import SAMPLE, TINY, run

SHARED = Path(os.environ.get("SWIFTJAX_SHARED", Path(__file__).parents[2] / "shared"))


def pytest_collection_modifyitems(items):
    """Start the longest files first, so that neither worker is left running one alone."""
    names = "training sweep ray accelerator splitting package alternatives release parser systems"
    first = [f"test_{name}.py" for name in names.split()]
    items.sort(
        key=lambda item: first.index(item.path.name) if item.path.name in first else len(first)
    )


@pytest.fixture(scope="module")
def quick_compiles():
    """For modules whose time goes into compiling tiny programs, and that compare no exact bits."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        jax.config.update("jax_disable_most_optimizations", True)
        yield
        jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def own_registries(monkeypatch):
    """Forget what a test registers and imports."""
    import swiftjax.model.network  # noqa: F401  It registers the built-in ones.

    monkeypatch.setattr(sys, "path", [*sys.path])
    for registry in (SYSTEMS, FEATURES, ENCODERS, SCORERS):
        monkeypatch.setattr(registry, "_things", dict(registry._things))
        monkeypatch.setattr(registry, "_sources", dict(registry._sources))
    yield
    unload_files()


@pytest.fixture(scope="session", autouse=True)
def private_compile_cache(tmp_path_factory):
    """Let all tests share compiled programs, without touching the user's own cache."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(base / "cache"))
        # JAX's own cache serves what the tests themselves compile.
        jax.config.update("jax_compilation_cache_dir", str(base / "cache" / "swiftjax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
        yield


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "treebanks").is_dir():
        pytest.skip("needs the UD treebanks in ../shared/treebanks, or under $SWIFTJAX_SHARED")
    return SHARED


@pytest.fixture(scope="session")
def ewt(shared):
    return lambda split: shared / "treebanks" / "en_ewt" / f"en_ewt-ud-{split}.conllu"


@pytest.fixture(scope="session")
def latin(shared):
    return shared / "treebanks" / "la_perseus" / "la_perseus-ud-train.conllu"


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished run of a very small model on the sample, on two CPU devices."""
    folder = tmp_path_factory.mktemp("runs") / "tiny"
    return folder, run("train", "--train", SAMPLE, "--out", folder, *TINY, "--devices", 2)


@pytest.fixture(scope="session")
def parser():
    return swiftjax.load()


@pytest.fixture(scope="module")
def accurate():
    try:
        return swiftjax.load("en-accurate")
    except swiftjax.SwiftjaxError as error:
        if "Hugging Face Hub" not in str(error):
            raise
        pytest.skip("needs the Hugging Face Hub")


@pytest.fixture
def parsed(capsysbinary):
    """Call `parse` in this process, and return its output and its notices."""

    def call(*arguments):
        parse.main([*map(str, arguments)])
        return [text.decode() for text in capsysbinary.readouterr()]

    return call


@pytest.fixture
def scores(capsys):
    def call(*arguments):
        evaluate.main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return call
