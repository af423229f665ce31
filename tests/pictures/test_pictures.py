import html
import json
import os
import re
import shutil
import subprocess
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from swiftjax import oracle, show
from swiftjax.trees.svg import draw
from tests.helpers import DATA, SAMPLE, as_conllu, refusal

pytestmark = pytest.mark.usefixtures("quick_compiles")
HOSTILE = "</script><img src=x onerror=alert(1)>\"'&"
GOLD = as_conllu(
    [("I", "PRON", 2, "nsubj"), ("ate", "VERB", 0, "root"), (HOSTILE, "X", 2, "obj:x")]
)
# Presses Next three times and Back once, and reports what the reader sees each time.
PROBE = """<script>
const seen = [], text = (query) => [...document.querySelectorAll(query)].map((node) => node.textContent);
for (const button of [1, 1, 1, 0]) {
  document.querySelectorAll("button")[button].click();
  seen.push([text("output")[0], text(".stack bdi"), text(".buffer bdi"), text(".arc:not(.ahead)")]);
}
document.title = JSON.stringify([seen, document.images.length]);
</script>"""


@pytest.fixture
def page(tmp_path):
    def call(*arguments):
        show.main([*map(str, arguments), "-o", str(tmp_path / "page.html")])
        return (tmp_path / "page.html").read_text()

    return call


def groups(svg, kind):
    found = ElementTree.fromstring(svg).iterfind(f"{{*}}g[@class='{kind}']")
    return [
        (group.get("data-head"), group.get("data-word"), group.find("{*}text").text)
        for group in found
    ]


def drawings(page):
    return re.findall("<svg.*?</svg>", page)


def test_a_tree_draws_itself_in_a_notebook_and_its_text_stays_text(parser):
    gulls, empty = parser.parse([["Gulls", "cry"], []])
    assert [word for *_, word in groups(gulls._repr_svg_(), "word")] == ["Gulls", "cry"]
    assert groups(empty.to_svg(), "word") == []
    parse = SimpleNamespace(upos=["<u>", "X"], heads=[2, 0], deprels=["<i>", "root"])
    svg = draw([HOSTILE, "b\0"], parse)
    assert [word for *_, word in groups(svg, "word")] == [HOSTILE, "b\ufffd"]
    assert groups(svg, "arc") == [("2", "1", "<i>"), ("0", "2", "root")]


def test_differences_from_gold_are_marked(page, tmp_path):
    (tmp_path / "gold").write_text(GOLD)
    (tmp_path / "ours").write_text(GOLD.replace("2\tnsubj", "3\tdet").replace("obj:x", "obj"))
    text = page(tmp_path / "ours", "--gold", tmp_path / "gold")
    (svg,) = drawings(text)
    assert groups(svg, "arc wrong") == [("3", "1", "det")]
    assert groups(svg, "missed") == [("2", "1", "nsubj")]
    assert "2 of 3 arcs right" in text
    assert "<img" not in text


def test_a_range_of_sentences_and_what_cannot_be_drawn(page, tmp_path, capsys):
    assert re.findall(r"Sentence (\d+)", page(SAMPLE, "--first", 3, "--count", 2)) == ["3", "4"]
    assert "--first and --count" in capsys.readouterr().err
    assert "cannot derive" in page(DATA / "gold-crossing.conllu", "--derivation")
    assert "no sentence 999" in refusal(show, SAMPLE, "--first", 999)
    assert "cycle" in refusal(show, DATA / "gold-cycle.conllu")
    (tmp_path / "raw").write_text("Raw text.")
    assert "swiftjax parse" in refusal(show, tmp_path / "raw")
    assert "it is an input" in refusal(show, tmp_path / "raw", "-o", tmp_path / "raw")


def test_an_svg_name_gets_svg(tmp_path):
    show.main([SAMPLE, "--first", 2, "--count", 1, "-o", tmp_path / "tree.SVG"])
    assert len(groups((tmp_path / "tree.SVG").read_text(), "word")) > 1


@pytest.mark.parametrize(
    ("module", "flags", "message"),
    [
        (show, [SAMPLE, "-o", "t.pdf"], "cannot write .pdf"),
        (show, [SAMPLE, "-o", "t.conllu.gz"], "cannot write .conllu"),
        (show, [SAMPLE, "-o", "t.svg"], "holds one tree"),
        (show, [SAMPLE, "-o", "t.svg", "--count", 1, "--derivation"], "needs an .html"),
        (show, [SAMPLE, "--capacity", 0], "--capacity goes with --derivation"),
        (show, [SAMPLE, "--code", "a.py"], "--code goes with --derivation"),
        (show, [SAMPLE, "--code", "a.py", "--derivation"], "--code goes with --system"),
        (show, ["--gold", "-"], "cannot both be standard input"),
        (oracle, [SAMPLE, "--code", "a.py"], "--code goes with --system"),
    ],
)
def test_what_would_be_ignored_is_refused(module, flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        module.main(flags)
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_derivation_steps_in_a_browser(page, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if browser is None:
        pytest.skip("needs chromium or google-chrome on PATH")
    (tmp_path / "gold").write_text(GOLD)
    (tmp_path / "probe.html").write_text(page(tmp_path / "gold", "--derivation") + PROBE)
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    dom = subprocess.check_output(
        [browser, *flags.split(), f"--user-data-dir={tmp_path}/profile", tmp_path / "probe.html"],
        text=True,
        timeout=60,
    )
    seen, images = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    after_arc = ["2 of 4 LARC[1](nsubj)", ["ROOT"], ["ate", HOSTILE], ["nsubj"]]
    assert seen == [
        ["1 of 4 SHIFT", ["ROOT", "I"], ["ate", HOSTILE], []],
        after_arc,
        ["3 of 4 RARC[1](root)", ["ROOT", "ate"], [HOSTILE], ["nsubj", "root"]],
        after_arc,
    ]
    assert images == 0
