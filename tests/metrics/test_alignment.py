"""Scores of files that are split differently, against the official scorer."""

import json
import subprocess
from random import Random

import pytest

from swiftjax import evaluate
from swiftjax.formats.treebank import read_trees
from swiftjax.metrics.stretches import stretches
from tests.helpers import as_conllu, refusal, run, tool

ROWS = {"UAS": "uas", "LAS": "las", "UPOS": "upos", "Tokens": "tokens", "Sentences": "sentences"}
ROWS |= {"Words": "words_f1", "Lemmas": "lemmas", "UFeats": "feats", "XPOS": "xpos"}
ROWS |= {name: name.lower() for name in ("CLAS", "MLAS", "BLEX", "ELAS", "EULAS")}
FORMS = ["a", "A", "b", "ab", "ba", "a b", "b\xa0a", "İ", "é", "e\u0301", "a\xad", "\u200b"]
CELLS = {
    "lemma": ["_", "a", "b"],
    "upos": ["NOUN", "PUNCT"],
    "xpos": ["_", "NN"],
    "feats": ["_", "Typo=Yes", "Case=Nom|Number=Sing", "Number=Sing|Typo=Yes|Case=Nom", "Case=Acc"],
    "label": ["obl", "obl:agent", "obj", "case", "det:poss", "punct"],
    "extra": ["", "", "0:obl", "1:obl:by", "1:conj:and>obj", "1:conj>obj", "1.1:obj"],
}


# A sentence is a list of tokens, and a token is its form and its words.
def new_word(random, form):
    cells = {name: random.choice(values) for name, values in CELLS.items()}
    return {"id": object(), "head": None, "form": form, **cells}


def new_token(random, form):
    kind, parts = random.random(), [form]
    if kind < 0.15:
        parts = random.choices(FORMS, k=random.randint(2, 4))
    elif kind < 0.3 and len(form) > 1:
        parts = cut(random, form)
    return form, [new_word(random, part) for part in parts]


def cut(random, form):
    place = random.randrange(1, len(form))
    return [form[:place].strip(), form[place:].strip()]


def made_up(random, count):
    sentences = []
    for _ in range(count):
        forms = random.choices(FORMS, k=random.randint(1, 6))
        sentences.append([new_token(random, form) for form in forms])
        words = [word for _, words in sentences[-1] for word in words]
        for number, word in enumerate(words[1:], 1):
            word["head"] = random.choice(words[:number])["id"]
    return sentences


def tokens_of(tree):
    columns = zip(tree.lemmas, tree.upos, tree.xpos, tree.feats, tree.deprels, strict=True)
    words = [
        {"id": tree.lines[n], "head": tree.lines[tree.heads[n] - 1] if tree.heads[n] else None}
        | {"form": tree.forms[n], **dict(zip(CELLS, [*cells, ""], strict=True))}
        for n, cells in enumerate(columns)
    ]
    tokens = [(word["form"], [word]) for word in words]
    for first, last, form, _ in reversed(tree.multiword_tokens):
        tokens[first - 1 : last] = [(form, words[first - 1 : last])]
    return tokens


def corrupted(random, sentences, rate):
    def chance():
        return random.random() < rate

    def miswritten(word):
        return word | {name: random.choice(values) for name, values in CELLS.items() if chance()}

    found = [[]]
    for sentence in sentences:
        for place, (form, words) in enumerate(sentence):
            if found[-1] and (place == 0) != chance():
                found.append([])
            tokens, words = found[-1], [*map(miswritten, words)]
            if tokens and chance():
                old_form, old_words = tokens.pop()
                form = old_form + random.choice(["", " "]) + form
                tokens.append(random.choice([(form, old_words + words), new_token(random, form)]))
            elif len(form) > 1 and chance():
                tokens += [new_token(random, part) for part in cut(random, form)]
            else:
                tokens.append(new_token(random, form) if chance() else (form, words))
    return found


def write(path, sentences):
    """A word whose head is no longer in its sentence becomes a root."""
    lines = []
    for sentence in sentences:
        ids = [word["id"] for _, words in sentence for word in words]
        numbers = {key: number for number, key in enumerate(ids, 1)}
        for form, words in sentence:
            first = numbers[words[0]["id"]]
            if len(words) > 1:
                lines.append(f"{first}-{first + len(words) - 1}\t{form}" + "\t_" * 8)
            for number, word in enumerate(words, first):
                cells = [word[name] for name in ("form", "lemma", "upos", "xpos", "feats")]
                head = numbers.get(word["head"], 0)
                deps = f"{head}:{word['label']}|{word['extra']}".rstrip("|")
                lines.append("\t".join(map(str, [number, *cells, head, word["label"], deps, "_"])))
        lines.append("")
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture
def files(tmp_path):
    """Write two texts. `|` parts sentences, and `du=de+le` is a multiword token."""

    def token(text):
        form, _, parts = text.partition("=")
        return form, [
            new_word(Random(0), part) | {"label": "obj", "extra": ""}
            for part in (parts or form).split("+")
        ]

    return lambda *texts: [
        write(tmp_path / name, [[*map(token, sentence.split(" "))] for sentence in text.split("|")])
        for name, text in zip(("gold", "predicted"), texts, strict=True)
    ]


def assert_official(ours, gold, predicted):
    table = subprocess.check_output(
        [tool("udeval"), "-v", "--multiple-roots-okay", gold, predicted], text=True
    )
    rows = [[cell.strip() for cell in line.split("|")] for line in table.splitlines()]
    official = {ROWS[row[0]]: row[3] for row in rows if row[0] in ROWS}
    assert {name: f"{ours[name]:.2f}" for name in ROWS.values()} == official


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))]
)
def test_the_official_scorer_agrees_on_made_up_text(seed, scores, tmp_path):
    random = Random(seed)
    gold = made_up(random, 500)  # Few enough words that each one shows in the last digit.
    predicted = corrupted(random, gold, (0.1, 0.4)[seed % 2])
    paths = write(tmp_path / "gold", gold), write(tmp_path / "predicted", predicted)
    assert_official(scores(*paths), *paths)


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.03, 0.3])
@pytest.mark.parametrize("name", ["fr_gsd", "tr_imst", "vi_vtb"])
def test_the_official_scorer_agrees_on_treebanks(name, rate, shared, scores, tmp_path):
    gold = shared / "treebanks" / name / f"{name}-ud-test.conllu"
    sentences = corrupted(Random(name), map(tokens_of, read_trees(gold)), rate)
    predicted = write(tmp_path / "predicted", sentences)
    assert_official(scores(gold, predicted), gold, predicted)


def test_a_half_rounds_as_in_the_official_scorer(scores, files):
    paths = files("a " * 23 + "ab c " * 68 + "d", "a " * 23 + "a bc " * 67 + "a b cd")
    assert f"{scores(*paths)['words_f1']:.2f}" == "14.37"  # 23 of 160 is 14.375.
    assert_official(scores(*paths), *paths)


def test_new_measures_follow_the_old_and_are_opt_in_for_json(scores, files, capsys):
    paths = files("a b", "a b")
    assert scores(*paths) == {"words": 2} | dict.fromkeys(ROWS.values(), 100)
    assert scores(*paths, "--all") == scores(*paths, "--non-projective") != scores(*paths)
    assert "non_projective" not in scores(*files("a b c", "a bc"), "--all")
    evaluate.main([*map(str, files("a b c", "a bc"))])
    assert capsys.readouterr().out == (
        "words 3\nUAS   40.00\nLAS   40.00\nUPOS  40.00\nTokens    40.00\nSentences 100.00\n"
        "WordsF1   40.00\nLemmas    40.00\nFeats     40.00\nXPOS      40.00\n"
        "CLAS      40.00\nMLAS      40.00\nBLEX      40.00\nELAS      40.00\nEULAS     40.00\n"
    )


def test_the_same_words_need_not_have_the_same_tokens(scores, files):
    found = scores(*files("du=de+le pain", "de le pain"))
    assert found == {"words": 3} | dict.fromkeys(ROWS.values(), 100) | {"tokens": 40}


@pytest.mark.parametrize("span", ["1-9", "2-1", "0-1", "1-1", "7-8"])
@pytest.mark.parametrize("form", ["ab", ""])
def test_a_faulty_range_does_not_stop_the_same_words(span, form, scores, files):
    gold, predicted = files("a b", "a b")
    predicted.write_text(f"{span}\t{form}" + "\t_" * 8 + "\n" + predicted.read_text())
    assert scores(gold, predicted, "--all")["words_f1"] == 100


@pytest.mark.parametrize(
    ("first", "second", "words_f1"),
    [
        ("co\xadop a\u200b b\x07 \ufeffc", "coop a b c", 100),
        ("cafe\u0301 a\u0301\u0323", "café \u1ea1\u0301", 100),
        ("dé=dé+le", "de\u0301=de\u0301+le", 100),
        ("a \xad b", "a b", 80),
        ("e \u0301 a", "é a", 40),
    ],
)
def test_invisible_and_composed_characters_are_overlooked(first, second, words_f1, scores, files):
    assert scores(*files(first, second))["words_f1"] == words_f1
    assert scores(*files(second, first))["words_f1"] == words_f1


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        ("a|b|da pain", "predicted:5: found 'da' where {}/gold:2 has 'du'"),
        ("a b du pa", "gold:5: {}/predicted ends inside this sentence"),
        ("ab du pain !", "predicted:4: {}/gold ends inside this sentence"),
    ],
)
def test_other_characters_get_the_place(predicted, message, files, tmp_path):
    paths = files("ab du=de+le pain", predicted)
    assert refusal(evaluate, *paths).endswith(message.format(tmp_path))


def test_flags_on_files_that_are_split_differently(scores, tmp_path):
    def sentence(name, *words):
        (tmp_path / name).write_text(as_conllu([(*word.split(), 0, "root") for word in words]))
        return tmp_path / name

    gold = sentence("gold", "a X", ", PUNCT", "b X", "?! PUNCT")
    predicted = sentence("predicted", "a PUNCT", ", X", "b X", "? PUNCT", "! X")
    found = scores(gold, predicted, "--no-punct")
    assert (found["words"], found["uas"], found["upos"]) == (2, 80, 40)
    assert found["tokens"] == scores(gold, predicted)["tokens"]
    assert "needs the same words" in refusal(evaluate, gold, predicted, "--non-projective")


def test_an_endless_chain_of_multiword_tokens_is_refused(files):
    paths = files("ab=a+b " * 3000 + "a", "a" + " ba=b+c" * 3000)
    assert "predicted:1: multiword tokens join over 100 words" in refusal(evaluate, *paths)


def test_files_are_scored_a_stretch_at_a_time(files):
    gold, predicted = map(read_trees, files("a b|c|du=de+le|e|f|x|y", "a b c|du=de+le|ef|z|y"))
    sizes = [(len(ours), len(other)) for ours, other in stretches(gold, predicted)]
    assert sizes == [(3, 2), (3, 2), (1, 1)]


@pytest.mark.slow
def test_a_file_may_be_a_pipe(files):
    gold, predicted = files("a b c", "a bc")
    result = run("evaluate", gold, "-", "--json", input=predicted.read_bytes())
    assert json.loads(result.stdout)["words_f1"] == 40
