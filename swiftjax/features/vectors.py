"""Pretrained word vectors in the text formats of GloVe and word2vec."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.lines import check_start


@dataclass(frozen=True)
class Vectors:
    """Pretrained word vectors: a table, and each word's row in it."""

    rows: dict[str, int]
    table: Float32[np.ndarray, "words size"]

    def row(self, word: str) -> int | None:
        """Return the row of a word or, failing that, of its lower-case form."""
        return self.rows.get(word, self.rows.get(word.lower()))

    def keyed_by(self, spell: Callable[[list[str]], list[str]]) -> "Vectors":
        """Return the same vectors under the words' spellings as `spell` normalises them.

        If several words get one spelling, the word that already had it wins, or else the first.
        """
        rows: dict[str, int] = {}
        for key, row in zip(spell(list(self.rows)), self.rows.values(), strict=True):
            rows.setdefault(key, self.rows.get(key, row))
        return Vectors(rows, self.table)


def read_vectors(path: Path, size: int) -> Vectors:
    """Read a file whose lines have a word and `size` numbers. A repeated word keeps its first
    vector.
    """
    vectors: dict[str, np.ndarray] = {}
    with path.open(encoding="utf-8", errors="surrogateescape") as stream:
        for line, text in enumerate(stream, 1):
            # Splitting bytes keeps no-break spaces inside words.
            data = text.removeprefix("\ufeff").encode(errors="surrogateescape")
            if line == 1:
                check_start(data, str(path))
            fields = data.split()
            is_header = not vectors and len(fields) == 2 and all(map(bytes.isdigit, fields))
            if not fields or is_header:
                continue
            # Later words may hold spaces, as some of GloVe's do. The first one fixes the size.
            if len(fields) <= size or (not vectors and len(fields) != size + 1):
                hint = "" if vectors else "; --embedding-size must match the file"
                cause = f"expected a word and {size} numbers, found {len(fields) - 1}{hint}"
                raise InputError(str(path), line, cause)
            try:
                word = b" ".join(fields[:-size]).decode()
                vector = np.array(fields[-size:], np.float32)
                vectors.setdefault(word, np.asarray_chkfinite(vector))
            except ValueError:
                cause = f"expected a UTF-8 word and {size} finite numbers"
                raise InputError(str(path), line, cause) from None
    if not vectors:
        raise SwiftjaxError(f"{path}: the file holds no vectors")
    return Vectors(
        {word: row for row, word in enumerate(vectors)}, np.stack(list(vectors.values()))
    )
