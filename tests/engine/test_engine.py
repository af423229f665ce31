"""Batches, memory and precision."""

import gc
import random
import threading
from concurrent.futures import CancelledError
from dataclasses import replace

import jax
import numpy as np
import pytest

import swiftjax
from experiments.stages import predicted
from swiftjax import SwiftjaxError
from swiftjax.engine import tuning
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.tuning import for_cpu
from swiftjax.features.vocabulary import featurizer
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import BUNDLED, load_model
from swiftjax.support.ordered_map import ordered_map
from tests.helpers import DATA, SAMPLE, batch_of, batches_of

SENTENCES = [tree.forms for tree in read_trees(SAMPLE)]
MODEL = load_model(BUNDLED)


def shapes(sentences, beam=1, **options):
    """Return each batch's rows and their length, and how far its words go."""
    batches = [one.batch for one in batches_of(sentences, MODEL, for_cpu(MODEL, **options), beam)]
    return [(*batch.shape, batch.grid[2].nonzero()[1].max() + 1) for batch in batches]


def test_a_few_shapes_serve_every_size_and_their_loops_end_with_the_words():
    assert shapes([["a"] * 3], batch_words=1_000_000) == [(1, 64, 3)]
    assert shapes([["a"] * 200]) == [(2, 256, 200)]
    assert shapes([["a"] * 10] * 20) == [(2, 256, 100)]
    assert shapes([["a"] * 10] * 384) == [(48, 128, 80)]
    assert shapes([["a"] * 16] * 800) == [(48, 128, 128), (48, 128, 128), (48, 128, 16)]


def test_a_batch_is_no_larger_than_its_input_and_its_beam_call_for():
    assert shapes([["a"] * 3], batch_words=1_000_000, is_exact=True) == [(128, 128, 3)]
    assert shapes([["a"] * 128] * 4, beam=256) == [(2, 128, 128)] * 2
    assert shapes([["a"], ["a"] * 600]) == [(1, 64, 1), (3, 2048, 600)]


@pytest.mark.parametrize("kinds", [5, 10**6])
def test_every_word_lies_in_one_slot_with_its_own_features(kinds):
    rng = random.Random(0)
    known = [word for sentence in SENTENCES for word in sentence]
    sentences = [
        [known[number % len(known)] + "s" * (number // len(known) % 9) for number in numbers]
        for numbers in (rng.choices(range(kinds), k=rng.randint(0, 140)) for _ in range(200))
    ]
    words = batch_of(sentences)
    found, sizes = np.full((len(words.forms), 8), -1), []
    for batch, numbers, slots in batches_of(sentences, MODEL, for_cpu(MODEL)):
        assert (found[numbers] == -1).all()
        found[numbers] = batch.features[batch.grid[0].ravel()[slots]]
        sizes += batch.grid[1][batch.grid[1] > 0].tolist()
    np.testing.assert_array_equal(found, featurizer(MODEL.vocabulary)(words.forms))
    assert sorted(sizes) == sorted(len(sentence) for sentence in sentences if sentence)


def test_small_calls_and_large_ones_agree(parser):
    assert [parser.parse([words])[0] for words in SENTENCES[:40]] == parser.parse(SENTENCES)[:40]


@pytest.mark.parametrize("room", [1, 0])
def test_running_out_of_memory_gets_smaller_batches_and_then_one_line(parser, monkeypatch, room):
    def launch(engine, batch, *rest):
        if batch.shape.rows > room:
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

    def launch(engine, batch, works, device):
        launched.append(batch)
        under_way.set()
        threading.Event().wait(0.01)
        return [dict.fromkeys(works[0].outputs, batch.grid[0])]

    def work(sentences):
        try:
            return predicted(engine, batch_of(sentences), engine.search(256))
        except CancelledError as error:
            ends.append(error)

    def interrupted():
        yield [["a"] * 128] * 2000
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
