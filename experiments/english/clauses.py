"""Trees as nested words, and short clauses cut out of them, from which new trees are built."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from swiftjax.trees.sentence import Sentence

_IN_NOUN_PHRASE = {"det", "amod", "compound", "nummod", "nmod:poss", "case", "flat", "fixed"}
"""The relations of the dependents that a pruned phrase always keeps."""
_SOMETIMES = {"nmod": 0.3, "advmod": 0.5}
"""The probability that it keeps a dependent with one of these relations."""
_NOUNS = ("NOUN", "PROPN", "PRON", "NUM")


@dataclass(frozen=True)
class Word:
    """A word with its subtree: its dependents on the left and on the right."""

    form: str
    lemma: str
    upos: str
    xpos: str
    feats: str
    label: str
    left: tuple["Word", ...] = ()
    right: tuple["Word", ...] = ()

    def __iter__(self) -> Iterator["Word"]:
        """Yield the words of the subtree, in sentence order."""
        for word in (*self.left, self, *self.right):
            yield from (word,) if word is self else word

    def labelled(self, label: str) -> Self:
        """Return a copy with another dependency label."""
        return replace(self, label=label)

    def feature(self, name: str, default: str = "") -> str:
        """Return the value of one morphological feature, such as `Number`."""
        return dict(pair.partition("=")[::2] for pair in self.feats.split("|")).get(name, default)

    def heads(self, head: int = 0, before: int = 0) -> list[int]:
        """Return the head of each word of the subtree, as CoNLL-U numbers them.

        `head` is this word's own, and `before` is the number of words that precede the subtree.
        """
        own = before + sum(len([*child]) for child in self.left) + 1
        heads: list[int] = []
        for word in (*self.left, self, *self.right):
            heads += [head] if word is self else word.heads(own, before + len(heads))
        return heads


def nested(tree: Sentence) -> list[Word]:
    """Return every word of a sentence as a `Word` with its subtree, dependents before their heads."""
    children: list[list[int]] = [[] for _ in range(len(tree) + 1)]
    for place, head in enumerate(tree.heads):
        children[head].append(place)
    columns = tree.forms, tree.lemmas, tree.upos, tree.xpos, tree.feats, tree.deprels
    rows = list(zip(*columns, strict=True))
    found = []

    def built(place: int) -> Word:
        left = tuple(built(child) for child in children[place + 1] if child < place)
        right = tuple(built(child) for child in children[place + 1] if child > place)
        word = replace(Word(*rows[place]), left=left, right=right)
        found.append(word)
        return word

    built(children[0][0])
    return found


class Clause(NamedTuple):
    """A subject phrase, a verb without its dependents, and the phrases that follow the verb."""

    subject: Word
    verb: Word
    rest: tuple[Word, ...]


def clause_of(verb: Word, rng: random.Random) -> Clause | None:
    """Return a short clause around an active verb, or None if the word does not head a simple one.

    It keeps the subject, the objects and up to two adverbials, each of them pruned.
    """
    subjects = [word for word in verb.left if word.label == "nsubj" and word.upos in _NOUNS]
    has_complement = any(
        word.label in ("ccomp", "xcomp", "expl") for word in verb.left + verb.right
    )
    if (
        verb.upos != "VERB"
        or not subjects
        or has_complement
        or any(w.label == "obj" for w in verb.left)
    ):
        return None
    if verb.label.startswith("acl"):  # The noun above it may be its object.
        return None
    rest = []
    adverbials_left = rng.choice((0, 1, 1, 2))
    for word in verb.right:
        if word.label in ("obj", "iobj", "compound:prt"):
            rest.append(_pruned(word, rng))
        elif word.label.startswith(("obl", "advmod")) and adverbials_left:
            adverbials_left -= 1
            rest.append(_pruned(word, rng))
    clause = Clause(_pruned(subjects[0], rng), replace(verb, left=(), right=()), tuple(rest))
    words = [word for phrase in (clause.subject, clause.verb, *rest) for word in phrase]
    is_plain = all(word.form[-1].isalnum() and not word.xpos.startswith("W") for word in words)
    return clause if is_plain and len(words) <= 14 and verb.lemma not in ("be", "say") else None


def _pruned(phrase: Word, rng: random.Random) -> Word:
    """Return a phrase with only its core dependents, and without any sentence-initial capital."""

    def kept(words: tuple[Word, ...]) -> tuple[Word, ...]:
        return tuple(
            _pruned(word, rng)
            for word in words
            if word.label in _IN_NOUN_PHRASE
            or word.xpos == "HYPH"
            or rng.random() < _SOMETIMES.get(word.label, 0)
        )

    is_initial = phrase.upos != "PROPN" and phrase.form.istitle() and phrase.form != "I"
    form = phrase.form.lower() if is_initial and phrase.lemma.islower() else phrase.form
    return replace(phrase, form=form, left=kept(phrase.left), right=kept(phrase.right))
