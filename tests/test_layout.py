"""The shape of the package: imports point down and form no cycle, and a name means one thing."""

import ast
import re
from collections import Counter
from graphlib import CycleError, TopologicalSorter

import pytest

from tests.helpers import ROOT

PACKAGE = ROOT / "swiftjax"
# From the top down. The commands and the other files at the top level are above them all.
LAYERS = [
    {"jobs", "sweeps", "pictures"},
    {"training"},
    {"parser", "functional"},
    {"pipeline"},
    {"splitter", "lemmatizer"},
    {"engine"},
    {"decoding"},
    {"model", "features"},
    {"systems", "metrics"},
    {"formats", "storage"},
    {"batch", "interleaving", "trees"},
    {"support", "config", "errors", "__version__"},
]
MODULES = {
    path.relative_to(PACKAGE): ast.parse(path.read_bytes()) for path in PACKAGE.rglob("*.py")
}


def depth(name):
    return next((number for number, layer in enumerate(LAYERS) if name in layer), -1)


def imported_by(module):
    """Yield the top-level names of ours that a module imports, inside functions too."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "a relative import"
            for alias in node.names:
                package, *rest = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if package == "swiftjax":
                    yield rest[0] if rest else "__init__"


def test_imports_point_down():
    assert all(depth(path.parts[0]) >= 0 for path in MODULES if len(path.parts) > 1)
    upward = [
        f"{path} imports {name}"
        for path, module in MODULES.items()
        for name in imported_by(module)
        if depth(name) < depth(path.parts[0].removesuffix(".py"))
    ]
    assert upward == []


def import_graph():
    """Map each module to those of ours that it imports, in functions and for type checking too."""
    modules = {
        ".".join(["swiftjax", *path.with_suffix("").parts]).removesuffix(".__init__"): module
        for path, module in MODULES.items()
    }
    graph = {}
    for name, module in modules.items():
        imported = set()
        for node in ast.walk(module):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    imported.add(submodule if submodule in modules else node.module)
        graph[name] = imported & modules.keys()
    return graph


def test_no_imports_form_a_cycle():
    try:
        TopologicalSorter(import_graph()).prepare()
    except CycleError as error:
        pytest.fail("an import cycle: " + " imports ".join(reversed(error.args[1])))


def test_nothing_private_to_jax_is_used():
    """Such a name may change in any patch release."""
    private = re.compile(
        r"\b(jax|flax|optax|orbax)(\.\w+)*(\.| import )_[a-z]|(import|from) jaxlib"
    )
    found = [str(path) for path, module in MODULES.items() if private.search(ast.unparse(module))]
    found += [
        f"{path} passes {node.arg}"
        for path, module in MODULES.items()
        for node in ast.walk(module)
        if isinstance(node, ast.keyword) and (node.arg or "").startswith("_")
    ]
    assert found == []


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for module in MODULES.values()
        for node in module.body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []
