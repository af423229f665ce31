"""What a killed writer leaves, and who clears it."""

import errno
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
import sys
from pathlib import Path
from swiftjax.support.files import atomic_write

with atomic_write(Path(sys.argv[1])) as stream:
    stream.write(b"theirs")
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def writer(path):
    arguments = [sys.executable, "-c", WRITER, path]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    "clear",
    [temporaries.remove_partial_files, lambda folder: files.write_bytes(folder / "live", b"")],
)
def test_only_a_dead_writer_loses_its_file(clear, tmp_path):
    with writer(tmp_path / "live") as live:
        with writer(tmp_path / "dead") as dead:
            dead.kill()
        assert len(names(tmp_path)) == 2
        clear(tmp_path)
    assert (live.returncode, names(tmp_path)) == (0, ["live"])
    assert (tmp_path / "live").read_bytes() == b"theirs"


def test_the_file_of_another_host_stays_until_it_is_old(tmp_path):
    recent, old = (
        tmp_path / temporaries.PARTIAL_FILES.replace("*", name) for name in ("new", "old")
    )
    for scratch in (recent, old):
        scratch.mkdir()
        (scratch / "draft").touch()
    for path in (recent, old, old / "draft"):
        os.utime(path, (0, 0))
    files.write_bytes(tmp_path / "out", b"")
    assert names(tmp_path) == [recent.name, "out"]


def test_a_folder_is_listed_once(tmp_path, monkeypatch):
    files.write_bytes(tmp_path / "first", b"")
    with monkeypatch.context() as patch:
        patch.delattr(Path, "glob")
        files.write_bytes(tmp_path / "second", b"")


@pytest.fixture(params=["nothing", "locks"])
def lacking(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "no locks here")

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


@pytest.mark.parametrize(
    ("error", "message"),
    [(zipfile.BadZipFile(), "not a whole zip"), (OSError(errno.ENOSPC, "Full"), "UD_Toy-A: Full")],
)
def test_a_failed_download_leaves_nothing(error, message, tmp_path, monkeypatch):
    def retrieve(_url, _checksum, _name, draft, _unzip):
        (draft / "files").mkdir(parents=True)
        raise error

    monkeypatch.setattr(pooch, "retrieve", retrieve)
    monkeypatch.setattr(pooch.get_logger(), "level", 7)
    with pytest.raises(SwiftjaxError, match=message):
        downloads._download("unused", tmp_path / "UD_Toy-A")
    assert not any(path.is_dir() for path in tmp_path.iterdir())
    assert pooch.get_logger().level == 7
