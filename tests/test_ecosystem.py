"""The layers over other libraries, and a parser in threads and processes."""

import io
import json
import os
import shutil
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count, cycle, islice
from pathlib import Path

import conllu
import pytest

import swiftjax
from swiftjax import SwiftjaxError, train
from swiftjax.formats.downloads import find_treebank
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import BUNDLED, load_model
from tests.helpers import DATA, SAMPLE, as_conllu, documented, python, refusal

SENTENCES = [tree.forms for tree in read_trees(SAMPLE)]
COMMIT = "a" * 40


@pytest.fixture
def server():
    """Serves the bytes in `files` on loopback, and notes what was asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = site.files.get(self.path.partition("?")[0])
            site.asked.append(self.path)
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", len(body or b""))
            self.send_header("ETag", f'"{abs(hash(body))}"')
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            return body or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with HTTPServer(("127.0.0.1", 0), Handler) as site:
        site.files, site.asked, site.url = {}, [], f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield site
        site.shutdown()


def test_a_tokenlist_comes_back_with_all_that_it_had(parser, parsed):
    text = (DATA / "keep-every-line.conllu").read_text()
    given = conllu.parse(text)
    (tree,) = parser.parse(given)
    assert [tree.to_tokenlist()] == conllu.parse(parsed(DATA / "keep-every-line.conllu")[0])
    assert given == conllu.parse(text)
    assert asdict(tree)["heads"] == tree.heads
    with pytest.raises(SwiftjaxError, match="put a TokenList in a list"):
        parser.parse(given[0])


def test_pipe_is_lazy_and_agrees_with_parse(parser):
    read = count()
    trees = parser.pipe(sentence for sentence, _ in zip(cycle(SENTENCES), read))
    assert next(read) == 0
    assert list(islice(trees, len(SENTENCES))) == parser.parse(SENTENCES)
    assert list(parser.pipe(iter(SENTENCES[:3]))) == parser.parse(SENTENCES[:3])


def test_threads_share_a_parser(parser):
    shared, groups = swiftjax.load(), [SENTENCES[start::8] for start in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(shared.parse, groups)) == [parser.parse(group) for group in groups]


@pytest.mark.slow
def test_worker_processes_get_a_parser_and_a_late_fork_is_refused():
    script = """
import multiprocessing, swiftjax
parser = swiftjax.load()
for method in "fork", "spawn", "fork":
    with multiprocessing.get_context(method).Pool(1) as pool:
        try:
            print(pool.apply(parser.parse, [[["Gulls", "cry"]]]) == parser.parse([["Gulls", "cry"]]))
        except swiftjax.SwiftjaxError as error:
            print(error)
"""
    cache = f"{os.environ['XDG_CACHE_HOME']}/swiftjax"
    early_fork, spawn, late_fork = python(script, JAX_COMPILATION_CACHE_DIR=cache).splitlines()
    assert early_fork == spawn == "True"
    assert "get_context('spawn')" in late_fork


def test_a_model_loads_from_a_hub(server, tmp_path):
    names = ["model.json", "weights.safetensors", "README.md"]
    server.files = {
        f"/me/tiny/resolve/{COMMIT}/{name}": (BUNDLED / name).read_bytes() for name in names
    }
    # Only the first file may be asked for by the tag, which could move before the next.
    server.files["/me/tiny/resolve/v1/model.json"] = (BUNDLED / "model.json").read_bytes()
    call = documented(r'`(swiftjax.load\("owner.*?)`').replace("owner/name@revision", "me/tiny@v1")
    script = f"""
import swiftjax
print(type({call}).__name__)
try:
    swiftjax.load("me/missing")
except swiftjax.SwiftjaxError as error:
    print(error)
"""
    loaded, missing = python(
        script, HF_ENDPOINT=server.url, HF_HOME=tmp_path, HF_HUB_OFFLINE="0"
    ).splitlines()
    assert loaded == "Parser"
    assert missing.startswith("me/missing: no such folder, and no download")
    assert not any("README" in path for path in server.asked)


def test_a_mistyped_local_folder_is_not_looked_for_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    for name in ("mine/asw-9", "runs/asw-9"):
        with pytest.raises(SwiftjaxError, match="asw-9: not a model folder"):
            swiftjax.load(name)


@pytest.fixture
def ud(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("SWIFTJAX_UD_URL", server.url)
    trees = as_conllu([("Gulls", "NOUN", 2, "nsubj"), ("cry", "VERB", 0, "root")]) * 20
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("UD_Toy-A-r2.16/not-to-release/old-train.conllu", "")
        files.writestr(
            "UD_Toy-A-r2.16/toy-ud-train.conllu",
            trees.replace("NOUN\t_\t_", "NOUN\t_\tNumber=Plur"),
        )
    server.files["/UD_Toy-A/archive/r2.16.zip"] = archive.getvalue()
    server.files["/UD_Toy-Cut/archive/r2.16.zip"] = archive.getvalue()[:50]
    return server


@pytest.mark.usefixtures("quick_compiles")
@pytest.mark.slow
def test_a_treebank_by_name_trains_a_model_with_feats_confidence_and_curves(ud):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    flags = documented("swiftjax train (.* --tensorboard)\n").replace("Turkish-IMST", "Toy-A")
    flags += (
        " --out run --epochs 3 --architecture cnn --parser-layers 1 --batch-size 64 --devices 1"
    )
    flags += " --no-splitter"
    train.main(flags.split())
    train.main([*flags.split(), "--resume"])
    assert len(ud.asked) == 1
    assert find_treebank(Path("UD_Toy-A")).name == "UD_Toy-A"

    model = swiftjax.load("run")
    (tree,) = model.parse([["Gulls", "cry"]], tags="all", confidence=True)
    assert (tree.feats, tree.xpos) == (["Number=Plur", "_"], None)
    assert tree.to_tokenlist()[0]["feats"] == {"Number": "Plur"}
    # Four right words in the dev set vouch for no more than 4 / (4 + 4).
    assert 0.2 < min(tree.confidence) <= max(tree.confidence) <= 0.5
    assert "confidence" in load_model(Path("run")).measures
    with pytest.raises(SwiftjaxError, match="cannot predict xpos; its treebank has none"):
        model.parse([], tags="xpos")

    history = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    curve = EventAccumulator("run/tensorboard").Reload().Scalars("train/loss")
    assert [point.step for point in curve] == [1, 2, 3]
    assert [point.value for point in curve] == pytest.approx([epoch["loss"] for epoch in history])

    shutil.copytree("run", "runs/mine")
    Path("my-domain.conllu").write_text(
        as_conllu([("Hi", "X", 0, "root"), ("all", "X", 1, "new")]) * 20
    )
    flags = documented("swiftjax train (--init runs/mine --train .*)")
    train.main([*flags.split(), "--out", "tuned", "--learning-rate", "0.05", "--devices", "1"])
    assert swiftjax.load("tuned").parse([["Hi", "all"]])[0].deprels == ["root", "new"]


def test_a_failed_download_says_why_and_leaves_nothing(ud, monkeypatch):
    assert "no treebank of that name" in refusal(train, "--treebank", "Toy-B")
    assert "not a whole zip file" in refusal(train, "--treebank", "Toy-Cut")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SWIFTJAX_UD_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert "if you are offline" in refusal(train, "--treebank", "Toy-A")
    assert not any(path.is_dir() for path in Path("cache/swiftjax/ud-2.16").iterdir())
