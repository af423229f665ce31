"""The product as a user meets it: the wheel, the docs' examples and the make targets."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import duckdb
import numpy as np
import pytest
from scipy.special import softmax

from swiftjax.__main__ import COMMANDS
from swiftjax.formats.treebank import read_trees
from tests.helpers import PAGES, ROOT, SAMPLE, documented, tool

pytestmark = pytest.mark.usefixtures("quick_compiles")


def examples(language):
    return [
        pytest.param(
            code,
            id=f"{page.name}-{number}",
            marks=[pytest.mark.slow] * ("train" in code or "jax." in code),
        )
        for page in PAGES
        for number, code in enumerate(re.findall(f"(?s)```{language}\n(.*?)```", page.read_text()))
    ]


@pytest.mark.parametrize("code", examples("python"))
def test_the_examples_in_the_docs_run(code, monkeypatch, own_registries, capsys):
    """An example either asserts its result, or is followed by what it prints."""
    monkeypatch.chdir(ROOT)
    exec(code, {"__name__": "__main__"})
    if "assert " not in code:
        shown = documented(re.escape(code) + r"```\n\n```text\n([^`]+)```")
        assert capsys.readouterr().out == shown


@pytest.mark.parametrize("session", examples("console"))
def test_the_commands_in_the_docs_print_what_is_shown(session, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    for turn in session.split("$ swiftjax ")[1:]:
        line, shown = turn.split("\n", 1)
        name, *flags = shlex.split(line, comments=True)
        import_module(f"swiftjax.{name}").main(flags)
        printed, loosely = capsys.readouterr().out, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, printed, loosely), printed
        for flag, path in pairwise(flags):
            assert flag not in ("-o", "--output-dir") or (tmp_path / path).stat().st_size


def test_the_query_in_the_docs_prints_what_is_shown(parsed, tmp_path, monkeypatch, capsysbinary):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    parsed(*documented(r"\$ swiftjax parse (.*words.parquet)").split())
    exec(documented(r"(?s)```py\n(import pyarrow.json\n.*?)```"), {})
    assert capsysbinary.readouterr().out.decode() == documented(r"(?s)```text\n(\[{'lemma.*?)```")


def test_the_sql_in_the_docs_gives_what_is_shown(parsed, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    page = Path("docs/queries.md").read_text()
    parsed(*re.search(r"\$ swiftjax parse (.*)", page)[1].split())
    queries = re.findall(r"(?s)```sql\n(.*?)```\n\n```text\n(.*?)```", page)
    assert len(queries) == page.count("```sql") > 0
    for query, shown in queries:
        rows = duckdb.connect().sql(query).fetchall()
        assert [" | ".join(map(str, row)) for row in rows] == shown.splitlines()


def anchors(page):
    """The names that GitHub gives a page's headings."""
    text = re.sub(r"(?s)```.*?```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", text)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and the anchor of each link that stays in the repository."""
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / path).resolve() if path else page, anchor


def test_links_in_the_docs_lead_somewhere():
    cards = ROOT.glob("swiftjax/data/*/README.md")
    for page in [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("experiments/*.md"), *cards]:
        for target, anchor in links(page):
            assert target.exists(), f"{page}: {target}"
            assert not anchor or anchor in anchors(target), f"{page}: {target}#{anchor}"


@pytest.mark.parametrize(
    ("index", "pages"), [("README.md", "docs/*.md"), ("experiments/README.md", "experiments/*.md")]
)
def test_every_page_is_in_its_index(index, pages):
    linked = {target for target, _ in links(ROOT / index)}
    assert {*ROOT.glob(pages)} - {ROOT / index} <= linked


@pytest.mark.slow
def test_the_wheel_holds_the_model_and_parses_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    (path,) = tmp_path.glob("*.whl")
    assert path.stat().st_size < 95_000_000
    with zipfile.ZipFile(path) as wheel:
        wheel.extractall(tmp_path / "site")
    data = tmp_path / "site/swiftjax/data"
    assert (data / "sample.conllu").is_file()
    assert sum(path.stat().st_size for path in (data / "en_ewt").iterdir()) <= 15_000_000
    assert 0 < sum(path.stat().st_size for path in (data / "en_accurate").iterdir()) <= 10_000_000
    script = "import swiftjax as s; print(s.__file__, s.load().parse([['Gulls', 'are', 'loud']])[0].heads)"
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": "site"},
        text=True,
    )
    assert output.strip() == f"{tmp_path}/site/swiftjax/__init__.py [3, 3, 0]"


@pytest.mark.parametrize("arguments", [[], *([name] for name in COMMANDS)])
def test_help_does_not_wait_for_jax(arguments):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = subprocess.run(
        [tool("swiftjax"), *arguments, "--help"],
        capture_output=True,
        text=True,
        env=environment,
        check=True,
    )
    assert result.stdout.startswith("usage: swiftjax")
    assert not re.search(r"\| +(jax|numpy)$", result.stderr, re.MULTILINE)


def test_a_mistyped_flag_gets_one_line():
    result = subprocess.run(
        [tool("swiftjax"), "parse", "--beam", "0"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


@pytest.mark.slow
def test_the_scorer_in_the_docs_decodes_real_log_probabilities(parser):
    """They are the shares of the bundled model's best trees that have each labelled arc."""
    sentences = [tree.forms for tree in read_trees(SAMPLE)][:60]
    ranked, labels = parser.k_best(sentences, 8), {}
    size = max(map(len, sentences)) + 1
    shares = np.full((len(sentences), size, size, 60), 1e-5)
    for number, trees in enumerate(ranked):
        for tree, share in zip(trees, softmax([tree.score for tree in trees]), strict=True):
            numbers = [labels.setdefault(label, len(labels)) for label in tree.deprels]
            shares[number, tree.heads, np.arange(len(numbers)) + 1, numbers] += share
    example = {}
    exec(documented(r"(?s)```python\n(import jax\nimport jax.numpy[^`]*MARGIN.*?)```"), example)
    greedy, beam = example["decode"](np.log(shares), np.array([*map(len, sentences)]))
    best = np.concatenate([trees[0].heads for trees in ranked])
    for heads in map(np.asarray, (greedy.heads, beam.heads[:, 0])):
        assert np.mean(heads[heads >= 0] == best) > 0.97
