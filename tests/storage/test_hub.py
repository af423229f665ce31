"""Models and encoders from a stand-in for the Hugging Face Hub."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice

import pytest
from huggingface_hub import constants, file_download

import swiftjax
from swiftjax import SwiftjaxError
from swiftjax.formats.treebank import read_trees
from swiftjax.model.pretrained import read_pretrained
from swiftjax.storage.hub import ModelFiles
from swiftjax.storage.models import load_model, save_model
from swiftjax.training.initial_model import new_model
from tests.helpers import SAMPLE, plain_config
from tests.tiny_encoder import save_encoder

pytestmark = pytest.mark.usefixtures("quick_compiles")
COMMIT = "a" * 40
REFUSALS = {"me/gated": (401, "GatedRepo"), "me/mirrored": (404, None), "me/banned": (403, None)}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the folder `files` as `me/tiny` on loopback, with the Hub's own error codes."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            repository, _, rest = self.path[1:].partition("/resolve/")
            revision, _, name = rest.partition("/")
            site.asked.append(name)
            threading.Event().wait(site.delay)
            if repository == "me/unreachable":
                return b""
            if repository != "me/tiny":
                status, code = REFUSALS.get(repository, (401, "RepoNotFound"))
            elif revision not in ("main", COMMIT):
                status, code = 404, "RevisionNotFound"
            else:
                status, code = (
                    (200, None) if (site.files / name).exists() else (404, "EntryNotFound")
                )
            body = (site.files / name).read_bytes() if status == 200 else b""
            self.send_response(status)
            if code:
                self.send_header("X-Error-Code", code)
            self.send_header("Content-Length", len(body))
            self.send_header("ETag", f'"{abs(hash(body))}"')
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with HTTPServer(("127.0.0.1", 0), Handler) as site:
        site.files, site.asked, site.delay = save_encoder(tmp_path / "served"), [], 0
        url = f"http://127.0.0.1:{site.server_port}"
        # The library reads its environment variables once, when it is imported.
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
            monkeypatch.setattr(file_download, name, value, raising=False)  # Older ones copy it.
        monkeypatch.setattr("time.sleep", lambda _: None)  # Between its retries.
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield site
        site.shutdown()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("me/typo", "no such folder, .* no such repository; if that is private"),
        ("me/tiny@v9", "has no revision v9"),
        ("me/gated", "it is gated; accept its terms"),
        ("me/tiny", "has no model.json, so it is not a swiftjax model"),
        ("me/mirrored", "no such repository, or no model.json in it"),
        ("me/banned", "model.json failed .403"),
        ("me/unreachable", "it cannot be reached"),
    ],
)
def test_each_failure_is_told_apart_in_one_line(name, cause, hub, caplog):
    with pytest.raises(SwiftjaxError, match=f"^{name}: .*{cause}") as error:
        swiftjax.load(name)
    assert "\n" not in str(error.value)
    assert not caplog.records


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_file_that_an_encoder_lacks_is_named(file, hub):
    (hub.files / file).unlink()
    with pytest.raises(SwiftjaxError, match=f"has no {file}, and an encoder needs"):
        read_pretrained("me/tiny")


def test_another_family_is_refused_before_its_large_files_are_fetched(hub):
    (hub.files / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(SwiftjaxError, match="its model_type is gpt2"):
        read_pretrained("me/tiny")
    assert set(hub.asked) - {""} == {"config.json"}


def test_with_no_network_the_cache_serves_and_the_rest_is_refused_at_once(hub, monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    path = ModelFiles("me/tiny", "").find("config.json")
    hub.shutdown()
    hub.server_close()
    for commit in (None, COMMIT):
        assert ModelFiles("me/tiny", "", commit).find("config.json") == path
        with pytest.raises(
            SwiftjaxError, match=r"cannot be reached, and tokenizer\.json is not in"
        ):
            ModelFiles("me/tiny", "", commit).find("tokenizer.json")
    assert sum(pauses) <= 1


def test_a_slow_hub_is_waited_for(hub, monkeypatch):
    monkeypatch.setattr("swiftjax.storage.hub._CONNECT_SECONDS", 0.02)
    hub.delay = 0.1
    assert ModelFiles("me/tiny", "").find("config.json").is_file()


def test_a_model_records_its_encoders_commit(hub, tmp_path):
    config = plain_config(encoder="me/tiny", architecture="dense", hidden_size=2, dense_size=2)
    save_model(new_model(config, list(islice(read_trees(SAMPLE), 2))), tmp_path)
    assert load_model(tmp_path).vocabulary.encoder["commit"] == COMMIT
    assert "commit" not in read_pretrained(str(hub.files)).description


@pytest.mark.parametrize("model", [3, b"runs/asw-1", ["runs/asw-1"], False])
def test_a_model_of_the_wrong_type_is_refused(model):
    with pytest.raises(SwiftjaxError, match=f"or a Hub id, not {type(model).__name__}"):
        swiftjax.load(model)
