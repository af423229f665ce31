import random

import numpy as np
import pytest

from swiftjax.support.spans import Spans
from swiftjax.support.utf8 import Utf8, concatenated


@pytest.mark.parametrize("count", [0, 1, 7, 3000])
def test_strings_are_joined_as_python_joins_them(count):
    rng = random.Random(count)

    def strings():
        sizes = rng.choices([0, 1, 2, 31, 32, 33, 64, 200], k=count)
        return ["".join(rng.choices("aé中🙂\udcff", [20, 1, 1, 1, 1], k=size)) for size in sizes]

    a, b, numbers = (
        strings(),
        strings(),
        [rng.randrange(10 ** rng.randint(1, 12)) for _ in range(count)],
    )
    digits = Utf8.of_numbers(np.array(numbers, np.int64))
    joined = concatenated("<", Utf8.of(a), "-", "é", Utf8.of_spans(Spans.of(b)), digits, ">>")
    assert joined.strings() == [f"<{x}-é{y}{n}>>" for x, y, n in zip(a, b, numbers, strict=True)]
    assert joined.take(np.arange(count)[-1:]).spans().strings() == joined.strings()[-1:]


@pytest.mark.parametrize(("size", "letters"), [(1024, "ab"), (4096, "ab"), (512, "a\u0861")])
def test_long_words_that_defeat_a_polynomial_hash_stay_apart(size, letters):
    words = [
        "".join(letters[(n.bit_count() + flip) % 2] for n in range(size)) for flip in (0, 1, 0)
    ]
    distinct, places = Spans.of(words).distinct()
    assert (len(distinct), distinct.take(places).strings()) == (2, words)


@pytest.mark.parametrize("letters", ["", "aé😀\udc80 ", "a\t"])
def test_many_spans_give_the_slices_of_their_text(letters):
    rng = random.Random(0)
    whole = "".join(rng.choices(letters, k=20)) if letters else ""
    bounds = [sorted(rng.choices(range(len(whole) + 1), k=2)) for _ in range(500)]
    spans = Spans(Spans.of([whole]).codes, *np.array(bounds).T)
    assert spans.strings() == [whole[start:end] for start, end in bounds]


def test_spans_between_tabs_give_their_own_strings():
    spans = Spans.ended_by_tabs("a\t\tbc\tleft over")
    assert spans.strings() == ["a", "", "bc"]
    assert spans.take([2, 1, 0]).strings() == ["bc", "", "a"]
    assert Spans(spans.codes, spans.ends - [0, 0, 1], spans.ends).strings() == ["", "", "c"]
