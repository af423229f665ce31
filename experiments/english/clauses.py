"""Trees as nested words, and the short clauses that can be cut out of long sentences."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from swiftjax.trees.sentence import Sentence

_IN_NOUN_PHRASE = {"det", "amod", "compound", "nummod", "nmod:poss", "case", "flat", "fixed"}
_SOMETIMES = {"nmod": 0.3, "advmod": 0.5}
_NOUNS = ("NOUN", "PROPN", "PRON", "NUM")


@dataclass(frozen=True)
class Word:
    form: str
    lemma: str
    upos: str
    xpos: str
    feats: str
    label: str
    left: tuple["Word", ...] = ()
    right: tuple["Word", ...] = ()

    def __iter__(self) -> Iterator["Word"]:
        """Yield its subtree, in order."""
        for word in (*self.left, self, *self.right):
            yield from (word,) if word is self else word

    def labelled(self, label: str) -> Self:
        return replace(self, label=label)

    def feature(self, name: str, default: str = "") -> str:
        return dict(pair.partition("=")[::2] for pair in self.feats.split("|")).get(name, default)

    def heads(self, head: int = 0, before: int = 0) -> list[int]:
        """Return those of its subtree, which has so many words `before` it."""
        own, heads = before + sum(len([*child]) for child in self.left) + 1, list[int]()
        for word in (*self.left, self, *self.right):
            heads += [head] if word is self else word.heads(own, before + len(heads))
        return heads


def nested(tree: Sentence) -> list[Word]:
    """Return each word with its subtree."""
    children: list[list[int]] = [[] for _ in range(len(tree) + 1)]
    for place, head in enumerate(tree.heads):
        children[head].append(place)
    columns = tree.forms, tree.lemmas, tree.upos, tree.xpos, tree.feats, tree.deprels
    rows, found = list(zip(*columns, strict=True)), []

    def built(place: int) -> Word:
        left = tuple(built(child) for child in children[place + 1] if child < place)
        right = tuple(built(child) for child in children[place + 1] if child > place)
        found.append(word := replace(Word(*rows[place]), left=left, right=right))
        return word

    built(children[0][0])
    return found


class Clause(NamedTuple):
    subject: Word
    verb: Word
    rest: tuple[Word, ...]


def clause_of(verb: Word, rng: random.Random) -> Clause | None:
    """Keep an active verb's subject and objects, and a few of its other dependents."""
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
    rest, others = [], rng.choice((0, 1, 1, 2))
    for word in verb.right:
        is_other = word.label.startswith(("obl", "advmod"))
        if word.label in ("obj", "iobj", "compound:prt") or (
            is_other and (others := others - 1) >= 0
        ):
            rest.append(_pruned(word, rng))
    clause = Clause(_pruned(subjects[0], rng), replace(verb, left=(), right=()), tuple(rest))
    words = [word for phrase in (clause.subject, clause.verb, *rest) for word in phrase]
    is_plain = all(word.form[-1].isalnum() and not word.xpos.startswith("W") for word in words)
    return clause if is_plain and len(words) <= 14 and verb.lemma not in ("be", "say") else None


def _pruned(phrase: Word, rng: random.Random) -> Word:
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
