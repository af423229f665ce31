"""Import a user's own code: the files of `--code`, and packages that have an entry point."""

import ast
import hashlib
import logging
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.util import find_spec, module_from_spec, spec_from_loader
from pathlib import Path
from typing import Any

from swiftjax.errors import SwiftjaxError

ENTRY_POINTS = "swiftjax"

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Code:
    """A file or a package."""

    path: Path | None
    """As the user gave it, or None for a package."""
    files: set[Path]
    """With those that it imports from its own folder."""
    digest: str = ""
    undo: list[Callable[[], Any]] = field(default_factory=list)
    """Each takes back something that it registered."""

    def present_digest(self) -> str:
        """Of the contents alone, so that the files may be moved."""
        contents = (path.read_bytes() for path in self.files if path.is_file())
        each = sorted(hashlib.sha256(content).digest() for content in contents)
        return hashlib.sha256(b"".join(each)).hexdigest()


_files: dict[Path, Code] = {}
_packages: list[Code] = []
_under_way: list[Code] = []


def importing_now() -> Code | None:
    return _under_way[-1] if _under_way else None


def import_files(paths: Iterable[Path]) -> None:
    """Import each as a script would be run, but under its own name. An edit makes it run again."""
    if any(code.digest != code.present_digest() for code in _files.values()):
        forget_files()
    for path in paths:
        if (file := path.resolve()) in _files:
            continue
        source, code = path.read_bytes(), Code(path, _with_imports(file))
        for helper in code.files - {file}:
            _check_only_one(helper, file.parent)
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))  # Last, so that no file of it hides a library.
            code.undo.append(partial(_leave_path, str(file.parent)))
        _files[file] = code
        try:
            _run(code, partial(_execute, file, source), path)
        except SwiftjaxError:
            forget_files()
            raise


def forget_files() -> None:
    for code in _files.values():
        _forget(code)
    _files.clear()


@cache
def import_packages() -> None:
    """One that is broken must not cost the others."""
    from importlib.metadata import entry_points  # It is a fifth of the time of `--help`.

    for point in entry_points(group=ENTRY_POINTS):
        top = find_spec(point.module.partition(".")[0])
        folders = map(Path, top.submodule_search_locations or ()) if top else ()
        files = {file for folder in folders for file in folder.rglob("*.py")}
        _packages.append(code := Code(None, files or {Path(top.origin or "") if top else Path()}))
        try:
            _run(code, point.load, point.module)
        except SwiftjaxError as error:
            _forget(code)
            log.warning(f"The entry point {point.value} failed: {error}")


def fault_in_user_code(error: BaseException) -> str | None:
    """Name the last line of the user's own that an error passed through, if there is one."""
    own = {str(file) for code in (*_files.values(), *_packages) for file in code.files}
    frames = [(one.filename, one.lineno) for one in traceback.extract_tb(error.__traceback__)]
    cause = str(error)
    if isinstance(error, SyntaxError):
        frames, cause = [*frames, (error.filename or "", error.lineno)], error.msg
    for file, line in reversed(frames):
        if file in own:
            kind = "" if isinstance(error, SwiftjaxError) else f"{type(error).__name__}: "
            return f"{file}:{line}: {kind}" + cause.strip().partition("\n")[0]
    return None


def _with_imports(file: Path) -> set[Path]:
    """Follow the import statements, even those in functions that have yet to run."""
    found, waiting = {file}, [file]
    while waiting:
        for name in _imported_names(waiting.pop()) - {"swiftjax"}:
            beside = {*file.parent.glob(f"{name}.py"), *(file.parent / name).rglob("*.py")}
            waiting += beside - found
            found |= beside
    return found


def _imported_names(file: Path) -> set[str]:
    names: list[str] = []
    with suppress(SyntaxError, ValueError):  # Running it reports that.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}


def _check_only_one(helper: Path, folder: Path) -> None:
    """Python would give a second file the module that lies beside the first."""
    for earlier in _files:
        other = earlier.parent / helper.relative_to(folder)
        if other != helper and other.exists():
            raise SwiftjaxError(f"{helper} and {other} would be one module; rename one of them")


def _execute(path: Path, source: bytes) -> None:
    name = path.stem.replace(".", "_")
    if getattr(sys.modules.get(name), "__file__", None) == str(path):
        return  # Another file, or the calling program, has imported it.
    while name in sys.modules or ((known := find_spec(name)) and known.origin != str(path)):
        name += "_"
    spec: Any = spec_from_loader(name, None, origin=str(path))
    sys.modules[name] = module = module_from_spec(spec)
    module.__file__ = str(path)
    exec(compile(source, path, "exec"), vars(module))


def _run(code: Code, load: Callable[[], Any], name: object) -> None:
    code.digest = code.present_digest()
    _under_way.append(code)
    try:
        load()
    except Exception as error:
        cause = fault_in_user_code(error) or f"{name}: {type(error).__name__}: {error}"
        raise SwiftjaxError(cause) from None
    finally:
        _under_way.pop()


def _leave_path(folder: str) -> None:
    with suppress(ValueError):
        sys.path.remove(folder)


def _forget(code: Code) -> None:
    for undo in code.undo:
        undo()
    files = set(map(str, code.files))
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") in files:
            del sys.modules[name]
