import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import conllu
import jax
import numpy as np
import pytest

from swiftjax.config import Config
from swiftjax.engine.device_batch import make_batches
from swiftjax.engine.predictor import ModelInput
from swiftjax.features.vocabulary import featurizer
from swiftjax.model.network import build_network
from swiftjax.storage.settings import read_config
from swiftjax.support.cluster import _own_address
from swiftjax.support.spans import Spans
from swiftjax.training.initial_model import new_model
from swiftjax.training.runs.request import SAMPLE
from swiftjax.trees.sentence import Sentence

__all__ = ["SAMPLE"]

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DATA = ROOT / "tests" / "data"
SIZES = ["--hidden-size", 16, "--embedding-size", 16, "--dense-size", 16]
SIZES += ["--batch-size", 128, "--epochs", 4, "--learning-rate", 0.015, "--average-decay", 0.9]
TINY = [*SIZES, "--no-splitter"]


def command(name, *arguments):
    return [sys.executable, "-m", f"swiftjax.{name}", *map(str, arguments)]


def run(name, *arguments, check=True, **options):
    """Run a command in its own process, as a user does."""
    result = subprocess.run(command(name, *arguments), capture_output=True, timeout=300, **options)
    assert b"Traceback" not in result.stderr, result.stderr.decode()
    assert (result.returncode == 0) == check, result.stderr.decode()
    return result


def python(script, **environment):
    environment = os.environ | environment
    return subprocess.check_output(
        [sys.executable, "-c", script], env=environment, text=True, timeout=120
    )


def refusal(module, *arguments):
    """Call a command in this process, and return the one line that it fails with."""
    with pytest.raises(SystemExit) as stopped:
        module.main([*map(str, arguments)])
    assert isinstance(stopped.value.code, str)
    assert "\n" not in stopped.value.code
    return stopped.value.code


def documented(pattern):
    """Return the docs' first example that matches, for a test that has to set the scene for it."""
    return re.search(pattern, "\n".join(page.read_text() for page in PAGES))[1]


def kill_when(is_time, name, *arguments):
    with subprocess.Popen(command(name, *arguments), stderr=subprocess.DEVNULL) as process:
        while not is_time():
            assert process.poll() is None, "the command ended before it could be killed"
            time.sleep(0.002)
        process.kill()


def has_loopback_name():
    """Only then do processes on loopback train together on a CPU."""
    return (_own_address() or "").startswith(("127.", "::1"))


def run_two_processes(name, *arguments, status=0):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cluster = ["--coordinator", address, "--processes", 2, "--process-id"]
    processes = [
        subprocess.Popen(command(name, *arguments, *cluster, n), stderr=subprocess.PIPE)
        for n in range(2)
    ]
    try:
        errors = [process.communicate(timeout=300)[1].decode() for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [status] * 2, errors
    return errors


def network_of(model):
    return build_network(model.config, model.vocabulary, jax.device_put(model.weights))


def plain_config(**settings):
    """An LSTM that learns UPOS and XPOS, with no lifting, constraints or other extras."""
    return read_config(settings)


def random_model(system, labels=("a", "b"), **settings):
    """An untrained model, so that its favourite trees are nothing like the gold ones."""
    words, count = ["w"] * (len(labels) + 1), len(labels)
    tree = Sentence("", [], words, words, words, [0] + [1] * count, ["root", *labels])
    sizes = {"embedding_size": 4, "hidden_size": 4, "dense_size": 8, "parser_layers": 1}
    network = {"scorer": Config.scorer} | sizes | settings
    return new_model(plain_config(system=system, **network), [tree])


def batch_of(sentences):
    """Words as the engine takes them."""
    forms = Spans.of([word for words in sentences for word in words])
    return ModelInput(np.array([*map(len, sentences)]), forms)


def batches_of(sentences, model, tuning, beam=1):
    """Lay sentences out as the host does."""
    words = batch_of([sentence for sentence in sentences if sentence])
    slots = featurizer(model.vocabulary).slots(words.forms, words.lengths)
    return list(make_batches(slots, words.lengths, None, tuning, beam))


def has_repeats(tree):
    """Tell whether a head has two subjects or two objects."""
    kinds = {"nsubj": "subject", "csubj": "subject", "obj": "object"}
    arcs = [
        (head, kind)
        for head, label in zip(tree.heads, tree.deprels, strict=True)
        if (kind := kinds.get(label.partition(":")[0])) and not label.endswith(":outer")
    ]
    return len(set(arcs)) < len(arcs)


def tool(name):
    """A program that is installed beside this Python."""
    return Path(sys.executable).with_name(name)


def as_conllu(*sentences):
    """Sentences of forms, or of (form, upos, head, deprel), as text."""
    lines = []
    for sentence in sentences:
        for number, word in enumerate(sentence, 1):
            form, upos, head, deprel = (word, "_", "_", "_") if isinstance(word, str) else word
            lines.append(f"{number}\t{form}\t_\t{upos}\t_\t_\t{head}\t{deprel}\t_\t_\n")
        lines.append("\n")
    return "".join(lines)


def words_of(text):
    """The words of each sentence, as the conllu library reads them."""
    return [
        [token for token in tree if isinstance(token["id"], int)] for tree in conllu.parse(text)
    ]


def is_tree(heads):
    def reaches_root(word):
        for _ in heads:
            word = heads[word - 1] if word > 0 else word
        return word == 0

    return list(heads).count(0) == 1 and all(map(reaches_root, range(1, len(heads) + 1)))


def is_projective(heads):
    spans = [sorted((head, word)) for word, head in enumerate(heads, 1)]
    return not any(a < c < b < d for a, b in spans for c, d in spans)


def random_projective_tree(random, length):
    heads = [0] * length

    def attach(first, last, head, one_child=False):
        while first <= last:
            end = last if one_child else random.randint(first, last)
            child = random.randint(first, end)
            heads[child - 1] = head
            attach(first, child - 1, child)
            attach(child + 1, end, child)
            first = end + 1

    attach(1, length, 0, one_child=True)
    return heads
