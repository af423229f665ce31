"""Batches, memory, precision and the cache of compiled programs."""

import gc
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from dataclasses import replace

import jax
import numpy as np
import pytest

import swiftjax
from swiftjax import Parser, SwiftjaxError
from swiftjax.engine import program_cache, tuning
from swiftjax.engine.dispatch import Engine
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import BUNDLED, load_model
from swiftjax.support.ordered_map import ordered_map
from tests.helpers import DATA, SAMPLE, batch_of, random_model

SENTENCES = [tree.forms for tree in read_trees(SAMPLE)]
MODEL = load_model(BUNDLED)


def shapes(sentences, beam=1, **options):
    batches = Engine(MODEL, **options).lay_out(batch_of(sentences), beam)
    return [placed.batch.places.shape for placed in batches]


def test_a_batch_is_no_larger_than_its_input_and_its_beam_call_for():
    assert shapes([["a"] * 3], batch_words=1_000_000) == [(1, 16)]
    assert shapes([["a"] * 3], batch_words=1_000_000, precision="float32") == [(128, 128)]
    assert shapes([["a"] * 128] * 100) == [(48, 128), (48, 128), (12, 128)]
    assert shapes([["a"] * 128] * 3, beam=256) == [(1, 128)] * 3
    assert shapes([["a"], ["a"] * 2000]) == [(1, 128), (1, 2048)]


@pytest.mark.parametrize("kinds", [5, 10**6])
def test_every_word_lies_in_one_slot_with_its_own_features(kinds):
    rng, engine = random.Random(0), Engine(MODEL)
    known = [word for sentence in SENTENCES for word in sentence]
    sentences = [
        [known[number % len(known)] + "s" * (number // len(known) % 9) for number in numbers]
        for numbers in (rng.choices(range(kinds), k=rng.randint(0, 140)) for _ in range(200))
    ]
    words = batch_of(sentences)
    found, sizes = np.full((len(words.words["lookup"]), 8), -1), []
    for batch, numbers, slots in engine.lay_out(words, 1):
        assert (found[numbers] == -1).all()
        found[numbers] = batch.features[batch.places.ravel()[slots]]
        sizes += batch.lengths[batch.lengths > 0].tolist()
    np.testing.assert_array_equal(found, engine.featurize(words.words["lookup"]))
    assert sorted(sizes) == sorted(len(sentence) for sentence in sentences if sentence)


def test_small_calls_and_large_ones_agree(parser):
    assert [parser.parse([words])[0] for words in SENTENCES[:40]] == parser.parse(SENTENCES)[:40]


@pytest.mark.parametrize("room", [1, 0])
def test_running_out_of_memory_gets_smaller_batches_and_then_one_line(parser, monkeypatch, room):
    def launch(engine, batch, *rest):
        if len(batch.places) > room:
            raise jax.errors.JaxRuntimeError(
                "RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes."
            )
        return original(engine, batch, *rest)

    expected, original = parser.parse(SENTENCES), Engine.launch
    monkeypatch.setattr(Engine, "launch", launch)
    if room:
        assert swiftjax.load().parse(SENTENCES) == expected
    else:
        failed = swiftjax.load()
        with pytest.raises(SwiftjaxError, match="even with the smallest batch"):
            failed.parse(SENTENCES)
        assert failed.engine.tuning == parser.engine.tuning


def test_a_stop_waits_for_a_batch_and_not_for_a_chunk(monkeypatch):
    launched, under_way, ends = [], threading.Event(), []

    def launch(engine, batch, search, device):
        launched.append(batch)
        under_way.set()
        threading.Event().wait(0.01)
        return dict.fromkeys(search.outputs, np.zeros(batch.places.shape, np.int32))

    def work(sentences):
        try:
            return engine.predict(batch_of(sentences), engine.search(256))
        except CancelledError as error:
            ends.append(error)

    def interrupted():
        yield [["a"] * 128] * 1000
        under_way.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(Engine, "launch", launch)
    engine = Engine(MODEL)
    with pytest.raises(KeyboardInterrupt):
        list(ordered_map(work, interrupted(), 2))
    assert (len(ends), len(launched) < 500) == (1, True)


@pytest.mark.parametrize("has_instructions", [False, True])
def test_bfloat16_is_chosen_only_where_it_pays_and_does_no_harm(monkeypatch, has_instructions):
    monkeypatch.setattr(tuning, "has_bfloat16", lambda: has_instructions)
    assert Engine(MODEL).bfloat16 == has_instructions
    assert not Engine(MODEL, precision="float32").bfloat16
    assert not Engine(replace(MODEL, measures={"bfloat16_las_cost": 0.05})).bfloat16
    released = replace(load_model(DATA / "format-1"), measures={"bfloat16_las_cost": 0})
    assert Engine(released).bfloat16 == has_instructions
    assert tuning.prefers_bfloat16(released, "gpu")


def test_the_caller_s_collector_stays_on_during_a_parse(parser, monkeypatch):
    seen, launch = set(), Engine.launch
    monkeypatch.setattr(Engine, "launch", lambda *given: seen.add(gc.isenabled()) or launch(*given))
    parser.parse_text("Gulls cry.")
    parser.parse([["Go"]])
    assert seen == {True}


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiles")
def test_nothing_is_compiled_after_a_warm_up():
    model = random_model("ah", scorer="factored")
    Parser(model, batch_words=256).warm_up(tags="all")
    before = set(program_cache._programs)
    for length in (1, 17, 49, 128):
        for count in (1, 2, 700):
            Parser(model, batch_words=256).parse([["a"] * length] * count, tags="all")
    assert set(program_cache._programs) == before


@pytest.mark.slow
def test_python_gets_the_cache_with_no_change_of_settings_and_damage_is_mended(tmp_path):
    script = """
import sys, jax, swiftjax
parser = swiftjax.load()
before = dict(jax.config.values)
assert parser.parse([["Gulls", "cry"]])[0].heads == [2, 0]
assert before == jax.config.values and not before["jax_compilation_cache_dir"]
print("flax" in sys.modules)
"""

    def compiles():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        result = subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True
        )
        assert result.stderr == b""
        return result.stdout.strip() == b"True"

    assert [compiles(), compiles()] == [True, False]
    (program,) = tmp_path.glob("swiftjax/program-*")
    program.write_bytes(program.read_bytes()[:-100])
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.slow
def test_a_program_that_came_from_jaxs_own_cache_is_never_saved_broken(monkeypatch):
    """The tests have JAX's cache on, as `train` does. Two models here compile to one program."""
    first = random_model("asd", scorer="factored")
    second = replace(first, config=replace(first.config, epochs=3))
    for model in (first, second, second):
        monkeypatch.setattr(program_cache, "_programs", {})
        assert Parser(model).parse([["a"]])[0].heads == [0]
