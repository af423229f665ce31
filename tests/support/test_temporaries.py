"""What a killed writer leaves, and who clears it."""

import gzip
import lzma
import os
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pooch
import pytest

from swiftjax.errors import SwiftjaxError
from swiftjax.formats import downloads
from swiftjax.formats.streams import open_output
from swiftjax.support import files, temporaries

WRITER = """
import os, sys
from pathlib import Path
from swiftjax.support.files import atomic_write

if sys.argv[2] == "named":
    vars(os).pop("O_TMPFILE", None)
with atomic_write(Path(sys.argv[1])) as stream:
    stream.write(b"theirs")
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def writer(path, kind):
    arguments = [sys.executable, "-c", WRITER, path, kind]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_killed_writer_leaves_nothing(tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_RDWR))
    except (AttributeError, OSError):
        pytest.skip("needs a file system with unnamed files")
    with writer(tmp_path / "out", "unnamed") as process:
        process.kill()
    assert names(tmp_path) == []


@pytest.mark.parametrize(
    "clear", [files.remove_partial_files, lambda folder: files.write_bytes(folder / "live", b"")]
)
def test_only_a_dead_writer_loses_its_file(clear, tmp_path):
    with writer(tmp_path / "live", "named") as live:
        with writer(tmp_path / "dead", "named") as dead:
            dead.kill()
        assert len(names(tmp_path)) == 2
        clear(tmp_path)
    assert (live.returncode, names(tmp_path)) == (0, ["live"])
    assert (tmp_path / "live").read_bytes() == b"theirs"


def test_the_file_of_another_host_stays_until_it_is_old(tmp_path):
    recent, old = (tmp_path / files.PARTIAL_FILES.replace("*", name) for name in ("new", "old"))
    recent.touch()
    old.touch()
    os.utime(old, (0, 0))
    files.write_bytes(tmp_path / "out", b"")
    assert names(tmp_path) == [recent.name, "out"]


def test_a_folder_is_listed_once(tmp_path, monkeypatch):
    files.write_bytes(tmp_path / "first", b"")
    with monkeypatch.context() as patch:
        patch.delattr(Path, "glob")
        files.write_bytes(tmp_path / "second", b"")


@pytest.fixture(params=["nothing", "unnamed files", "links", "locks"])
def lacking(request, monkeypatch):
    def refuse(*_, **__):
        raise OSError("not supported")

    if request.param == "links":
        monkeypatch.setattr(os, "link", refuse)
    elif request.param != "nothing":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    if request.param == "locks":
        monkeypatch.setattr("fcntl.flock", refuse)


@pytest.mark.usefixtures("lacking")
@pytest.mark.parametrize(
    ("name", "read"), [("a", bytes), ("a.gz", gzip.decompress), ("a.xz", lzma.decompress)]
)
def test_a_file_is_replaced_whole_or_not_at_all(name, read, tmp_path):
    path, ordinary = tmp_path / name, tmp_path / "ordinary"
    ordinary.touch()
    files.write_bytes(path, b"old")
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    with pytest.raises(ZeroDivisionError), files.atomic_write(path) as stream:
        stream.write(b"half") / 0
    assert path.read_bytes() == b"old"
    with open_output(path) as stream:
        stream.write(b"new")
    assert (read(path.read_bytes()), path.stat().st_mode & 0o777) == (b"new", 0o600)
    assert names(tmp_path) == [name, "ordinary"]


def test_a_download_clears_up_after_a_killed_one_and_after_a_signal(tmp_path, monkeypatch):
    scratch = tmp_path / "UD_Toy-A.partial"
    (scratch / "files").mkdir(parents=True)

    def retrieve(*_):
        assert not scratch.exists()
        (scratch / "files").mkdir(parents=True)
        temporaries.remove_temporaries()
        assert not scratch.exists()
        raise zipfile.BadZipFile

    monkeypatch.setattr(pooch, "retrieve", retrieve)
    monkeypatch.setattr(pooch.get_logger(), "level", 7)
    with pytest.raises(SwiftjaxError, match="not a whole zip"):
        downloads._download("unused", tmp_path / "UD_Toy-A")
    assert pooch.get_logger().level == 7
