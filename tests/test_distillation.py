"""The steps of `make model`: the text, the targets and the added words."""

from collections import Counter
from dataclasses import replace

import numpy as np

from experiments import more_words, student_text
from swiftjax.features.vocabulary import featurizer
from swiftjax.storage.models import BUNDLED, load_model
from swiftjax.support.spans import Spans
from tests.helpers import network_of


def test_a_students_text_has_no_held_out_sentence_or_long_part_of_one():
    held_out = ["Great", "service", "!"], [*"abcdefghij"]
    excluded = set().union(*map(student_text.fingerprints, held_out))
    sentences = ["great service.", "So b, c d e f g h i ok", "a b c d e f g x", "Great food"]
    chosen = student_text.choose(sentences, 100, excluded)
    assert sorted(map(" ".join, chosen)) == ["Great food", "a b c d e f g x"]


def test_headlines_lose_their_small_words_and_half_get_capitals():
    sentences = [
        "The mayor is jailed after a long trial.",
        "A new bridge will open in the spring .",
    ]
    assert [*student_text.headlines([*sentences, "He is jailed after a very long trial."])] == [
        "Mayor jailed after long trial",
        "New Bridge to Open in Spring",
    ]


def test_a_new_word_is_embedded_like_its_neighbour_and_old_ones_as_before():
    model = replace(load_model(BUNDLED), parts={})
    old = ["the", "dog", "ran", "of", "quickly", "green", "we", "and", "seven", "could", "is"]
    vectors = dict(zip(old, np.random.default_rng(0).normal(size=(len(old), 99)), strict=True))
    vectors["qqq"] = vectors["the"]
    larger = more_words.with_more_words(model, vectors, Counter(), 10**6)
    words, table = larger.vocabulary.features["lower"], larger.weights["embedding.table"]
    nearness = {word: np.corrcoef(table[[len(words), 1 + words.index(word)]])[0, 1] for word in old}
    assert (words[-1], max(nearness, key=nearness.get)) == ("qqq", "the")
    before, after = (
        network_of(one).embedding(featurizer(one.vocabulary)(Spans.of(old)), None)
        for one in (model, larger)
    )
    np.testing.assert_array_equal(before, after)
