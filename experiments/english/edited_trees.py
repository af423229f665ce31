"""Rewrite model-labelled trees by rule, into the constructions and the cases that EWT has few of."""

import argparse
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from experiments.english import wordnet
from experiments.english.clauses import Clause, Word, clause_of, nested
from swiftjax.formats.treebank import read_trees
from swiftjax.support.files import write_bytes
from swiftjax.trees.sentence import Sentence

_GIVING = """give give give give offer offer send send show show tell teach owe pay sell buy lend hand
grant award promise bring feed serve charge cost deny allow mail email text fax write read pass throw
cook bake build make find get leave save spare wish assign issue loan refuse refund guarantee
fetch book order pour sing ask fine bill earn win wire forward rent quote toss slip""".split()
_PRESENT, _PAST = (
    f"Mood=Ind|Number={{}}|Person={{}}|Tense={t}|VerbForm=Fin" for t in ("Pres", "Past")
)
_MODALS = "will will can could should must may might would".split()
_SMALL = ("ADP", "DET", "CCONJ", "PART")
_OBJECT_FORMS = {"me", "you", "him", "her", "us", "them"}


def _sign(form: str) -> Word:
    return Word(form, form, "PUNCT", "," if form == "," else ".", "_", "punct")


class Editor:
    def __init__(
        self,
        trees: Iterable[Sentence],
        people: Container[str],
        verbs: Container[str],
        rng: random.Random,
    ) -> None:
        self._rng, self._clauses = rng, list[Clause]()
        self._forms = defaultdict[tuple[str, str], Counter[str]](Counter)
        for tree in trees:
            for word in nested(tree):
                if word.upos == "VERB":
                    self._forms[word.lemma, word.xpos][word.form.lower()] += 1
                    self._clauses += filter(None, [clause_of(word, rng)])
        self._clauses = [clause for clause in self._clauses if clause.verb.lemma in verbs]
        self._things, self._people = defaultdict[str, list[Word]](list), list[Word]()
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
        rng = self._rng
        clause = self._double_object() if rng.random() < 0.22 else self._clause()
        kinds = [self._statement, self._headline, self._order, self._question, self._series]
        return rng.choices(kinds, [2, 3, 2.5, 2, 1])[0](clause)

    def _clause(self) -> Clause:
        """Rare verbs get more than their share, since most of them are nouns too."""
        rng = self._rng
        clause = rng.choice(self._clauses)
        if rng.random() < 0.7:
            return clause
        lemma = rng.choice(self._transitive)
        thing = rng.choice(self._things[rng.choice([lemma, ""])]).labelled("obj")
        return Clause(clause.subject, replace(clause.verb, lemma=lemma), (thing,))

    def _double_object(self) -> Clause:
        rng = self._rng
        subject, verb, rest = rng.choice(self._clauses)
        lemma, person = rng.choice(_GIVING), rng.choice(self._people)
        thing = rng.choice(self._things[rng.choice([lemma, lemma, "give", ""])] or self._things[""])
        if person.upos == "NOUN" and person.xpos == "NNS" and rng.random() < 0.4:
            person = replace(person, left=())
        # With no word to part them, `the staff training` would be one phrase.
        is_parted = next(iter(thing)).upos in ("DET", "PRON", "NUM")
        if not is_parted and person.xpos == "NN" and lemma not in _GIVING[:20]:
            return self._double_object()
        others = [phrase for phrase in rest if phrase.label.startswith(("obl", "advmod"))]
        objects = person.labelled("iobj"), thing.labelled("obj")
        return Clause(
            subject, replace(verb, lemma=lemma), (*objects, *others[: rng.random() < 0.3])
        )

    def _inflected(self, verb: Word, xpos: str, feats: str) -> Word:
        lemma, seen = verb.lemma, self._forms.get((verb.lemma, xpos))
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
        if (draw := self._rng.random()) < 0.2:
            return _joined(
                [subject, self._modal()], self._inflected(verb, "VB", "VerbForm=Inf"), rest
            )
        return _joined([subject], self._finite(verb, subject, draw < 0.5), rest)

    def _headline(self, clause: Clause) -> Word:
        subject, *rest = map(_without_articles, (clause.subject, *clause.rest))
        if subject.upos == "PRON":
            return self._headline(self._clause())
        return _joined([subject], self._finite(clause.verb, subject), rest, stop="")

    def _order(self, clause: Clause) -> Word:
        please = [Word("please", "please", "INTJ", "UH", "_", "discourse")] * (
            self._rng.random() < 0.1
        )
        verb = self._inflected(clause.verb, "VB", "Mood=Imp|VerbForm=Fin")
        return _joined(please, verb, clause.rest, self._rng.choice("....!"))

    def _question(self, clause: Clause) -> Word:
        rng, (subject, verb, rest) = self._rng, clause
        do = self._finite(Word("do", "do", "AUX", "", "", "aux"), subject, rng.random() < 0.4)
        front = [self._modal() if rng.random() < 0.25 else do, subject]
        objects = [phrase for phrase in rest if phrase.label == "obj"]
        if objects and rng.random() < 0.3:
            front.insert(0, Word("what", "what", "PRON", "WP", "PronType=Int", "obj"))
            rest = tuple(phrase for phrase in rest if phrase is not objects[0])
        elif form := rng.choice(["", "", "when", "why", "where", "how"]):
            front.insert(0, Word(form, form, "ADV", "WRB", "PronType=Int", "advmod"))
        return _joined(front, self._inflected(verb, "VB", "VerbForm=Inf"), rest, "?")

    def _series(self, clause: Clause) -> Word:
        rng, subject = self._rng, clause.subject
        is_order, count, has_comma = (
            rng.random() < 0.25,
            rng.choice((1, 2, 2, 3)),
            rng.random() < 0.5,
        )

        def predicate(one: Clause) -> Word:
            verb = self._finite(one.verb, subject)
            verb = self._inflected(verb, "VB", "Mood=Imp|VerbForm=Fin") if is_order else verb
            rest = (
                one.rest[:2] if rng.random() < 0.6 else tuple(map(_without_articles, one.rest[:1]))
            )
            return replace(verb, right=rest)

        first, others = predicate(clause), []
        for place in range(1, count + 1):
            left = [_sign(",")] * (place < count or (has_comma and count > 1))
            left += [Word("and", "and", "CCONJ", "CC", "_", "cc")] * (place == count)
            others.append(replace(predicate(self._clause()), label="conj", left=tuple(left)))
        return _joined([subject] * (not is_order), first, [*first.right, *others])


def _without_articles(phrase: Word) -> Word:
    left = (_without_articles(word) for word in phrase.left if word.lemma not in ("a", "the"))
    return replace(phrase, left=tuple(left), right=tuple(map(_without_articles, phrase.right)))


def _joined(left: Sequence[Word], verb: Word, right: Sequence[Word], stop: str = ".") -> Word:
    return replace(verb, label="root", left=tuple(left), right=(*right, *map(_sign, stop)))


def flat(root: Word) -> Sentence:
    rows = [(word.form, word.upos, word.xpos, word.label, word.feats) for word in root]
    (first, *forms), upos, xpos, labels, feats = zip(*rows, strict=True)
    forms = [first[0].upper() + first[1:], *forms]
    return Sentence("", (), forms, upos, xpos, root.heads(), labels, feats)


def _in_title_case(tree: Sentence) -> list[str]:
    words = enumerate(zip(tree.forms, tree.upos, strict=True))
    return [a if n and upos in _SMALL else a[0].upper() + a[1:] for n, (a, upos) in words]


def recased(tree: Sentence, rng: random.Random) -> Sentence:
    """People write in lower case, and short things in capitals or as titles."""
    is_short, is_title = len(tree) <= 12, tree.upos[-1] != "PUNCT" and "VERB" in tree.upos
    cases: list[tuple[Callable[[Sentence], Sequence[str]], float]] = [
        (lambda tree: tree.forms, 1),
        (lambda tree: [form.lower() for form in tree.forms], 0.06),
        (lambda tree: [form.upper() for form in tree.forms], 0.06 if is_short else 0.005),
        (_in_title_case, 0.5 * (is_short and is_title and not tree.source)),
    ]
    (case,) = rng.choices(*zip(*cases, strict=True))
    return replace(tree, forms=case(tree))


def as_conllu(tree: Sentence) -> str:
    columns = tree.forms, tree.upos, tree.xpos, tree.feats, tree.heads, tree.deprels
    rows = enumerate(zip(*columns, strict=True), 1)
    return (
        "".join("{}\t{}\t_\t{}\t{}\t{}\t{}\t{}\t_\t_\n".format(n, *row) for n, row in rows) + "\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path, help="the teacher's trees")
    parser.add_argument("output", type=Path, help="for those and the new ones")
    parser.add_argument("--gold", type=Path, required=True, help="new trees have only its tags")
    parser.add_argument("--wordnet", type=Path, required=True)
    parser.add_argument("--count", type=int, default=55_000, help="of new trees")
    arguments = parser.parse_args()
    rng, trees = random.Random(0), list(read_trees(arguments.labelled))
    people, verbs = wordnet.people(arguments.wordnet), wordnet.lemmas(arguments.wordnet, "VERB")
    editor = Editor(trees, people, verbs, rng)
    known = {feats for tree in read_trees(arguments.gold) for feats in tree.feats}
    new = (flat(editor.tree()) for _ in range(arguments.count))
    trees += (tree for tree in new if known.issuperset(tree.feats))
    write_bytes(arguments.output, "".join(as_conllu(recased(tree, rng)) for tree in trees).encode())


if __name__ == "__main__":
    main()
