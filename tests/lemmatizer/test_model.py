"""The lemmatiser, on made-up languages and on English."""

import random
import subprocess
import sys
import zlib

import numpy as np
import pytest
import safetensors.numpy

from swiftjax.lemmatizer.keys import unpack
from swiftjax.lemmatizer.learning import Dictionary, FormsAndTargets, learn_lemmatizer
from swiftjax.lemmatizer.model import Lemmatizer
from swiftjax.support.spans import Spans
from tests.helpers import ROOT

NOUN, VERB, NAME = range(3)
_random = random.Random(0)
STEMS = list(
    dict.fromkeys(
        "".join(_random.choice("bdgklmprt") + _random.choice("aeou") for _ in range(3))
        for _ in range(200)
    )
)
SEEN, UNSEEN = STEMS[:150], STEMS[150:]
ODD = ["a", "s", "S", "x" * 100_000 + "s", "\ud800", "\udc00s", "🙂", "🙂s", "\0", "ß", "İ", "a s"]


def examples(rows, times=()):
    forms, upos, lemmas = zip(*rows, strict=True)
    return FormsAndTargets(forms, {"upos": np.array(upos)}, lemmas, times)


def learn(rows, **more):
    return learn_lemmatizer(examples(rows), **more)


def lemmatize(lemmatizer, rows):
    tags = {"upos": np.array([row[1] for row in rows], np.int32)}
    return lemmatizer(Spans.of([row[0] for row in rows]), tags).strings()


def suffixing(stem):
    return [(stem, NOUN, stem), (stem + "s", NOUN, stem), (stem + "s", VERB, stem + "re")]


def prefixing(stem):
    return [("wa" + stem, NOUN, "m" + stem), ("ge" + stem + "t", VERB, stem + "en")]


def casing(stem):
    name = stem.title()
    return [(name + "s", NOUN, stem), (name + "s", NAME, name + "s"), (stem.upper(), NOUN, stem)]


def turkish(stem):
    return [(f"I{stem}lar", NOUN, f"ı{stem}"), (f"İ{stem}ler", NOUN, f"i{stem}")]


def caseless(stem):
    stem = "".join(chr(ord(letter) - ord("a") + ord("א")) for letter in stem)
    return [(stem, NOUN, stem), (stem + "ים", NOUN, stem)]


def corpus(language, stems):
    return [row for stem in stems for row in language(stem)]


@pytest.fixture(scope="module")
def saved():
    irregular = [("went", VERB, "go"), ("saw", VERB, "see"), ("saw", NOUN, "saw")]
    return learn(corpus(suffixing, SEEN) + corpus(casing, SEEN) + 5 * irregular)


@pytest.mark.parametrize("language", [suffixing, prefixing, casing, turkish, caseless])
def test_rules_carry_over_to_unseen_stems(language):
    # As in real text, many lemmas are seen in only one form.
    seen, rows = corpus(language, SEEN)[::5] + corpus(language, SEEN[:20]), corpus(language, UNSEEN)
    assert lemmatize(Lemmatizer(learn(seen)), rows) == [row[2] for row in rows]


def test_tags_tell_homographs_apart_and_new_tags_are_harmless(saved):
    rows = [("saw", VERB), ("saw", NOUN), ("went", NOUN), ("went", 10**6), (UNSEEN[0], -1)]
    assert lemmatize(Lemmatizer(saved), rows) == ["see", "saw", "go", "go", UNSEEN[0]]


def test_finer_tags_outrank_upos():
    tags = {"upos": np.array([0, 0, 0]), "feats": np.array([1, 1, 2])}
    lemmatizer = Lemmatizer(
        learn_lemmatizer(FormsAndTargets(["lay"] * 3, tags, ["lay", "lay", "lie"]))
    )
    tags["feats"] = np.array([2, 1, 7])
    assert lemmatizer(Spans.of(["lay"] * 3), tags).strings() == ["lie", "lay", "lay"]


def test_a_known_lemma_decides_between_rules():
    lemmas = {stem: stem + "xy"[number % 2] for number, stem in enumerate(STEMS)}
    rows = [(stem + "n", VERB, lemma) for stem, lemma in lemmas.items()]
    lemmatizer = Lemmatizer(
        learn([(lemma, VERB, lemma) for lemma in lemmas.values()] + rows[: len(SEEN)])
    )
    assert lemmatize(lemmatizer, rows) == list(lemmas.values())


def test_a_new_ending_is_cut_where_endings_are_many():
    rows = [(stem + "z" + STEMS[number - 1][:4], NOUN, stem) for number, stem in enumerate(STEMS)]
    lemmatizer = Lemmatizer(learn([(stem, NOUN, stem) for stem in STEMS] + rows))
    assert lemmatize(lemmatizer, [(STEMS[0] + "zwxyz", NOUN)]) == [STEMS[0]]


@pytest.mark.parametrize(
    ("seen", "unseen"),
    [
        ("do|n't", "should|n't did|n't"),
        ("de|le", "de|le"),
        ("i|'m i|'ll i|'d i|'ve it|'s it|s do|n't do|nt", "iran|'s italy|'s dog|'s is|n't 90|'s"),
        ("köken|li ev|de|ki", "bilgi|li el|de|ki"),
        ("ב|בית ו|ה|ספרים", "ב|גן ו|ה|ילד"),
    ],
)
def test_a_few_tokens_teach_how_to_expand_others(seen, unseen):
    words, wanted = seen.replace("|", "\t").split(" "), unseen.replace("|", "\t").split(" ")
    lemmatizer = Lemmatizer(
        learn_lemmatizer(FormsAndTargets(seen.replace("|", "").split(), {}, words))
    )
    assert lemmatizer(Spans.of(unseen.replace("|", "").split()), {}).strings() == wanted


def test_expansion_may_change_letters_and_falls_back_to_the_token():
    lemmatizer = Lemmatizer(
        learn_lemmatizer(FormsAndTargets(["du", "dámelo"], {}, ["de\tle", "da\tme\tlo"]))
    )
    found = lemmatizer(Spans.of(["du", "dámelo", "other"]), {}).strings()
    assert found == ["de\tle", "da\tme\tlo", "other"]


def test_a_result_does_not_depend_on_the_batch(saved):
    rows = corpus(casing, STEMS[140:160]) * 2 + [(form, NOUN) for form in ODD]
    lemmatizer = Lemmatizer(saved)
    assert lemmatize(lemmatizer, rows) == [lemmatize(lemmatizer, [row])[0] for row in rows]


def test_forms_may_be_spans_of_a_longer_text(saved):
    forms = Spans.ended_by_tabs(f"went\t{UNSEEN[0]}s\t").take(np.array([1, 0, 1]))
    found = Lemmatizer(saved)(forms, {"upos": np.array([NOUN, VERB, VERB])}).strings()
    assert found == [UNSEEN[0], "go", UNSEEN[0] + "re"]


def test_odd_strings_are_safe(saved):
    rows = [(form, NOUN, form) for form in ODD]
    blank = [("a", NOUN, " "), ("s", NOUN, "")]
    for lemmatizer in map(
        Lemmatizer,
        [saved, learn(rows), learn(blank), learn_lemmatizer(FormsAndTargets([], {}, []))],
    ):
        assert lemmatize(lemmatizer, []) == []
        assert lemmatize(lemmatizer, [("", NOUN)]) == [""]
        assert all(lemma and lemma == lemma.strip() for lemma in lemmatize(lemmatizer, rows))
    assert lemmatize(Lemmatizer(learn(rows)), rows) == ODD


def test_learning_repeats_and_survives_a_file():
    first, second = (learn(corpus(casing, SEEN)) for _ in range(2))
    data = safetensors.numpy.save(first)
    assert data == safetensors.numpy.save(second)
    assert lemmatize(Lemmatizer(safetensors.numpy.load(data)), [("Xs", NAME)]) == ["Xs"]


def test_the_file_format_stays_as_it_is():
    """Saved models break if the keys change, or the places of the features' weights."""
    saved = learn([("Cats", NOUN, "cat"), ("Paris", NAME, "Paris"), ("ran", VERB, "run")])
    names = "casing_weights", "edit_weights", "lemma_facts", "lexicon_keys", "rules"
    exact = (abs(one) > 0.01 if one.dtype.kind == "f" else one for one in map(saved.get, names))
    assert zlib.crc32(b"".join(array.tobytes() for array in exact)) == 1946802342
    targets = unpack(saved["targets"]).take(saved["lexicon_targets"]).strings()
    assert (set(targets), saved["dotless"].tolist()) == ({"cat", "Paris", "run"}, [0])
    rows = [("Cats", NOUN), ("Paris", NAME), ("ran", VERB)]
    assert lemmatize(Lemmatizer(saved), rows) == ["cat", "Paris", "run"]


@pytest.mark.parametrize(("theirs", "ours"), [("'", "’"), ("’", "'"), ("'", "ʼ")])
def test_any_apostrophe_gives_the_treebanks_own(theirs, ours):
    seen = [(f"l{theirs}", NOUN, "le"), (f"aujourd{theirs}hui", NOUN, f"aujourd{theirs}hui")] * 5
    lemmatizer = Lemmatizer(learn([*corpus(suffixing, SEEN), *seen, ("»", NOUN, "»")]))
    rows = [(f"l{ours}", NOUN), (f"bo{ours}kas", NOUN), ("»", NOUN)]
    assert lemmatize(lemmatizer, rows) == ["le", f"bo{theirs}ka", "»"]


def test_capitals_inside_a_word_stay(saved):
    rows = [(form, NOUN) for form in ("mRNA", "GPUs", "pH", "Bakos", "BAKO", "Bako-Mida")]
    assert lemmatize(Lemmatizer(saved), rows) == ["mRNA", "GPU", "pH", "bako", "bako", "bako-mida"]


def test_a_dictionary_adds_forms_and_words_but_yields_to_the_treebank():
    lemmas = {stem: stem + "xy"[number % 2] for number, stem in enumerate(STEMS)}
    rows = [(stem + "n", VERB, lemma) for stem, lemma in lemmas.items()]
    irregular = [("swam", VERB, "swim"), ("went", VERB, "wend")]
    known = examples([(lemma, VERB, lemma) for lemma in lemmas.values()])
    seen = [*rows[: len(SEEN)], ("went", VERB, "go"), ("go", VERB, "go")]
    lemmatizer = Lemmatizer(
        learn(seen, dictionary=Dictionary(examples(irregular, [0.5] * 2), known))
    )
    assert lemmatize(lemmatizer, rows) == list(lemmas.values())
    assert lemmatize(lemmatizer, [("Swam", VERB), ("went", VERB)]) == ["swim", "go"]


def test_more_examples_add_lemmas_and_lose_none(saved):
    new = [*corpus(suffixing, UNSEEN[:20]), ("mice", NOUN, "mouse"), ("saw", NOUN, "sawe")] * 2
    extended = learn(new, earlier=saved)
    rows = [("mice", NOUN), ("saw", NOUN), ("saw", VERB), ("went", VERB), ("Bakos", NAME)]
    assert lemmatize(Lemmatizer(extended), rows) == ["mouse", "sawe", "see", "go", "Bakos"]
    assert safetensors.numpy.save(learn(new, earlier=extended)) == safetensors.numpy.save(extended)


def test_examples_of_another_language_replace_the_edits(saved):
    rows = corpus(prefixing, UNSEEN)
    lemmatizer = Lemmatizer(learn(corpus(prefixing, SEEN), earlier=saved))
    assert lemmatize(lemmatizer, rows) == [row[2] for row in rows]


def test_lemmatizing_needs_no_scipy():
    code = "import sys, swiftjax.lemmatizer.model; sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


@pytest.mark.slow
def test_english_lemmas_from_gold_upos(ewt):
    numbers = {}

    def read(split):
        lines = (line.split("\t") for line in ewt(split).read_text("utf-8").split("\n"))
        words = (line[1:4] for line in lines if line[0].isdigit() and line[2] != "_")
        return [(form, numbers.setdefault(tag, len(numbers)), lemma) for form, lemma, tag in words]

    saved, dev = learn(read("train")), read("dev")
    found = lemmatize(Lemmatizer(saved), dev)
    assert np.mean([lemma == row[2] for lemma, row in zip(found, dev, strict=True)]) > 0.984
    assert sum(array.nbytes for array in saved.values()) < 1_200_000
