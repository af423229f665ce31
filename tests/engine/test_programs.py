"""What is compiled, and what is shared and kept."""

from dataclasses import replace
from functools import lru_cache

import pytest

from swiftjax import Parser
from swiftjax.engine import program_cache
from swiftjax.engine.device_batch import empty_batch
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.tuning import BatchShape
from swiftjax.support.compile_cache import Program
from tests.helpers import python, random_model

pytestmark = pytest.mark.usefixtures("quick_compiles")
MODEL = random_model("ah", scorer="factored", tag_columns=("upos", "xpos"))


@pytest.fixture
def loaded(monkeypatch):
    """Start with no program in memory. Return a function that names those loaded since its last call."""
    names, kind = [], program_cache._StageProgram

    def noted(program, model, stage, *arrays, load=kind._load_or_compile):
        names.append(stage.name)
        return load(program, model, stage, *arrays)

    monkeypatch.setattr(kind, "_load_or_compile", noted)
    monkeypatch.setattr(program_cache, "_stage_program", lru_cache(128)(kind))
    return lambda: [names.pop(0) for _ in range(len(names))]


def test_sizes_share_a_program_and_an_option_compiles_only_its_stage(loaded):
    parser = Parser(MODEL)
    sentences = [[["a"]], [["a"] * 30], [["a"] * 64]]
    documents = [[["a"] * 65], [["a"] * 10] * 40, [["a"] * 128] * 4, [["a"] * 200]]
    for first, *others in (sentences, documents):
        parser.parse(first)
        assert loaded() == ["the encoder", "the search", "the tagger"]
        for call in others:
            parser.parse(call)
        assert loaded() == []
    parser.parse([["a"]], tags="upos")
    assert loaded() == ["the tagger"]
    parser.parse([["a"]], beam=2)
    assert loaded() == ["the search"]


@pytest.mark.parametrize(
    ("settings", "words", "is_shared"),
    [
        ({"epochs": 3, "learning_rate": 0.5, "seed": 4, "dropout": 0.4}, {}, True),
        ({}, {"features": {name: ["z"] for name in MODEL.config.features}}, True),
        ({"system": "asd"}, {}, False),
        ({"objective": "global"}, {}, False),
        ({}, {"root_labels": ["a"]}, False),
        ({}, {"once_only": ["a"]}, False),
    ],
)
def test_a_key_holds_just_what_changes_a_program(settings, words, is_shared):
    config, vocabulary = replace(MODEL.config, **settings), replace(MODEL.vocabulary, **words)
    other = replace(MODEL, config=config, vocabulary=vocabulary)
    assert (other.structure == MODEL.structure) == is_shared


def test_a_program_that_has_left_memory_comes_back_from_disk(loaded, monkeypatch):
    monkeypatch.setattr(program_cache, "_stage_program", lru_cache(2)(program_cache._StageProgram))
    first, second = (Parser(MODEL).parse([["a", "b"]]) for _ in range(2))
    assert (first, len(loaded())) == (second, 6)


def test_a_compile_that_failed_is_tried_again(loaded, monkeypatch):
    def fail(*_):
        raise RuntimeError("no luck")

    with monkeypatch.context() as patch:
        patch.setattr(Program, "load", lambda *_: None)
        patch.setattr(Program, "compile", fail)
        with pytest.raises(RuntimeError, match="no luck"):
            Parser(MODEL).parse([["a"]])
    assert Parser(MODEL).parse([["a"]])[0].heads == [0]


@pytest.mark.slow
def test_nothing_is_compiled_after_a_warm_up(loaded):
    Parser(MODEL, batch_words=512).warm_up(confidence=True)
    assert loaded()
    for length in (1, 17, 128):
        for count in (1, 2, 700):
            Parser(MODEL, batch_words=512).parse([["a"] * length] * count, confidence=True)
    assert loaded() == []


@pytest.mark.slow
def test_devices_and_processes_share_a_program_and_damage_is_mended(tmp_path):
    script = """
import sys, jax, swiftjax
parser, compiles = swiftjax.load(), []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **about: "backend_compile" in event and compiles.append(about["fun_name"])
)
before = dict(jax.config.values)
for device in reversed(jax.devices()):
    assert swiftjax.Parser(parser.model, devices=[device]).parse([["Gulls", "cry"]])[0].heads == [2, 0]
assert before == jax.config.values and not before["jax_compilation_cache_dir"]
print(sum("program" in name for name in compiles), "flax" in sys.modules)
"""

    def compiles():
        return python(script, XDG_CACHE_HOME=str(tmp_path), JAX_NUM_CPU_DEVICES="3").split()

    assert [compiles(), compiles()] == [["3", "True"], ["0", "False"]]
    program, *others = tmp_path.glob("swiftjax/*")
    program.write_bytes(program.read_bytes()[:-100])
    assert [len(others), compiles(), compiles()] == [2, ["1", "True"], ["0", "False"]]


@pytest.mark.slow
def test_a_program_that_jaxs_own_cache_could_give_is_never_saved_broken(loaded):
    """The tests have JAX's cache on. These two models have two keys, and one program."""
    second = replace(MODEL, vocabulary=replace(MODEL.vocabulary, root_labels=["root"] * 2))
    for model in (MODEL, second, second):
        program_cache._stage_program.cache_clear()
        assert Parser(model).parse([["a"]])[0].heads == [0]


def test_a_stage_may_be_compiled_already_while_the_one_before_it_is_not():
    model = random_model("asw", labels=("only", "here"))
    engine, shape = Engine(model), BatchShape(2, 16)
    for distinct_words in (16, 32):  # Only the encoder's program depends on it.
        batch = empty_batch(shape, distinct_words, len(model.config.features), False)
        (found,) = engine.launch(batch, [engine.search()])
        assert found["upos"].shape == shape
