"""A user's own lemmas, in a parse and in training."""

import pickle
import unicodedata

import pytest

import swiftjax
from swiftjax import parse, train
from swiftjax.storage.models import fingerprint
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
