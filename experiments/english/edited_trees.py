"""Add synthetic trees to a teacher's, for the constructions and letter cases that are rare in EWT.

Rules build headlines, imperatives, questions, double objects and coordinated verbs out of the
clauses of the teacher's model-labelled trees.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from experiments.english import wordnet
from experiments.english.clauses import Clause, Word, clause_of, nested
from swiftjax.formats.treebank import read_trees
from swiftjax.trees.sentence import Sentence

_NEW_SHARE = 0.28
"""The number of new trees for each of the teacher's."""
_GIVING = """give give give give offer offer send send show show tell teach owe pay sell buy lend hand
grant award promise bring feed serve charge cost deny allow mail email text fax write read pass throw
cook bake build make find get leave save spare wish assign issue loan refuse refund guarantee
fetch book order pour sing ask fine bill earn win wire forward rent quote toss slip""".split()
"""Verbs that take two objects. A repeated one is drawn more often."""
_PRESENT, _PAST = (
    f"Mood=Ind|Number={{}}|Person={{}}|Tense={t}|VerbForm=Fin" for t in ("Pres", "Past")
)
_MODALS = "will will can could should must may might would".split()
_SMALL = ("ADP", "DET", "CCONJ", "PART")
"""The parts of speech that stay in lower case in a title."""
_CONTRACTED = {"has": 0.35, "is": 0.05}
"""How often each auxiliary is contracted after its subject."""
_OBJECT_FORMS = {"me", "you", "him", "her", "us", "them"}


def _punctuation(form: str) -> Word:
    return Word(form, form, "PUNCT", "," if form == "," else ".", "_", "punct")


class Editor:
    """Generates random trees from the clauses of parsed sentences.

    `people` are the nouns that denote a person, and `verbs` the lemmas that a clause's verb may
    have.
    """

    def __init__(
        self,
        trees: Iterable[Sentence],
        people: Container[str],
        verbs: Container[str],
        rng: random.Random,
    ) -> None:
        self._rng = rng
        self._clauses: list[Clause] = []
        self._forms = defaultdict[tuple[str, str], Counter[str]](Counter)
        for tree in trees:
            for word in nested(tree):
                if word.upos == "VERB":
                    self._forms[word.lemma, word.xpos][word.form.lower()] += 1
                    self._clauses += filter(None, [clause_of(word, rng)])
        self._clauses = [clause for clause in self._clauses if clause.verb.lemma in verbs]
        # The object phrases of each verb, and those of all verbs under "".
        self._things = defaultdict[str, list[Word]](list)
        self._people: list[Word] = []
        for _, verb, rest in self._clauses:
            for phrase in (phrase for phrase in rest if phrase.label in ("obj", "iobj")):
                is_person = phrase.upos == "NOUN" and phrase.lemma in people
                receives = phrase.upos != "PRON" and phrase.label == "iobj"
                if is_person or receives or (phrase.form in _OBJECT_FORMS and rng.random() < 0.2):
                    self._people += [replace(phrase, right=())] * (8 if receives else 1)
                elif phrase.upos in ("NOUN", "PROPN"):
                    self._things[verb.lemma].append(phrase)
                    self._things[""].append(phrase)
        self._people += [
            replace(subject, right=())
            for subject, *_ in self._clauses
            if subject.upos == "NOUN" and subject.lemma in people
        ]
        self._transitive = sorted(
            lemma for lemma, things in self._things.items() if lemma and things
        )

    def tree(self) -> Word:
        """Return the root of a new random sentence."""
        rng = self._rng
        clause = self._double_object() if rng.random() < 0.22 else self._clause()
        kinds = [self._statement, self._headline, self._imperative, self._question, self._series]
        return rng.choices(kinds, [2, 3, 2.5, 2, 1])[0](clause)

    def _clause(self) -> Clause:
        """Return a random clause, sometimes with another verb and object.

        That gives rare verbs more than their share, which they need since most of them are nouns
        too.
        """
        rng = self._rng
        clause = rng.choice(self._clauses)
        if rng.random() < 0.7:
            return clause
        lemma = rng.choice(self._transitive)
        thing = rng.choice(self._things[rng.choice([lemma, ""])]).labelled("obj")
        return Clause(clause.subject, replace(clause.verb, lemma=lemma), (thing,))

    def _double_object(self) -> Clause:
        """Return a random clause with an indirect and a direct object."""
        rng = self._rng
        subject, verb, rest = rng.choice(self._clauses)
        lemma, person = rng.choice(_GIVING), rng.choice(self._people)
        thing = rng.choice(self._things[rng.choice([lemma, lemma, "give", ""])] or self._things[""])
        if person.upos == "NOUN" and person.xpos == "NNS" and rng.random() < 0.4:
            person = replace(person, left=())
        # With no word between them, `the staff training` would be one phrase.
        is_parted = next(iter(thing)).upos in ("DET", "PRON", "NUM")
        if not is_parted and person.xpos == "NN" and lemma not in _GIVING[:20]:
            return self._double_object()
        others = [phrase for phrase in rest if phrase.label.startswith(("obl", "advmod"))]
        phrases = [person.labelled("iobj"), thing.labelled("obj")]
        if rng.random() < 0.3:
            phrases += others[:1]
        return Clause(subject, replace(verb, lemma=lemma), tuple(phrases))

    def _inflected(self, verb: Word, xpos: str, feats: str) -> Word:
        """Return the verb in the form for a Penn tag: the commonest one seen, or else by rule."""
        lemma = verb.lemma
        seen = self._forms.get((lemma, xpos))
        if xpos in ("VB", "VBP"):
            form = lemma
        elif seen:
            form = seen.most_common(1)[0][0]
        elif lemma[-1] == "y" and lemma[-2] not in "aeiou":
            form = lemma[:-1] + ("ies" if xpos == "VBZ" else "ied")
        elif xpos == "VBZ":
            form = lemma + ("es" if lemma.endswith(("s", "x", "z", "ch", "sh", "o")) else "s")
        else:
            participles = self._forms.get((lemma, "VBN"), ())
            form = next(iter(participles), lemma.removesuffix("e") + "ed")
        return replace(verb, form=form, xpos=xpos, feats=feats)

    def _finite(self, verb: Word, subject: Word, is_past: bool = False) -> Word:
        """Return the verb in the present or the past tense, agreeing with its subject."""
        agreeing = subject.feature("Number", "Sing"), subject.feature("Person", "3")
        if is_past:
            return self._inflected(verb, "VBD", _PAST.format(*agreeing))
        xpos = "VBZ" if agreeing == ("Sing", "3") else "VBP"
        return self._inflected(verb, xpos, _PRESENT.format(*agreeing))

    def _modal(self) -> Word:
        form = self._rng.choice(_MODALS)
        return Word(form, form, "AUX", "MD", "VerbForm=Fin", "aux")

    def _statement(self, clause: Clause) -> Word:
        subject, verb, rest = clause
        draw = self._rng.random()
        if draw < 0.2:
            return _sentence(
                [subject, self._modal()], self._inflected(verb, "VB", "VerbForm=Inf"), rest
            )
        return _sentence([subject], self._finite(verb, subject, draw < 0.5), rest)

    def _headline(self, clause: Clause) -> Word:
        """Return the clause in the present tense, without articles or a full stop."""
        subject, *rest = map(_without_articles, (clause.subject, *clause.rest))
        if subject.upos == "PRON":
            return self._headline(self._clause())
        return _sentence([subject], self._finite(clause.verb, subject), rest, stop="")

    def _imperative(self, clause: Clause) -> Word:
        please = []
        if self._rng.random() < 0.1:
            please.append(Word("please", "please", "INTJ", "UH", "_", "discourse"))
        verb = self._inflected(clause.verb, "VB", "Mood=Imp|VerbForm=Fin")
        return _sentence(please, verb, clause.rest, self._rng.choice("....!"))

    def _question(self, clause: Clause) -> Word:
        rng = self._rng
        subject, verb, rest = clause
        do = self._finite(Word("do", "do", "AUX", "", "", "aux"), subject, rng.random() < 0.4)
        front = [self._modal() if rng.random() < 0.25 else do, subject]
        objects = [phrase for phrase in rest if phrase.label == "obj"]
        if objects and rng.random() < 0.3:
            front.insert(0, Word("what", "what", "PRON", "WP", "PronType=Int", "obj"))
            rest = tuple(phrase for phrase in rest if phrase is not objects[0])
        elif form := rng.choice(["", "", "when", "why", "where", "how"]):
            front.insert(0, Word(form, form, "ADV", "WRB", "PronType=Int", "advmod"))
        return _sentence(front, self._inflected(verb, "VB", "VerbForm=Inf"), rest, "?")

    def _series(self, clause: Clause) -> Word:
        """Return the clause with up to three more verb phrases coordinated with its own."""
        rng = self._rng
        subject = clause.subject
        is_imperative = rng.random() < 0.25
        count = rng.choice((1, 2, 2, 3))
        has_comma = rng.random() < 0.5

        def predicate(one: Clause) -> Word:
            verb = self._finite(one.verb, subject)
            verb = self._inflected(verb, "VB", "Mood=Imp|VerbForm=Fin") if is_imperative else verb
            rest = (
                one.rest[:2] if rng.random() < 0.6 else tuple(map(_without_articles, one.rest[:1]))
            )
            return replace(verb, right=rest)

        first = predicate(clause)
        others = []
        for place in range(1, count + 1):
            left = []
            if place < count or (has_comma and count > 1):
                left.append(_punctuation(","))
            if place == count:
                left.append(Word("and", "and", "CCONJ", "CC", "_", "cc"))
            others.append(replace(predicate(self._clause()), label="conj", left=tuple(left)))
        return _sentence([] if is_imperative else [subject], first, [*first.right, *others])


def _without_articles(phrase: Word) -> Word:
    left = (_without_articles(word) for word in phrase.left if word.lemma not in ("a", "the"))
    return replace(phrase, left=tuple(left), right=tuple(map(_without_articles, phrase.right)))


def _sentence(left: Sequence[Word], verb: Word, right: Sequence[Word], stop: str = ".") -> Word:
    """Return `verb` as the root of a sentence, with these dependents and final punctuation."""
    return replace(verb, label="root", left=tuple(left), right=(*right, *map(_punctuation, stop)))


def flat(root: Word) -> Sentence:
    """Convert a nested tree to a `Sentence`, with a capital on its first word."""
    rows = [(word.form, word.upos, word.xpos, word.label, word.feats) for word in root]
    (first, *forms), upos, xpos, labels, feats = zip(*rows, strict=True)
    forms = [first[0].upper() + first[1:], *forms]
    return Sentence("", (), forms, upos, xpos, root.heads(), labels, feats)


def _in_title_case(tree: Sentence) -> list[str]:
    words = enumerate(zip(tree.forms, tree.upos, strict=True))
    return [
        form if n and upos in _SMALL else form[0].upper() + form[1:] for n, (form, upos) in words
    ]


def recased(tree: Sentence, rng: random.Random) -> Sentence:
    """Return the tree unchanged or, at random, in lower case, in capitals or in title case.

    Capitals are likelier for a short sentence. Title case is only for short synthetic headlines.
    """
    is_short = len(tree) <= 12
    is_title = tree.upos[-1] != "PUNCT" and "VERB" in tree.upos
    cases: list[tuple[Callable[[Sentence], Sequence[str]], float]] = [
        (lambda tree: tree.forms, 1),
        (lambda tree: [form.lower() for form in tree.forms], 0.06),
        (lambda tree: [form.upper() for form in tree.forms], 0.06 if is_short else 0.005),
        (_in_title_case, 0.5 if is_short and is_title and not tree.source else 0.0),
    ]
    (case,) = rng.choices(*zip(*cases, strict=True))
    return replace(tree, forms=case(tree))


def informal(tree: Sentence, rng: random.Random) -> Sentence:
    """Return the tree, at random with `'s` for `has` or `is`, and with `-in'` for `-ing`.

    In real text `'s` nearly always stands for `is`, so a student would not learn to look at the verb.
    """
    forms = list(tree.forms)
    drops_g = rng.random() < 0.01
    for place, (form, upos) in enumerate(zip(forms, tree.upos, strict=True)):
        follows_subject = place > 0 and tree.deprels[place - 1].startswith("nsubj")
        if upos == "AUX" and follows_subject and rng.random() < _CONTRACTED.get(form, 0):
            forms[place] = "'s"
        elif drops_g and form.endswith("ing") and len(form) > 4:
            forms[place] = form[:-1] + "'"
    return replace(tree, forms=forms)


def with_edits(trees: list[Sentence], gold: Path, words: Path) -> Iterator[Sentence]:
    """Yield a teacher's trees and new ones, which have only the FEATS values of the `gold` file.

    `words` is WordNet's folder.
    """
    rng = random.Random(0)
    editor = Editor(trees, wordnet.people(words), wordnet.lemmas(words, "VERB"), rng)
    known = {feats for tree in read_trees(gold) for feats in tree.feats}
    new = (flat(editor.tree()) for _ in range(round(_NEW_SHARE * len(trees))))
    for tree in [*trees, *(tree for tree in new if known.issuperset(tree.feats))]:
        yield recased(informal(tree, rng), rng)
