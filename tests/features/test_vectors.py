from functools import partial

import numpy as np
import pytest

from swiftjax.errors import InputError
from swiftjax.features.lookup import feature_values
from swiftjax.features.vectors import Vectors, read_vectors


def test_vectors_with_cr_line_ends_or_in_utf16(tmp_path):
    (tmp_path / "v").write_bytes(b"2 2\rcat 1 2\rdog 3 4\r")
    assert read_vectors(tmp_path / "v", 2).rows == {"cat": 0, "dog": 1}
    (tmp_path / "v").write_text("cat 1 2\ndog 3 4\n", encoding="utf-16-be")
    with pytest.raises(InputError, match="v:1: the text is not UTF-8"):
        read_vectors(tmp_path / "v", 2)


@pytest.mark.parametrize("start", ["", "3 2\n", "\ufeff3 2\r\n\r\n"])
def test_vectors_in_both_text_formats(tmp_path, start):
    path = tmp_path / "vectors.txt"
    path.write_bytes(f"{start}cat 1 2 \r\nnew york 3 4\ncat 9 9\nà\xa0b 5e-1 -6".encode())
    vectors = read_vectors(path, 2)
    assert list(vectors.rows) == ["cat", "new york", "à\xa0b"]
    assert vectors.table.tolist() == [[1, 2], [3, 4], [0.5, -6]]
    assert (vectors.row("Cat"), vectors.row("dog")) == (0, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2 3\n", ":1: .*found 3; --embedding-size"),
        ("a 1 2\nb 1\n", ":2: .*found 1"),
        ("a 1 nan\n", ":1: .*finite"),
    ],
)
def test_bad_vectors_are_refused(tmp_path, text, message):
    (tmp_path / "v").write_text(text)
    with pytest.raises(InputError, match=message):
        read_vectors(tmp_path / "v", 2)


def test_cased_vectors_serve_a_lower_casing_model():
    vectors = Vectors({"Apple": 0, "apple": 1, "Oslo": 2, "OSLO": 3}, np.zeros((4, 1)))
    assert vectors.keyed_by(partial(feature_values, "lower")).rows == {"apple": 1, "oslo": 2}
    assert vectors.keyed_by(partial(feature_values, "form")).rows == vectors.rows
