"""Small calls from several threads that share a batch."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import pytest

import swiftjax
from swiftjax import Parser, SwiftjaxError
from swiftjax.formats.treebank import read_trees
from swiftjax.pipeline import pool
from swiftjax.support import word_cache
from tests.helpers import SAMPLE

SENTENCES = [tree.forms for tree in read_trees(SAMPLE)][:8]
TEXTS = [f"{' '.join(words)}\n\nIt rained." for words in SENTENCES]


@pytest.fixture
def together(parser, monkeypatch):
    """Return a function that makes calls while an earlier one is held up, and each batch's chunks."""
    exact = Parser(parser.model, precision="float32", devices=jax.local_devices()[:1])
    real, sizes, is_held, may_go = pool.read_and_analyse, [], threading.Event(), threading.Event()

    def analyse(components, device, chunks, task):
        sizes.append(len(chunks))
        is_held.set()
        assert may_go.wait(60)
        if any(chunk.content == "Poison" for chunk in chunks):
            raise ZeroDivisionError
        return real(components, device, chunks, task)

    def call(function, inputs):
        with monkeypatch.context() as patch, ThreadPoolExecutor(len(inputs)) as threads:
            patch.setattr(pool, "read_and_analyse", analyse)
            calls = [threads.submit(function, exact, inputs[0])]
            assert is_held.wait(60)
            for count, given in enumerate(inputs[1:], 1):
                calls.append(threads.submit(function, exact, given))
                while len(exact.pool._small_calls._waiting) < count:
                    time.sleep(0.001)
            may_go.set()
        return calls, sizes

    call.parser = exact
    return call


def test_waiting_calls_share_a_batch_and_get_what_they_would_alone(together):
    def parse(parser, text):
        trees = parser.parse_text(text, enhanced=True)
        return [(tree, tree.spans, tree.to_tokenlist().serialize()) for tree in trees]

    texts = [*TEXTS, "", " "]
    calls, sizes = together(parse, texts)
    assert sizes == [1, len(texts) - 1]
    assert [call.result() for call in calls] == [parse(together.parser, text) for text in texts]


def test_a_bad_sentence_fails_only_its_own_call(together):
    inputs = [SENTENCES[:2], SENTENCES[2:4], [["Go"], ["a\tb"]], SENTENCES[4:]]
    calls, sizes = together(Parser.parse, inputs)
    assert len(sizes) == 2
    with pytest.raises(SwiftjaxError, match=r"^sentence 2: word 1 holds a tab"):
        calls.pop(2).result()
    assert [tree for call in calls for tree in call.result()] == together.parser.parse(SENTENCES)


def test_a_call_that_breaks_the_batch_fails_alone(together):
    calls, _ = together(Parser.parse_text, ["Go.", "Poison", "We left.", "Gulls cry."])
    assert isinstance(calls.pop(1).exception(), ZeroDivisionError)
    assert [call.result()[0].words[0] for call in calls] == ["Go", "We", "Gulls"]


def test_the_cache_by_word_is_bounded_and_computes_only_what_is_missing(monkeypatch):
    monkeypatch.setattr(word_cache, "_MOST_BYTES", 1000)
    cache, asked = word_cache.WordCache(len), []

    def upper(words):
        def compute(missing):
            asked.extend(words[index] for index in missing)
            return [words[index].upper() for index in missing]

        return cache(words, compute)

    assert (upper(["a", ""]), upper(["b", "a", ""])) == (["A", ""], ["B", "A", ""])
    assert asked == ["a", "", "b"]
    assert (upper(["c" * 1000]), upper(["a"])) == (["C" * 1000], ["A"])
    assert asked[-1] == "a"


def test_a_parser_frees_its_weights_without_the_garbage_collector():
    """Training makes a parser for each epoch, and seldom collects."""
    parser = swiftjax.load()
    parser.parse_text("Gulls cry.")  # Tracing leaves garbage of its own, so it comes first.
    parser = swiftjax.load()
    gc.disable()
    try:
        parser.parse_text("Gulls cry.")
        engine = weakref.ref(parser.engine)
        del parser
        assert engine() is None
    finally:
        gc.enable()
