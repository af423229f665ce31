"""Import a user's own code: the files of `--code`, and packages that have an entry point."""

import hashlib
import logging
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from typing import Any

from swiftjax.errors import SwiftjaxError

ENTRY_POINTS = "swiftjax"

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Code:
    """A file or a package, with the modules beside it that it uses."""

    path: Path | None
    """As the user gave it, or None for a package."""
    modules: dict[str, Path] = field(default_factory=dict)
    digest: str = ""
    undo: list[Callable[[], Any]] = field(default_factory=list)
    """Each takes back something that it registered."""

    def present_digest(self) -> str:
        """Of the contents alone, so that the files may be moved."""
        contents = (path.read_bytes() for path in self.modules.values() if path.is_file())
        each = sorted(hashlib.sha256(content).digest() for content in contents)
        return hashlib.sha256(b"".join(each)).hexdigest()


_files: dict[Path, Code] = {}
_under_way: list[Code] = []
_imported: dict[str, Path] = {}
"""The user's own modules, by name."""


def importing_now() -> Code | None:
    return _under_way[-1] if _under_way else None


def import_files(paths: Iterable[Path]) -> None:
    """Import each as a script would be run, but under its own name. An edit makes it run again."""
    if any(code.digest != code.present_digest() for code in _files.values()):
        forget_files()
    for path in paths:
        if (resolved := path.resolve()) not in _files:
            source, folder = path.read_bytes(), resolved.parent
            if str(folder) not in sys.path:
                sys.path.append(str(folder))  # Last, so that no file of it hides a library.
            _files[resolved] = _run(Code(path), partial(_execute, resolved, source), folder)


def forget_files() -> None:
    for code in _files.values():
        _forget(code)
    _files.clear()


@cache
def import_packages() -> None:
    """One that is broken must not cost the others."""
    for point in entry_points(group=ENTRY_POINTS):
        try:
            _run(Code(None), point.load, point.module.partition(".")[0])
        except SwiftjaxError as error:
            log.warning(f"The entry point {point.value} failed: {error}")


def fault_in_user_code(error: BaseException) -> str | None:
    """Name the last line of the user's own that an error passed through, if there is one."""
    own = {str(path) for path in _imported.values()}
    frames = [(one.filename, one.lineno) for one in traceback.extract_tb(error.__traceback__)]
    cause = str(error)
    if isinstance(error, SyntaxError):
        frames, cause = [*frames, (error.filename or "", error.lineno)], error.msg
    for file, line in reversed(frames):
        if file in own:
            kind = "" if isinstance(error, SwiftjaxError) else f"{type(error).__name__}: "
            return f"{file}:{line}: {kind}" + cause.strip().partition("\n")[0]
    return None


def _execute(path: Path, source: bytes) -> None:
    name = path.stem
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        _imported[name] = path  # Another file, or the calling program, has imported it.
        return
    while name in sys.modules:
        name += "_"
    spec: Any = spec_from_loader(name, None, origin=str(path))
    sys.modules[name] = module = module_from_spec(spec)
    module.__file__, _imported[name] = str(path), path
    exec(compile(source, path, "exec"), vars(module))


def _run(code: Code, load: Callable[[], Any], home: Path | str) -> Code:
    """`home` is the folder of a file, or the name of a package."""
    before = set(sys.modules)
    _under_way.append(code)
    try:
        try:
            load()
        finally:
            _under_way.pop()
            new = {name: _own_file(name, home) for name in sys.modules.keys() - before}
            _imported.update({name: path for name, path in new.items() if path})
            code.modules = {
                name: path
                for name, path in _imported.items()
                if (path.is_relative_to(home) if isinstance(home, Path) else _own_file(name, home))
            }
    except Exception as error:
        cause = fault_in_user_code(error) or f"{code.path or home}: {type(error).__name__}: {error}"
        forget_files()
        _forget(code)
        raise SwiftjaxError(cause) from None
    code.digest = code.present_digest()
    return code


def _own_file(name: str, home: Path | str) -> Path | None:
    """A library is not the user's own, even in an environment that lies inside the folder."""
    top, file = name.partition(".")[0], getattr(sys.modules.get(name), "__file__", None)
    if not file or top == "swiftjax":
        return None
    if isinstance(home, str):
        return Path(file) if top == home else None
    return (
        Path(file) if {home / top, home / f"{top}.py"} & {Path(file), *Path(file).parents} else None
    )


def _forget(code: Code) -> None:
    for undo in code.undo:
        undo()
    for name in code.modules:
        sys.modules.pop(name, None)
        _imported.pop(name, None)
