"""Reading WordNet 3.0 for the English models: its lemmas, irregular forms and nouns for people."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from swiftjax.lemmatizer.learning import Dictionary, examples_of
from swiftjax.storage.vocabulary import Vocabulary

_FILES = {"NOUN": "noun", "VERB": "verb", "ADJ": "adj", "ADV": "adv"}
_UNINFLECTED = ("NN", "VB", "JJ", "RB")
_PEOPLE = "1:18"
"""How a sense key continues after its `%` for a noun in the lexicographer file noun.person."""


def _rows(path: Path) -> Iterator[list[str]]:
    """Yield the fields of each line that starts with a purely alphabetic word.

    That leaves out multiword entries, and the licence, whose lines are indented.
    """
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.partition(" ")[0].isalpha():
            yield line.split()


def lemmas(folder: Path, upos: str) -> dict[str, int]:
    """Return a part of speech's lemmas, each with the number of its senses attested in a corpus."""
    return {row[0]: int(row[5 + int(row[3])]) for row in _rows(folder / f"index.{_FILES[upos]}")}


def people(folder: Path) -> set[str]:
    """Return the nouns whose first sense is a person."""
    senses = (line.split() for line in (folder / "index.sense").read_text().splitlines())
    keys = (key.split("%") for key, _, number, _ in senses if number == "1")
    return {word for word, kind in keys if kind.startswith(_PEOPLE)}


def _with_silent_e(verbs: set[str], listed: dict[str, list[str]]) -> dict[str, list[str]]:
    """Add to the `listed` exceptions the -ed and -ing forms of verb pairs like `fin` and `fine`.

    Such a form maps to the verb with the `e`. It maps to the other too, unless that doubles its
    consonant: `fined` is not a form of `fin`, which has `finned`.
    """
    added = {}
    for stem in sorted(verbs):
        if stem + "e" in verbs and stem[-1] not in "aeiouy":
            for ending in ("ed", "ing"):
                doubles = stem + stem[-1] + ending in listed
                added[stem + ending] = [stem + "e"] if doubles else [stem + "e", stem]
    return added | listed


def _ambiguous_plurals(senses: dict[str, int]) -> dict[str, list[str]]:
    """Return the plurals of noun pairs like `lens` and `lense`, where only the shorter is attested."""
    return {
        noun + "es": [noun]
        for noun, count in senses.items()
        if noun.endswith(("s", "x", "z", "ch", "sh")) and count and senses.get(noun + "e") == 0
    }


def dictionary(folder: Path, vocabulary: Vocabulary, tags: Sequence[Sequence[str]]) -> Dictionary:
    """Return WordNet's irregular forms and its lemmas, as examples for the lemmatizer.

    `tags` are the (UPOS, XPOS, FEATS) triples that occur in the treebank.
    """
    inflections: dict[tuple[str, ...], float] = {}
    known: dict[tuple[str, ...], float] = {}
    for upos, name in _FILES.items():
        senses = lemmas(folder, upos)
        common = {
            word
            for line in (folder / f"data.{name}").read_text(encoding="utf-8").splitlines()
            if line[0].isdigit()
            for word in line.split()[4 : 4 + 2 * int(line.split()[3], 16) : 2]
        }
        words = senses.keys() & {word.partition("(")[0] for word in common}
        known |= {(word, word, upos, "", ""): 1 for word in sorted(words)}
        bare = [some for some in tags if some[0] == upos and some[1] in _UNINFLECTED]
        listed = {form: options for form, *options in _rows(folder / f"{name}.exc")}
        if upos == "VERB":
            listed = _with_silent_e(words, listed)
            listed |= {
                form[:-1] + "'": some for form, some in listed.items() if form.endswith("ing")
            }
        elif upos == "NOUN":
            listed = _ambiguous_plurals(senses) | listed
        for form, options in listed.items():
            options = [one for one in options if one in words]
            # A short noun is more often an acronym, as `dui` is.
            is_short_noun = upos == "NOUN" and len(form) <= 3
            if options and not is_short_noun:
                lemma = options[0] if upos == "NOUN" else max(options, key=senses.__getitem__)
                inflections[form, lemma, upos, "", ""] = 0.5
                # `saw` is a verb of its own too, but only where its tags say that it is not inflected.
                inflections |= {(form, form, *some): 0.01 for some in bare if form in words}
    return Dictionary(examples_of(inflections, vocabulary), examples_of(known, vocabulary))
