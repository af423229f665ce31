"""The columns that some sentences of a batch lack, since their language's model does, or is lacking."""

import numpy as np

from swiftjax.batch import MISSING, Batch, Labels

_LISTS = {"upos": "upos", "lemma": "lemmas", "xpos": "xpos", "feats": "feats"}
"""The name of each column as an attribute of a `Tree`."""
_OF_THE_TREE = ("heads", "deprels", "confidence", "deps")


def sentences_lacking_columns(batch: Batch) -> dict[str, list[bool]]:
    """Return, for each attribute of a `Tree` that is None in some sentences only, a mark for each."""
    languages, words = batch.sentences.language, batch.words
    if not languages or languages.names == ["en"] or not batch.lengths.any():
        return {}
    firsts = batch.first_words.clip(max=batch.lengths.sum() - 1)
    has_words = batch.lengths > 0
    gaps = {}
    for name, attribute in _LISTS.items():
        column = getattr(words, name)
        if isinstance(column, Labels) and MISSING in column.names:
            is_missing = np.array([one == MISSING for one in column.names])
            gaps[attribute] = (is_missing[column.numbers[firsts]] & has_words).tolist()
    if words.head is not None and (is_unparsed := (words.head[firsts] < 0) & has_words).any():
        gaps |= dict.fromkeys(_OF_THE_TREE, is_unparsed.tolist())
    return gaps
