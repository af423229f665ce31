"""What the teacher's labelled text and the dev set add to the lemmatizer and to the splitter."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from swiftjax.errors import SwiftjaxError
from swiftjax.lemmatizer.learning import Dictionary, FormsAndTargets, examples_of
from swiftjax.lemmatizer.model import Lemmatizer
from swiftjax.splitter.caution import NEEDS_SIGNS
from swiftjax.splitter.expansion import plainly
from swiftjax.splitter.gold_text import has_text
from swiftjax.storage.models import Model, SavedComponents
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.support.spans import Spans
from swiftjax.training.text_components import splitter_scores
from swiftjax.trees.sentence import Sentence

_UNINFLECTED = 0.9
"""Tags mark an uninflected word if so many of the treebank's words that have them are their own lemma."""

_WORTH_THE_RISK = 2
"""The gain in sentence F1 for which a splitter may end sentences at a bare word."""

TaggedWords = Counter[tuple[str, str, str]]
"""How often each form has a UPOS and FEATS."""


def tagged_words(trees: Iterable[Sentence]) -> TaggedWords:
    return Counter(
        word for tree in trees for word in zip(tree.forms, tree.upos, tree.feats, strict=True)
    )


def known_lemmas(
    gold: Iterable[Sentence], text: TaggedWords, vocabulary: Vocabulary
) -> Dictionary | None:
    """Return the words of the text that are lemmas, as its infinitives and singular nouns are.

    The lemmatizer then prefers `trouver`, which the text has, to `trouvir`.
    """
    own, total = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for tree in gold:
        words = zip(tree.forms, tree.lemmas, tree.upos, tree.feats, strict=True)
        for form, lemma, upos, feats in set(words):
            if lemma != "_":
                total[upos, feats] += 1
                own[upos, feats] += form.lower() == lemma.lower()
    others = [""] * (len(vocabulary.tags) - 1)
    lemmas = {
        (form, form, upos, *others): 1.0
        for form, upos, feats in text
        if own[upos, feats] >= max(2, _UNINFLECTED * total[upos, feats])
        if form.isalpha() and (form.islower() or upos in ("NOUN", "PROPN"))
    }
    if not lemmas:
        return None
    nothing = FormsAndTargets([], {}, [])
    return Dictionary(inflections=nothing, lemmas=examples_of(lemmas, vocabulary))


def with_more_multiword_tokens(
    components: SavedComponents, gold: Sequence[Sentence], text: TaggedWords
) -> SavedComponents:
    """Return the components with a list of the multiword tokens that the splitter left whole in the text.

    Such a token, as `mirándola` is, expands into a host and clitics that the treebank has together. The
    host is a word of its own, with the token's UPOS, and one of the two has FEATS that hosts have.
    """
    if "expansions" not in components:
        return components
    hosts = defaultdict[tuple[str, ...], set[tuple[str, str]]](set)
    plain_words: set[str] = set()
    for tree in gold:
        inside: set[int] = set()
        for first, last, _, _ in tree.multiword_tokens:
            clitics = tuple(form.lower() for form in tree.forms[first:last])
            hosts[clitics].add((tree.upos[first - 1], tree.feats[first - 1]))
            inside.update(range(first - 1, last))
        plain_words.update(
            form.lower() for place, form in enumerate(tree.forms) if place not in inside
        )
    tags_of = defaultdict[str, Counter[tuple[str, str]]](Counter)
    for (form, upos, feats), count in (text + tagged_words(gold)).items():
        tags_of[form.lower()][upos, feats] += count

    tokens = [form for form in tags_of if form.isalpha() and form not in plain_words]
    expansions = Lemmatizer(components["expansions"])(plainly(Spans.of(tokens)), {}).strings()
    found = []
    for token, expansion in zip(tokens, expansions, strict=True):
        host, *others = expansion.split("\t")
        if host in tags_of and (usual := hosts.get(tuple(others))):
            tags = tags_of[token].most_common(1)[0][0]
            of_host = {one for one in tags_of[host] if one[0] == tags[0]}
            if (
                of_host
                and tags[0] not in ("NOUN", "PROPN")
                and not usual.isdisjoint({tags, *of_host})
            ):
                found.append(token)
    splitter = components["splitter"]
    listed = np.union1d(splitter["multiword"], Spans.of(found).short_keys())
    return components | {"splitter": splitter | {"multiword": listed}}


def with_cautious_splitter(model: Model, dev: Sequence[Sentence]) -> Model:
    """Return a model whose sentences end inside a line only at punctuation, unless the dev set objects.

    A few headings in a small treebank teach a splitter to cut ordinary sentences before a name.
    """
    splitter = model.components["splitter"]
    free, strict = (
        model.adding({"splitter": splitter | {NEEDS_SIGNS: np.array([needs_signs])}})
        for needs_signs in (False, True)
    )
    if not any(map(has_text, dev)):
        return free
    try:
        gain = splitter_scores(free, dev)["sentences"] - splitter_scores(strict, dev)["sentences"]
    except SwiftjaxError:  # An odd dev file, which cannot be scored, is no objection.
        return strict
    return free if gain > _WORTH_THE_RISK else strict
