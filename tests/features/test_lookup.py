import random
from itertools import groupby

import numpy as np

from swiftjax.features.lookup import Featurizer, feature_values
from swiftjax.features.packing import pack
from swiftjax.support.spans import Spans


def test_features_match_plain_string_operations():
    rng = random.Random(0)
    words = ["".join(rng.choices("aAbÉé1٣-.中🙂 ", k=rng.randint(0, 7))) for _ in range(500)]

    def classes(word):
        return "".join(
            "X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word
        )

    rules = {
        "lower": str.lower,
        "prefix2": lambda w: w.lower()[:2],
        "suffix3": lambda w: w.lower()[-3:],
        "outline": lambda w: classes(w)[:5],
        "shape": lambda w: "".join(key for key, _ in groupby(classes(w))),
    }
    known = {name: sorted(set(map(rule, words[:100]))) for name, rule in rules.items()}
    rows = Featurizer(known, None)(Spans.of(words))
    for column, (name, rule) in enumerate(rules.items()):
        assert feature_values(name, words) == list(map(rule, words))
        places = {value: place for place, value in enumerate(known[name], 1)}
        assert rows[:, column].tolist() == [places.get(rule(word), 0) for word in words]


def test_packing_fills_rows_without_overlap():
    lengths = np.random.default_rng(0).geometric(0.08, 3000).clip(1, 64)
    packing = pack(lengths, 64)
    used = np.zeros((packing.row_count, 64), int)
    for row, column, length in zip(packing.row, packing.column, lengths, strict=True):
        used[row, column : column + length] += 1
    assert (used.max(), used.sum()) == (1, lengths.sum())
    assert used.mean() > 0.98
