"""With no model named, each document goes to the fast model of its language."""

import json
import random
import unicodedata

import conllu
import pytest
import spacy

import swiftjax
from swiftjax.pipeline.identification import identify
from swiftjax.splitter.model import Splitter
from swiftjax.storage.models import LANGUAGES
from tests.test_english import passes

TEXTS = {
    "en": "The gulls stole our chips. We went home hungry.",
    "de": "Die Möwen haben unser Brot gestohlen. Wir gingen hungrig nach Hause.",
    "es": "Las gaviotas nos robaron el pan. Volvimos a casa con mucha hambre.",
    "fr": "Les mouettes ont volé notre pain. Nous sommes rentrés à la maison.",
    "it": "I gabbiani hanno rubato il nostro pane. Siamo tornati a casa affamati.",
    "ja": "カモメが私たちのパンを盗んだ。私たちは家に帰った。",
    "ko": "갈매기가 우리 빵을 훔쳤다. 우리는 집으로 돌아갔다.",
    "nl": "De meeuwen hebben ons brood gestolen. We gingen hongerig naar huis.",
    "pt": "As gaivotas roubaram o nosso pão. Voltámos para casa com muita fome.",
    "ru": "Чайки украли наш хлеб. Мы вернулись домой голодными.",
    "zh": "海鸥偷走了我们的面包。我们饿着肚子回家了。",
}
FINNISH = "Lokit varastivat leipämme. Menimme nälkäisinä kotiin."


def analysis(trees):
    return [(tree.words, tree.spans, tree.lemmas, tree.upos, tree.heads) for tree in trees]


@pytest.fixture(scope="module")
def exact():
    return swiftjax.load(precision="float32")


@pytest.mark.parametrize(
    "languages", [["de", "en", "zh"], pytest.param(LANGUAGES, marks=pytest.mark.slow)]
)
def test_a_mixed_corpus_gets_what_each_named_model_gives_in_order(exact, languages):
    expected = {
        code: analysis(swiftjax.load(code, precision="float32").parse_text(TEXTS[code]))
        for code in languages
    }
    assert {len(trees) for trees in expected.values()} == {2}
    order = random.Random(0).choices(languages, k=100)
    found = exact.pipe_text(TEXTS[code] for code in order)
    assert [*map(analysis, found)] == [expected[code] for code in order]


@pytest.mark.parametrize(
    "text",
    [
        "Ok",
        "Hasta la vista, he said.",
        "José Martínez",
        "12:30",
        "Pizza!",
        "Nice résumé!",
        "Beyoncé sang.",
    ],
)
def test_a_short_or_unclear_text_is_english(exact, text):
    assert set(exact.table([text])["language"].to_pylist()) == {"en"}


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "The naïve fiancée sent résumés to a café."),
        ("ko", TEXTS["ko"]),
        ("fr", TEXTS["fr"]),
        ("fr", "Ça va bien ?"),
    ],
)
def test_decomposed_letters_and_soft_hyphens_hide_no_language(parser, language, text):
    loose = unicodedata.normalize("NFD", text).replace("s", "s\xad")
    knows = Splitter(parser.model).lists.knows
    assert [identify(one, knows) for one in (text, loose)] == [language] * 2


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "See Gutiérrez-Peña v. Martínez, 412 F.3d 18, 21 (1st Cir. 2005)."),
        ("en", "Gutiérrez-Peña, 412 F.3d at 23."),
        ("es", "Véase Gutiérrez Peña, 2005, páginas 18 y 21."),
        ("de", "Müller gewann 1998, 2002 und 2006 die Deutsche Meisterschaft."),
    ],
)
def test_the_names_in_a_citation_do_not_decide_its_language(parser, language, text):
    assert identify(text, Splitter(parser.model).lists.knows) == language


def test_a_language_without_a_model_gets_words_and_no_tree(exact):
    table = exact.table([TEXTS["en"], FINNISH]).to_pandas().groupby("language")
    english, finnish = map(table.get_group, ("en", "fi"))
    assert finnish["form"].tolist()[:4] == ["Lokit", "varastivat", "leipämme", "."]
    assert finnish["sentence"].max() == 2
    columns = ["lemma", "upos", "head", "deprel"]
    assert finnish[columns].isna().all(axis=None)
    assert english[columns].notna().all(axis=None)
    tree, _ = exact.parse_text(FINNISH)
    assert (tree.root, tree[0].head, tree[0].upos, tree[0].children) == (None, None, None, [])


def test_the_command_names_each_language_and_counts_them(parsed, tmp_path):
    texts = [TEXTS["de"], TEXTS["en"], FINNISH, TEXTS["de"]]
    (path := tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": one}) for one in texts))
    output, notices = parsed(path, "--precision", "float32")
    firsts = conllu.parse(output)[::2]
    assert [one.metadata.get("language") for one in firsts] == ["de", None, "fi", "de"]
    assert [one[0]["upos"] for one in firsts] == ["DET", "DET", "_", "DET"]
    assert "Documents by language: de 2, " in notices
    assert "fi 1 (no model)" in notices

    output, notices = parsed(path, "--precision", "float32", "--model", "en")
    assert "# language" not in output
    assert "Documents by language" not in notices
    assert all(word["head"] is not None for one in conllu.parse(output) for word in one)


def test_lists_of_words_stay_english(exact):
    words = [TEXTS["de"].split()]
    assert (
        exact.parse(words)[0].xpos == swiftjax.load("en", precision="float32").parse(words)[0].xpos
    )


@pytest.mark.slow
def test_spacy_takes_the_model_of_its_language():
    nlp = spacy.blank("de")
    nlp.add_pipe("swiftjax")
    assert [
        token.dep_ for token in nlp("Die Katze frisst Fisch.")
    ] == "det nsubj ROOT obj punct".split()


@pytest.mark.slow
def test_the_chinese_model_reads_both_scripts():
    parser = swiftjax.load("zh")
    simplified, traditional = (
        parser.parse_text(text)[0] for text in ("这个学生喜欢历史。", "這個學生喜歡歷史。")
    )
    assert simplified.words[-3:] == ["喜欢", "历史", "。"]
    assert (traditional.spans, traditional.heads) == (simplified.spans, simplified.heads)


@pytest.mark.slow
def test_most_hard_cases_of_other_languages_pass(shared):
    lines = (shared / "inputs" / "languages.jsonl").read_bytes().splitlines()
    assert (
        sum(passes(swiftjax.load(case["language"]), case) for case in map(json.loads, lines)) >= 8
    )


@pytest.mark.slow
def test_an_accurate_model_has_its_languages_splitter_lemmas_and_tags():
    try:
        parser = swiftjax.load("de-accurate")
    except swiftjax.SwiftjaxError as error:
        if "Hugging Face Hub" not in str(error):
            raise
        pytest.skip("needs the Hugging Face Hub")
    (tree,) = parser.parse_text("Den Hund sah sie im Garten.")
    assert tree.lemmas == ["der", "Hund", "sehen", "sie", "in", "der", "Garten", "."]
    assert (tree.xpos[:3], tree.deprels[1]) == (["ART", "NN", "VVFIN"], "obj")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("fr", ["« Viens-tu ? » demanda M. Dupont.", "Il dit : « Non. »", "Elle partit."]),
        ("es", ["—¿Vienes al cine? —preguntó la Sra. García.", "No quiso."]),
        ("pt", ["— Vens ao cinema? — perguntou o Sr. Silva.", "Ela não quis."]),
        ("it", ["La sig.ra Bianchi arriva alle 10.30.", "Non lo sapevo."]),
        ("ja", ["「行きますか？」と彼は聞いた。", "私は帰った。"]),
        ("ko", ["아이들이 정원에서 놀았다.", "우리는 집에 갔다."]),
    ],
)
def test_dialogue_and_abbreviations_end_no_sentence(language, sentences):
    trees = swiftjax.load(language).parse_text(" ".join(sentences))
    assert [tree.text for tree in trees] == sentences


def test_a_number_stays_whole_and_an_abbreviation_is_not_expanded(exact):
    (tree,) = exact.parse_text("Das kostet z. B. 1.299,50 Euro im Jahr.")
    assert " ".join(tree.words) == "Das kostet z. B. 1.299,50 Euro in dem Jahr ."


@pytest.mark.parametrize("dash", "—–")
def test_a_dash_that_the_portuguese_trees_lack_reads_like_the_one_that_they_have(dash):
    parser = swiftjax.load("pt", precision="float32")
    words = "-- Onde vais ? -- perguntou o Sr. Silva .".split()
    typed, typeset = parser.parse([words, [word.replace("--", dash) for word in words]])
    assert typeset.upos[0] == typeset.upos[4] == "PUNCT"
    assert (typeset.heads, typeset.deprels) == (typed.heads, typed.deprels)
