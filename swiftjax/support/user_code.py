"""Import a user's own code: the files of `--code`, and packages that have an entry point."""

import ast
import hashlib
import logging
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from swiftjax.errors import SwiftjaxError

ENTRY_POINTS = "swiftjax"

log = logging.getLogger(__name__)


class Code:
    """The source of a user's file or package, as it was when it was imported."""

    def __init__(self, path: Path | None, files: Iterable[Path]) -> None:
        self.path = path
        """The file as the user named it, or None for a package."""
        self.sources = {file: file.read_bytes() for file in files if file.is_file()}
        self.is_unloaded = False
        """Whether its import failed or it has been edited, so that the names it registered are void."""

    @classmethod
    def of_file(cls, path: Path) -> "Code":
        """Read a file, and the modules that it imports from its own folder."""
        return cls(path, _with_imports(path))

    def is_edited(self) -> bool:
        """Tell whether a file has changed or gone since it was read."""
        return Code(self.path, self.sources).sources != self.sources

    @cached_property
    def digest(self) -> str:
        """A hash of the files' bytes. It leaves out their names, so that they may be moved."""
        return _hash_in_any_order(self.sources.values())

    @cached_property
    def syntax_digest(self) -> str:
        """A hash that also ignores comments, docstrings, layout and line endings."""
        return _hash_in_any_order(map(_normalized, self.sources.values()))


_files: dict[Path, Code] = {}
_packages: list[Code] = []
_being_imported: list[Code] = []


def importing_now() -> Code | None:
    """Return the user's file or package whose import is under way, if any."""
    return _being_imported[-1] if _being_imported else None


def import_files(paths: Iterable[Path]) -> None:
    """Import the files of `--code`. After an edit to any, they are imported again."""
    if any(code.is_edited() for code in _files.values()):
        unload_files()
    for path in paths:
        file = path.resolve()
        if file not in _files:
            code = Code.of_file(path)
            _check_modules_are_its_own(file, code)
            _import(code, partial(_import_file, file), code.path)
            _files[file] = code


def unload_files() -> None:
    """Forget every file of `--code`, and the names that it registered."""
    while _files:
        _unload(_files.popitem()[1])


@cache
def import_packages() -> None:
    """Import every package that has an entry point for us. A broken one gets only a warning."""
    from importlib.metadata import entry_points  # It is a fifth of the time of `--help`.

    for point in entry_points(group=ENTRY_POINTS):
        code = Code(None, _files_of_package(point.module.partition(".")[0]))
        try:
            _import(code, point.load, point.module)
            _packages.append(code)
        except SwiftjaxError as error:
            log.warning(f"The entry point {point.value} failed: {error}")


def fault_in_user_code(error: BaseException) -> str | None:
    """Describe an error by the last line of the user's code that it passed through, if any."""
    known = [*_files.values(), *_packages, *_being_imported]
    users_files = {str(file) for code in known for file in code.sources}
    frames = [(one.filename, one.lineno) for one in traceback.extract_tb(error.__traceback__)]
    cause = str(error)
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno))
        cause = error.msg
    for file, line in reversed(frames):
        if file in users_files:
            kind = "" if isinstance(error, SwiftjaxError) else f"{type(error).__name__}: "
            return f"{file}:{line}: {kind}" + cause.strip().partition("\n")[0]
    return None


def _import(code: Code, load: Callable[[], Any], name: object) -> None:
    """Call `load`, and turn any error into one line."""
    _being_imported.append(code)
    # Python would take cached bytecode for an edit that kept the file's size and second.
    wrote_no_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = wrote_no_bytecode or code.path is not None
    try:
        load()
    except Exception as error:
        _unload(code)
        cause = fault_in_user_code(error) or f"{name}: {type(error).__name__}: {error}"
        raise SwiftjaxError(cause) from None
    finally:
        sys.dont_write_bytecode = wrote_no_bytecode
        _being_imported.pop()


def _import_file(file: Path) -> None:
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # Last, so that no file in it hides a library.
    name = file.stem.replace(".", "_")
    if _file_of_module(name) == file:
        return  # Another file, or the calling program, has imported it.
    # A name such as `code.py` or `test.py` belongs to the standard library.
    while name in sys.modules or ((known := find_spec(name)) and known.origin != str(file)):
        name += "_"
    spec: Any = spec_from_file_location(name, file, loader=SourceFileLoader(name, str(file)))
    sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def _unload(code: Code) -> None:
    """Make Python run these files again the next time that they are imported."""
    code.is_unloaded = True
    for name in list(sys.modules):
        if _file_of_module(name) in code.sources:
            del sys.modules[name]


def _file_of_module(name: str) -> Path | None:
    # Some libraries' modules import more, or warn, when they are asked for an attribute.
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return Path(file) if file else None


def _check_modules_are_its_own(file: Path, code: Code) -> None:
    """Refuse a file whose `import helper` would find the module beside an earlier file."""
    for helper in code.sources.keys() - {file}:
        for earlier in _files:
            other = earlier.parent / helper.relative_to(file.parent)
            if other != helper and other.exists():
                raise SwiftjaxError(f"{helper} and {other} would be one module; rename one of them")


def _files_of_package(name: str) -> list[Path]:
    spec = find_spec(name)
    if spec is None:
        return []
    if folders := spec.submodule_search_locations:
        return [file for folder in folders for file in Path(folder).rglob("*.py")]
    return [Path(spec.origin or "")]


def _with_imports(path: Path) -> set[Path]:
    """Return a file and all that it imports from its folder, even in functions yet to be called."""
    path.open("rb").close()  # An error should name the file as the user did.
    file = path.resolve()
    found = {file}
    unread = [file]
    while unread:
        for name in _imported_names(unread.pop()) - {"swiftjax"}:
            beside = {*file.parent.glob(f"{name}.py"), *(file.parent / name).rglob("*.py")}
            unread += beside - found
            found |= beside
    return found


def _imported_names(file: Path) -> set[str]:
    """Return the top-level names of the modules that a file imports."""
    names: list[str] = []
    with suppress(SyntaxError, ValueError):  # Importing it reports that.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}


def _normalized(source: bytes) -> bytes:
    """Return the code of a file in one layout, with no comments or docstrings."""
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):  # A file of a package beside it may never be imported.
        return source
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return ast.unparse(module).encode()


def _hash_in_any_order(contents: Iterable[bytes]) -> str:
    hashes = sorted(hashlib.sha256(content).digest() for content in contents)
    return hashlib.sha256(b"".join(hashes)).hexdigest()
