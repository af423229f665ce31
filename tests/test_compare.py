import json
from statistics import stdev

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from swiftjax import compare as compare_command
from swiftjax import evaluate
from swiftjax.metrics.attachment import FIRST_WORD, WRONG_ARC, WRONG_HEAD
from swiftjax.metrics.comparison import compare, intervals
from swiftjax.metrics.error_kinds import errors_by_construction, errors_by_length
from swiftjax.metrics.significance import bootstrap_intervals, holm, paired_bootstrap
from swiftjax.support.tables import Table
from swiftjax.trees.sentence import Sentence
from tests.helpers import as_conllu, refusal


def simulated(random, lengths, difficulty, seeds=1, extra_errors=0.0):
    """A parser that now and then goes astray in a sentence, and then gets many of its words wrong."""
    parses = []
    for _ in range(seeds):
        rate = difficulty + extra_errors + 0.5 * (random.random(len(lengths)) < 0.2)
        outcomes = (random.random(lengths.sum()) < np.repeat(rate, lengths)) * (
            WRONG_HEAD + WRONG_ARC
        )
        outcomes[np.cumsum(lengths) - lengths] += FIRST_WORD
        parses.append(outcomes.astype(np.uint8))
    return parses


def rejections(trials, resample="sentences", seeds=1, extra_errors=0.0):
    random, count = np.random.default_rng(0), 0
    for _ in range(trials):
        lengths, difficulty = random.integers(2, 25, 200), random.uniform(0, 0.2, 200)
        pair = tuple(
            simulated(random, lengths, difficulty, seeds, extra) for extra in (0, extra_errors)
        )
        count += compare([pair], resample=resample, samples=199)[0].p_las <= 0.05
    return count / trials


@pytest.mark.parametrize("seeds", [1, 3])
def test_equal_parsers_differ_at_the_005_level_one_time_in_twenty(seeds):
    assert 0.03 < rejections(1000, seeds=seeds) < 0.07  # Three standard errors each way.


def test_resampling_words_overstates_and_a_real_gap_is_found():
    assert rejections(100, resample="words") > 0.2
    assert rejections(50, extra_errors=0.1) > 0.9


def test_the_bootstrap_agrees_with_scipys():
    random = np.random.default_rng(1)
    sizes = random.integers(1, 30, 300)
    differences = random.binomial(sizes, 0.11) - random.binomial(sizes, 0.1)
    drawn = stats.bootstrap(
        (differences, sizes),
        lambda d, n, axis: d.sum(axis) / n.sum(axis),
        paired=True,
        method="percentile",
        rng=random,
    ).bootstrap_distribution
    observed = differences.sum() / sizes.sum()
    expected = np.mean(np.abs(drawn - observed) >= abs(observed))
    assert 0.02 < expected < 0.9
    assert paired_bootstrap(differences[:, None], sizes)[0] == pytest.approx(expected, abs=0.02)


def test_the_intervals_agree_with_scipys():
    random = np.random.default_rng(2)
    lengths, difficulty = random.integers(2, 25, 200), random.uniform(0, 0.2, 200)
    first, *others = (simulated(random, lengths, difficulty, 2, extra) for extra in (0, 0.1, -0.1))
    first[0] |= (random.random(lengths.sum()) < 0.3).astype(np.uint8) * WRONG_ARC  # Labels only.

    def scipys(other, bit):
        saved = np.mean([seed & bit != 0 for seed in other], 0)
        saved -= np.mean([seed & bit != 0 for seed in first], 0)
        return stats.bootstrap(
            (np.add.reduceat(saved, np.cumsum(lengths) - lengths), lengths),
            lambda errors, words, axis: 100 * errors.sum(axis) / words.sum(axis),
            paired=True,
            method="percentile",
            rng=random,
        ).confidence_interval

    expected = [[scipys(other, bit) for bit in (WRONG_HEAD, WRONG_ARC)] for other in others]
    # They are about 7 points wide, so a 90% interval would be off by 0.5 at each end.
    np.testing.assert_allclose(intervals([(first, other) for other in others]), expected, atol=0.2)


def test_one_sentence_proves_nothing():
    assert paired_bootstrap(np.array([[3.0]]), np.array([5])) == [1]
    assert bootstrap_intervals(np.array([[3.0]]), np.array([5])).tolist() == [[-1, 1]]


@pytest.mark.slow
def test_holm_agrees_with_statsmodels():
    random = np.random.default_rng(0)
    for count in (1, 2, 10, 30):
        p_values = (random.random(count) ** 3).round(2)  # Rounded, so that some tie.
        np.testing.assert_allclose(holm(p_values), multipletests(p_values, method="holm")[1])


RIGHT = [("Gulls", "NOUN", 2, "nsubj"), ("fly", "VERB", 0, "root"), (".", "PUNCT", 2, "punct")]
WRONG_LABEL = [("Gulls", "NOUN", 2, "obj"), *RIGHT[1:]]
WRONG_STOP = [*RIGHT[:2], (".", "PUNCT", 1, "punct")]


@pytest.fixture
def compared(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "seeds").mkdir()
    for name, wrong, count in [
        ("gold", RIGHT, 0),
        ("stops", WRONG_STOP, 20),
        ("seeds/a.conllu", WRONG_LABEL, 10),
        ("seeds/b.conllu", WRONG_LABEL, 30),
    ]:
        (tmp_path / name).write_text(as_conllu(*[wrong] * count, *[RIGHT] * (50 - count)))

    def call(*arguments):
        compare_command.main(["gold", *arguments])
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in arguments else output

    return call


def test_the_command_averages_seeds_and_corrects_for_its_pairs(compared):
    found = compared("gold", "seeds", "stops", "--json")
    _, seeds, stops = found["systems"]
    by_seed = [100 * (1 - errors / 150) for errors in (10, 30)]
    assert (seeds["seeds"], seeds["uas"], stops["las_sd"]) == (2, 100, None)
    assert (seeds["las"], seeds["las_sd"]) == pytest.approx((np.mean(by_seed), stdev(by_seed)))
    first, _, last = found["pairs"]
    assert (first["a"], first["b"], first["p_uas"]) == ("gold", "seeds", 1)
    assert first["las_difference"] == pytest.approx(100 * 20 / 150)
    assert first["p_las"] == pytest.approx(3 * first["p_las_uncorrected"]) == 3 / 10_001
    assert (last["las_difference"], last["p_las"]) == (0, 1)
    listed = compared("gold", "seeds/a.conllu,seeds/b.conllu", "stops", "--json")
    assert listed["pairs"][0] | {"b": "seeds"} == first


def test_the_command_without_punctuation_and_as_text(compared):
    (pair,) = compared("gold", "stops", "--no-punct", "--resample", "words", "--json")["pairs"]
    assert (pair["p_uas"], pair["p_las"]) == (1, 1)
    assert "gold stops +13.33 0.0001 +13.33 0.0001" in " ".join(compared("gold", "stops").split())


def test_the_command_refuses_files_that_do_not_match(compared, tmp_path):
    (tmp_path / "short").write_text(as_conllu(RIGHT))
    assert "gold:5: short ends before" in refusal(compare_command, "gold", "gold", "short")
    assert "typo: No such file" in refusal(compare_command, "gold", "gold", "typo")
    assert "holds no parsed" in refusal(compare_command, "gold", "gold", ".")


def sentence(text):
    forms, heads, labels = zip(*(word.split("/") for word in text.split()), strict=True)
    tags = ["PUNCT" if form == "." else "X" for form in forms]
    return Sentence("", [], forms, tags, tags, [*map(int, heads)], labels)


@pytest.mark.parametrize(
    ("gold", "predicted", "kind"),
    [
        ("ate/0/root it/1/obj in/4/case May/1/obl", "May/2/nmod", "prepositional"),
        ("ate/0/root it/1/dobj in/4/case May/1/nmod", "May/2/nmod", "prepositional"),
        ("ate/0/root it/1/dobj May/4/pobj in/1/prep", "in/2/prep", "prepositional"),
        ("ate/0/root it/1/obj in/4/case May/1/obl", "May/1/nmod", "other"),
        ("ate/0/root it/1/obj May/1/obl:tmod", "May/2/nmod", "other"),
        ("ate/0/root it/1/obj 's/4/case May/2/nmod:poss", "May/1/nmod", "other"),
        ("wall/0/root stone/1/compound", "stone/1/amod", "noun or adjective"),
        ("wall/0/root stone/1/amod", "stone/1/nn", "noun or adjective"),
        ("ate/0/root it/1/obj left/1/conj", "left/2/conj", "conjunction"),
        ("ate/0/root it/1/obj fast/1/advmod", "fast/2/advmod", "adverbial"),
        ("ate/0/root it/1/obj ./1/punct", "./2/punct", None),
    ],
)
def test_each_error_has_one_construction(gold, predicted, kind):
    pair = sentence(gold), sentence(f"{gold.rpartition(' ')[0]} {predicted}")
    counts = {name: count for name, count in errors_by_construction([pair]).items() if count}
    assert counts == ({kind: 1} if kind else {})


def test_errors_by_length_bin_the_gold_arcs():
    gold = sentence("a/0/root" + " b/1/dep" * 12 + " ./1/punct")
    chain = sentence(" ".join(f"b/{head}/other" for head in range(14)))
    counts = {
        name: (found["words"], found["errors"])
        for name, found in errors_by_length([(gold, chain)]).items()
    }
    assert counts == {
        "1": (1, 0),
        "2": (1, 1),
        "3": (1, 1),
        "4-5": (2, 2),
        "6-7": (2, 2),
        "8-10": (3, 3),
        "11+": (2, 2),
        "root": (1, 0),
    }


def test_text_in_a_table_stays_text():
    table = Table(["name", "gain"], [["=1|<b>_&%\n", "-0.50"], ["[x]", "+1.00"]])
    assert r"| =1\|\<b\>\_\&% " in table.markdown()
    assert r"\ensuremath{<}b\ensuremath{>}\_\&\%" in table.latex()
    assert "{}[x]" in table.latex()
    assert table.csv() == 'name,gain\n"\'=1|<b>_&%\n",-0.50\n[x],+1.00\n'


@pytest.mark.parametrize(("module", "files"), [(evaluate, 2), (compare_command, 3)])
def test_flags_and_inputs_that_cannot_work_are_refused(module, files, tmp_path, capsys):
    (path := tmp_path / "gold").write_text(as_conllu([("Go", "_", 0, "root"), (".", "_", 1, "p")]))
    assert "gold: it has no tags" in refusal(module, *[path] * files, "--no-punct")
    with pytest.raises(SystemExit, match="2"):
        module.main(["-"] * files)
    assert "standard input" in capsys.readouterr().err
