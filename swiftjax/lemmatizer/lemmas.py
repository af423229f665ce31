"""The lemmas of parsed words: by form and tags, then by the tree, and last by a user's lexicon."""

from pathlib import Path

import numpy as np
from jaxtyping import Int, UInt64

from swiftjax.batch import Labels
from swiftjax.features.vocabulary import as_looked_up
from swiftjax.formats.cleaning import clean_strings
from swiftjax.formats.lexicon import ANY_UPOS, read_lexicon
from swiftjax.lemmatizer.auxiliaries import Auxiliaries, ParsedWords
from swiftjax.lemmatizer.keys import Entries, Lexicon, lexicon_keys, saved_lexicon, tag_keys
from swiftjax.lemmatizer.model import Lemmatizer
from swiftjax.storage.models import Model, SavedComponents
from swiftjax.support.spans import Spans
from swiftjax.support.typography import typewritten
from swiftjax.trees.agreement import role


class Lemmas:
    """A model's whole lemmatization step. Calling it returns a lemma for each parsed word."""

    def __init__(self, model: Model) -> None:
        saved, vocabulary = model.components, model.vocabulary
        self._lemmatizer = Lemmatizer(saved["lemmas"])
        self._auxiliaries = (
            Auxiliaries(saved["auxiliaries"], vocabulary) if "auxiliaries" in saved else None
        )
        self._users_lexicon = Lexicon(saved["lexicon"]) if "lexicon" in saved else None
        # UD gives the lemma of a word that was written in pieces to its first piece alone.
        is_piece = [
            role(label) == "goeswith" and bool(vocabulary.agreement) for label in vocabulary.labels
        ]
        # The last entry is for -1, a label that was given and not predicted.
        self._is_piece = np.array([*is_piece, False])

    def __call__(self, words: ParsedWords) -> Labels:
        lemmas = self._lemmatizer(words.forms, words.tags)
        if self._auxiliaries:
            lemmas = self._auxiliaries(words, lemmas)
        pieces = self._is_piece[words.labels].nonzero()[0]
        if len(pieces):
            lemmas = lemmas.replaced(pieces, ["_"] * len(pieces))
        if self._users_lexicon:
            found, listed = self._users_lexicon(_keys(typewritten(words.forms), words.tags["upos"]))
            lemmas = lemmas.replaced(listed.nonzero()[0], found[listed].tolist())
        return lemmas


def _keys(forms: Spans, upos: Int[np.ndarray, " words"]) -> UInt64[np.ndarray, "2 words"]:
    """Return the key of each form alone, and its key with its UPOS."""
    return lexicon_keys(forms.keys(), tag_keys({"upos": upos}, len(forms)))[:2]


def users_lexicon(path: Path, model: Model) -> SavedComponents:
    """Return the arrays of a lexicon file, merged with any lexicon that the model has.

    A word takes the lemma of the file's first line that fits it, or else the model's own.
    A form in lower case also stands for itself with a capital, and in capitals.
    """
    tags = model.vocabulary.tags["upos"]
    dotless = bool(model.components["lemmas"]["dotless"][0])
    lines = [
        (spelling, upos, lemma)
        for form, upos, lemma in read_lexicon(path, tags)
        if upos == ANY_UPOS or upos in tags
        for spelling in _spellings(form, dotless)
    ]
    forms = Spans.of(as_looked_up([form for form, _, _ in lines]))
    lemmas = clean_strings([lemma for _, _, lemma in lines])
    keys_alone = forms.keys()
    every_tag = tag_keys({"upos": np.arange(len(tags))}, len(tags))
    keys_by_tag = np.array([lexicon_keys(keys_alone, tag[:, None])[1] for tag in every_tag.T])

    # Each line overwrites those of lower precedence, so the first is entered last.
    entries: Entries = (
        Lexicon(model.components["lexicon"]).entries() if "lexicon" in model.components else {}
    )
    for line in reversed(range(len(lines))):
        upos = lines[line][1]
        if upos == ANY_UPOS:
            # A search prefers an entry with a UPOS, so those that this line overrules must go.
            for key in keys_by_tag[:, line].tolist():
                entries.pop(key, None)
            entries[int(keys_alone[line])] = lemmas[line]
        else:
            entries[int(keys_by_tag[tags.index(upos), line])] = lemmas[line]
    return {"lexicon": saved_lexicon(entries)}


def _spellings(form: str, dotless: bool) -> list[str]:
    """Return the spellings that a line's form stands for. `dotless` makes `İ` the capital of `i`."""
    if not form.islower():
        return [form]
    dotted = form.replace("i", "İ") if dotless else form
    return [form, dotted[0].title() + form[1:], dotted.upper()]
