"""A command called from Python leaves its caller as it was."""

import gc
import logging
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

from swiftjax import __main__, __version__, compare, evaluate, parse, sweep, train
from swiftjax.support.files import reading
from swiftjax.support.reporting import reporting
from tests.helpers import SAMPLE


def logging_state():
    logs = map(logging.getLogger, (None, "swiftjax", "absl"))
    return [(log.level, log.propagate, list(log.handlers)) for log in logs]


def test_main_runs_off_the_main_thread(capsys):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(evaluate.main, [str(SAMPLE)] * 2).result()
    assert "LAS   100.00" in capsys.readouterr().out


def test_logging_is_left_as_it_was(monkeypatch):
    from absl import logging as absl_logging

    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.getLogger("swiftjax"), "propagate", True)
    for name in ("swiftjax", "absl"):
        monkeypatch.setattr(logging.getLogger(name), "level", logging.ERROR)
    before = logging_state()
    with reporting("command"):
        absl_logging.info("as orbax does")
    assert logging_state() == before


def test_commands_that_overlap_print_each_notice_once(capsys):
    before, first, second = logging_state(), reporting("first"), reporting("second")
    with ThreadPoolExecutor(1) as pool:
        for step in (first.__enter__, second.__enter__, lambda: first.__exit__(None, None, None)):
            pool.submit(step).result()
            logging.getLogger("swiftjax").info("notice")
        second.__exit__(None, None, None)
    assert capsys.readouterr().err == "notice\n" * 3
    assert logging_state() == before


def test_the_garbage_collector_is_left_as_it_was():
    frozen = gc.get_freeze_count()
    gc.disable()
    try:
        with pytest.raises(SystemExit):
            parse.main(["--keep-heads", "--input-format", "text"])
        assert not gc.isenabled()
        assert gc.get_freeze_count() <= frozen
    finally:
        gc.enable()


def test_signals_stay_with_the_caller():
    handlers = [signal.getsignal(number) for number in signal.Signals]
    with reporting("command"):
        assert [signal.getsignal(number) for number in signal.Signals] == handlers


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        __main__.main(["--version"])
    assert capsys.readouterr().out == f"swiftjax {__version__}\n"


def test_arguments_may_be_paths_and_numbers(capsys):
    __main__.main(["evaluate", SAMPLE, SAMPLE])
    assert "LAS   100.00" in capsys.readouterr().out
    compare.main((SAMPLE, SAMPLE, SAMPLE.parent / ".." / "data" / SAMPLE.name, "--samples", 10))


@pytest.mark.parametrize("argv", ["a b", ["a", None], [["a", "b"]], 3])
@pytest.mark.parametrize("module", [__main__, evaluate, parse])
def test_other_arguments_get_one_line(module, argv, capsys):
    with pytest.raises(SystemExit, match="2"):
        module.main(argv)
    (line,) = capsys.readouterr().err.splitlines()
    assert ", not " in line


def test_flags_that_do_not_go_together_get_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        parse.main(["-o", "file", "--output-dir", "folder"])
    assert (
        capsys.readouterr().err == "swiftjax parse: give either -o or --output-dir (see --help)\n"
    )


def flags_of(module, *words):
    """Return a command's parsed flags, without running it."""
    found = []
    module.main.func(found.append, words)
    return found[0]


def test_a_repeated_list_flag_adds_to_its_list():
    found = flags_of(train, "--train", "a", "--seed", 1, "--train", "b", "c", "--seed", 2)
    assert (found.train, found.seed) == ([*map(Path, "abc")], 2)
    assert flags_of(sweep, "--seed", 0, 1, "--seed", 2).seed == [0, 1, 2]
    assert flags_of(parse, "--tags", "upos", "a", "--tags", "lemma").tags == "upos,lemma"


@pytest.mark.parametrize(
    ("module", "flag"),
    [
        *((train, flag) for flag in ("--dev", "--treebank", "--vectors", "--init", "--out")),
        *((parse, flag) for flag in ("-o", "--model", "--lexicon", "--text-field")),
        (sweep, "--dev"),
    ],
)
def test_a_flag_that_names_one_file_refuses_another(module, flag, capsys):
    assert flags_of(module, flag, "a", flag, "a") == flags_of(module, flag, "a")
    with pytest.raises(SystemExit, match="2"):
        flags_of(module, flag, "a", flag, "b")
    assert f"{flag} takes one value, and was given both a and b" in capsys.readouterr().err


def allocate_in_python():
    bytearray(2**60)


def allocate_in_xla():
    with jax.default_device(jax.devices("cpu")[0]):
        jnp.zeros(2**55, jnp.int8).block_until_ready()


@pytest.mark.parametrize("allocate", [allocate_in_python, allocate_in_xla])
def test_running_out_of_memory_gets_one_line_and_no_file_is_blamed(allocate):
    with (
        pytest.raises(SystemExit, match=r"\Acommand: out of memory.*\Z"),
        reporting("command"),
        reading(SAMPLE, Exception),
    ):
        allocate()


def test_a_bug_keeps_its_traceback():
    with pytest.raises(RuntimeError), reporting("command"):
        raise RuntimeError("INTERNAL: something else")
