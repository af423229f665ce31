"""A model writes nothing from its training data that the word does not account for."""

import unicodedata
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from swiftjax.lemmatizer import learning
from swiftjax.lemmatizer.evidence import accounted_for
from swiftjax.lemmatizer.keys import unpack
from swiftjax.lemmatizer.learning import FormsAndTargets, learn_lemmas, learn_lemmatizer
from swiftjax.lemmatizer.model import Lemmatizer
from swiftjax.storage.models import LANGUAGES, NAMED, load_model
from swiftjax.support.spans import Spans
from swiftjax.trees.sentence import Sentence
from tests.lemmatizer.test_model import SEEN

PLAIN = [(stem + ending, stem) for stem in SEEN for ending in ("", "s")]


def learn(pairs):
    forms, targets = zip(*pairs, strict=True)
    return learn_lemmatizer(FormsAndTargets(forms, {}, targets))


def lemmas_of(saved, *forms):
    return Lemmatizer(saved)(Spans.of(forms), {"upos": np.zeros(len(forms), int)}).strings()


def strings_in(saved):
    return " ".join(unpack(np.concatenate([saved["targets"], saved["rules"]])).strings()).lower()


def tree_of(form, lemma, feats="_", misc="_", label="dep"):
    blank = ["_", "_"]
    columns = {"lemmas": [lemma, "_"], "feats": [feats, "_"], "misc": [misc, "_"]}
    return Sentence("", [1, 2], [form, "x"], blank, blank, [0, 1], ["root", label], **columns)


def learn_from(*trees):
    trees = [*(tree_of(*pair) for pair in PLAIN), *trees]
    model = SimpleNamespace(vocabulary=SimpleNamespace(tags={"upos": ["_"]}), components={})
    return learn_lemmas(lambda: trees, model)["lemmas"]


@pytest.mark.parametrize(
    ("form", "target", "foreign"),
    [
        ("Kay", "KayMann@ENRON", "mann"),
        ("Kay", "Kay Mann", "mann"),
        ("room", "room101", "101"),
        ("mid", "midday", "day"),
        ("C", "Gaius", "aius"),
        ("k", "thousand", "thousand"),
        ("?", "what", "what"),
        ("jw", "john\twhitfield", "field"),
    ],
)
def test_unmarked_text_that_a_form_lacks_is_not_learnt(form, target, foreign):
    saved = learn(PLAIN + 20 * [(form, target)])
    assert lemmas_of(saved, form)[0].lower() == form.lower()
    assert foreign not in strings_in(saved)


@pytest.mark.parametrize("added", ["@enron.com", ".enron.com", " enron", "Enron"])
def test_no_rule_adds_an_address_though_many_words_share_it(added):
    assert "enron" not in strings_in(learn(PLAIN + [(stem + "y", stem + added) for stem in SEEN]))


def test_addresses_and_long_numbers_are_not_listed():
    personal = ["kay@enron.com", "http://enron.com", "713-853-1234"]
    saved = learn([*PLAIN, *zip(personal, personal, strict=True)])
    assert lemmas_of(saved, *personal) == personal
    assert "enron" not in strings_in(saved)
    assert "853" not in strings_in(saved)


def test_irregular_forms_stay():
    pairs = [("went", "go"), ("better", "good"), ("good", "good"), ("n't", "not"), ("me", "I")]
    pairs += [(form, "avoir") for form in ("a", "a", "avoir", "ont", "ont", "eu", "avait")]
    pairs += [("du", "de\tle"), ("im", "in\tdem"), ("людей", "человек"), ("человека", "человек")]
    pairs += [("10,000", "10000"), ("۱۲", "12"), ("kirjakaupan", "kirja#kauppa")]
    pairs += [(f"{n},000", f"{n}000") for n in range(5)]
    forms, targets = zip(*pairs, strict=True)
    assert lemmas_of(learn(PLAIN + pairs), *forms) == list(targets)


def test_an_irregular_form_is_known_in_any_case():
    saved = learn([*PLAIN, ("mice", "mouse"), ("mice", "mouse"), ("Went", "go"), ("au", "à\tle")])
    found = lemmas_of(saved, "Mice", "MICE", "went", "Au", "AU")
    assert found == ["mouse", "mouse", "go", "À\tle", "À\tLE"]


@pytest.mark.parametrize(
    ("form", "lemma", "marks"),
    [
        ("mail", "email", {"label": "goeswith"}),
        ("then", "than", {"feats": "Typo=Yes"}),
        ("rode", "road", {"misc": "CorrectForm=road"}),
        ("xmas", "yuletide", {"feats": "Abbr=Yes"}),
    ],
)
def test_words_that_stand_for_others_are_not_learnt(form, lemma, marks):
    saved = learn_from(tree_of(lemma, lemma), *9 * [tree_of(form, lemma, **marks)])
    assert lemmas_of(saved, form) != [lemma]


def test_a_missing_apostrophe_is_no_typo():
    saved = learn_from(*5 * [tree_of("nt", "not", "Typo=Yes", "CorrectForm=n't")])
    assert lemmas_of(saved, "nt") == ["not"]


def test_lemmas_are_learnt_in_nfc():
    saved = learn_from(tree_of(*(unicodedata.normalize("NFD", word) for word in ("été", "être"))))
    assert lemmas_of(saved, "été") == ["être"]


def test_a_saved_model_that_was_taught_addresses_writes_none(monkeypatch):
    monkeypatch.setattr(learning, "accounted_for", lambda pairs: (set(pairs), set()))
    pairs = [("Kay", "Kay@X"), ("room", "room101"), *((stem, stem + "@x") for stem in SEEN)]
    assert lemmas_of(learn(pairs), "Kay", "room", "bodaku") == ["Kay", "room", "bodaku"]


@pytest.mark.parametrize("name", LANGUAGES)
def test_the_packages_models_hold_no_addresses(name):
    components = load_model(NAMED[name]).components
    for part in {"lemmas"} | components.keys() & {"expansions"}:
        words = strings_in(components[part]).split()
        assert [word for word in words if "@" in word and word != "@"] == []


def test_english_names_and_first_parts_keep_their_letters(parser):
    (tree,) = parser.parse_text("Daniel called Andrea in mid May.", tags="lemma")
    assert tree.lemmas == ["Daniel", "call", "Andrea", "in", "mid", "May", "."]


def test_a_common_short_form_of_a_long_irregular_verb_is_learnt():
    forms = {"è": 50, "sono": 9, "era": 9, "essendo": 2}
    counts = Counter({(form, "essere"): count for form, count in forms.items()})
    _, irregular = accounted_for(counts + Counter({("n.", "numero"): 50}))
    assert ("è", "essere") in irregular
    assert ("n.", "numero") not in irregular
