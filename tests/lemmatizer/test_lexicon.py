"""A user's own lemmas, in a parse and in training."""

import pickle
import unicodedata
from dataclasses import replace

import numpy as np
import pytest

import swiftjax
from swiftjax import parse, train
from swiftjax.features.vocabulary import numbered
from swiftjax.formats.lexicon import read_lexicon
from swiftjax.lemmatizer.auxiliaries import ParsedWords
from swiftjax.lemmatizer.lemmas import Lemmas, users_lexicon
from swiftjax.storage.models import fingerprint
from swiftjax.support.spans import Spans
from tests.helpers import DATA, SAMPLE, refusal, words_of

LINES = (
    "data\tNOUN\tdatum\nsaw\tNOUN\tSAW\ncafés\t_\tcoffee house\n's\tAUX\tIS\ndata\tNOUN\tlater\n"
)
TEXT = "Data show that we saw two cafés. She’s left."
WANTED = "datum|show|that|we|see|two|coffee house|.|she|IS|leave|."


@pytest.mark.parametrize(
    "saved",
    [str, lambda text: "\ufeff\n" + unicodedata.normalize("NFD", text).replace("\n", " \r\n\r\n")],
)
def test_a_lexicon_wins_where_its_form_and_upos_fit(tmp_path, parsed, saved):
    (tmp_path / "lexicon.tsv").write_bytes(saved(LINES).encode())
    (tmp_path / "a.txt").write_text(TEXT, "utf-8")
    output, _ = parsed(tmp_path / "a.txt", "--lexicon", tmp_path / "lexicon.tsv")
    assert "|".join(word["lemma"] for words in words_of(output) for word in words) == WANTED


def test_a_lexicon_goes_with_its_parser_and_tells_jobs_apart(tmp_path, parser):
    (path := tmp_path / "lexicon.tsv").write_text("gulls NOUN Larus\n")
    own = pickle.loads(pickle.dumps(swiftjax.load(lexicon=path)))
    assert own.parse_text("The gulls fly.")[0].lemmas[1] == "Larus"
    assert fingerprint(own.model) != fingerprint(parser.model)
    with pytest.raises(swiftjax.SwiftjaxError, match="needs a model that predicts lemmas"):
        swiftjax.load(DATA / "format-1", lexicon=path)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a\tDET\ta\n\nmice\tmouse\n", ":3: expected a form, a UPOS and a lemma"),
        (b"mice\tmouse\tNOUN\n", ":1: 'mouse' is not a UPOS"),
        (b"a\tDET\ta\ncaf\xe9s\tNOUN\tx\n", ":2: the text is not UTF-8"),
        (b"a\tDET\t\x1b[32ma\n", ":1: the line holds a control character"),
        (b"\n", ": the lexicon is empty"),
    ],
)
def test_a_bad_lexicon_gets_one_line(tmp_path, data, cause):
    (path := tmp_path / "lexicon.tsv").write_bytes(data)
    assert f"{path}{cause}" in refusal(parse, SAMPLE, "--lexicon", path)


@pytest.mark.slow
def test_training_keeps_a_lexicon_and_init_learns_the_new_lemmas(tmp_path):
    rows = "1\tThe\tthe\tDET\tDT\t_\t2\tdet\t_\t_\n2\tkine\tkow\tNOUN\tNNS\tNumber=Plur\t0\troot\t_\t_\n\n"
    (trees := tmp_path / "a.conllu").write_text(SAMPLE.read_text() + 4 * rows)
    (lexicon := tmp_path / "lexicon.tsv").write_text("gulls\tNOUN\tLarus\n")
    flags = ["--init", "en-fast", "--train", trees, "--dev", SAMPLE, "--lexicon", lexicon]
    flags += ["--epochs", 1, "--devices", 1, "--out", tmp_path / "run"]
    for more in ([], ["--resume"]):
        train.main([*flags, *more])
        (tree,) = swiftjax.load(tmp_path / "run").parse_text("The kine and the gulls swam.")
        assert tree.lemmas == ["the", "kow", "and", "the", "Larus", "swim", "."]


def lemmas_with(model, folder, lexicons, words):
    """Add each lexicon to the model in turn, and return the lemmas of words such as `saw/NOUN`."""
    for text in lexicons:
        (path := folder / "lexicon.tsv").write_text(text, "utf-8")
        model = model.adding(users_lexicon(path, model))
    forms, upos = zip(*(word.split("/") for word in words.split()), strict=True)
    zeros = np.zeros(len(forms), int)
    tags = {"upos": numbered(upos, model.vocabulary.tags["upos"]), "xpos": zeros, "feats": zeros}
    parsed = ParsedWords(Spans.of(forms), tags, zeros, zeros, np.array([len(forms)]))
    return " ".join(Lemmas(model)(parsed).strings())


@pytest.mark.parametrize(
    ("lexicons", "wanted"),
    [
        (["saw _ A\nsaw NOUN B"], "A A A"),
        (["saw NOUN A\nsaw _ B"], "A B A"),
        (["saw _ A\nSaw NOUN B"], "A A A"),
        (["Saw _ A\nsaw NOUN B\nsaw VERB C"], "B C A"),
        (["saw NOUN saved", "saw _ given"], "given given given"),
        (["saw _ saved", "saw NOUN given"], "given saved given"),
        (["saw _ saved", "Saw _ given"], "saved saved given"),
    ],
)
def test_the_first_line_that_fits_counts_and_a_later_lexicon_goes_first(
    parser, tmp_path, lexicons, wanted
):
    assert lemmas_with(parser.model, tmp_path, lexicons, "saw/NOUN saw/VERB Saw/NOUN") == wanted


def test_a_turkish_form_stands_for_its_own_capitals(parser, tmp_path):
    turkish = parser.model.components["lemmas"] | {"dotless": np.array([1], np.uint8)}
    model = parser.model.adding({"lemmas": turkish})
    words = "İyi/ADJ İYİ/ADJ Ilık/ADJ"
    assert lemmas_with(model, tmp_path, ["iyi _ A\nılık _ B"], words) == "A A B"


def test_a_lexicon_may_name_only_tags_that_the_model_lacks(parser, tmp_path):
    known = parser.model.vocabulary
    tags = known.tags | {"upos": [tag.replace("SYM", "OWN") for tag in known.tags["upos"]]}
    model = replace(parser.model, vocabulary=replace(known, tags=tags))
    assert lemmas_with(model, tmp_path, ["cat SYM A"], "cat/NOUN") == "cat"


def test_the_quotes_that_a_spreadsheet_adds_are_no_part_of_a_cell(tmp_path):
    (path := tmp_path / "lexicon.tsv").write_text(
        '"1,000"\tNUM\t1000\n""""\t"PUNCT"\t"a ""b"""\n"\tPUNCT\t"\n'
    )
    wanted = [("1,000", "NUM", "1000"), ('"', "PUNCT", 'a "b"'), ('"', "PUNCT", '"')]
    assert read_lexicon(path, []) == wanted
