"""A parsed word's lemma: by its form and tags, then by its tree, and last by a user's lexicon."""

from pathlib import Path

import numpy as np
from jaxtyping import Int, UInt64

from swiftjax.features.vocabulary import as_looked_up, numbered
from swiftjax.formats.cleaning import clean_strings
from swiftjax.formats.lexicon import ANY_UPOS, read_lexicon
from swiftjax.lemmatizer.auxiliaries import Auxiliaries, ParsedWords
from swiftjax.lemmatizer.keys import lexicon_keys, tag_keys
from swiftjax.lemmatizer.lexicon import Lexicon, saved_lexicon
from swiftjax.lemmatizer.model import Lemmatizer
from swiftjax.storage.models import Model, Parts
from swiftjax.support.spans import Spans
from swiftjax.support.typography import typewritten
from swiftjax.trees.agreement import role


class Lemmas:
    def __init__(self, model: Model) -> None:
        parts, vocabulary = model.parts, model.vocabulary
        self._lemmatizer = Lemmatizer(parts["lemmas"])
        self._auxiliaries = "auxiliaries" in parts and Auxiliaries(parts["auxiliaries"], vocabulary)
        self._lexicon = "lexicon" in parts and Lexicon(parts["lexicon"])
        # UD gives the lemma of a word that was written in pieces to its first piece alone.
        is_piece = [
            role(label) == "goeswith" and bool(vocabulary.agreement) for label in vocabulary.labels
        ]
        self._is_piece = np.array([*is_piece, False])

    def __call__(self, words: ParsedWords) -> Spans:
        lemmas = self._lemmatizer(words.forms, words.tags)
        if self._auxiliaries:
            lemmas = self._auxiliaries(words, lemmas)
        if len(pieces := self._is_piece[words.labels].nonzero()[0]):
            lemmas = lemmas.replaced(pieces, Spans.of(["_"] * len(pieces)))
        if self._lexicon:
            found, listed = self._lexicon(_keys(typewritten(words.forms), words.tags["upos"]))
            places = listed.nonzero()[0]
            lemmas = lemmas.replaced(places, found.take(places).packed())
        return lemmas


def _keys(forms: Spans, upos: Int[np.ndarray, " words"]) -> UInt64[np.ndarray, "2 words"]:
    return lexicon_keys(forms.keys(), tag_keys({"upos": upos}, len(forms)))[:2]


def users_lexicon(path: Path, model: Model) -> Parts:
    """Its lines go before any that the model has. Of two for one word, the first counts.

    A form in lower case also stands for itself with a capital, and in capitals.
    """
    tags, own = model.vocabulary.tags["upos"], model.parts.get("lexicon")
    lines = [line for line in read_lexicon(path, tags) if line[1] in (*tags, ANY_UPOS)]
    lines += [
        (case(form), upos, lemma)
        for form, upos, lemma in lines
        for case in (str.capitalize, str.upper)
        if form.islower()
    ]
    forms, upos, lemmas = ([line[field] for line in reversed(lines)] for field in range(3))
    alone, tagged = _keys(Spans.of(as_looked_up(forms)), numbered(upos, tags))
    keys = np.choose([tag == ANY_UPOS for tag in upos], [tagged, alone]).tolist()
    entries = dict(zip(keys, clean_strings(lemmas), strict=True))
    return {"lexicon": saved_lexicon((Lexicon(own).entries() if own else {}) | entries)}
