"""Each subpackage imports only from the layers below it, and no modules import in a circle."""

import ast
import graphlib
import sys
from pathlib import Path

import sacpp
from toolchain import run

PACKAGE = Path(sacpp.__file__).parent
# For each layer, those that it may import besides `_common` and the extension. The built-in
# `fields` are part of `_simulation`, under a public name.
BELOW = {
    "_common": set(),
    "_storage": set(),
    "_input": {"_storage"},
    "_basis": {"_storage", "_input"},
    "_estimators": {"_storage", "_input"},
    "_simulation": {"_storage", "_input", "_basis"},
    "_chaos": {"_storage", "_input", "_basis", "_simulation"},
    "dask": {"_input", "_estimators"},
    "theory": {"_input", "_basis", "_estimators", "_simulation", "_chaos"},
}
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"  # It imports each public name only when that is used.
}


def imports_of(path):
    """Anywhere in the file: in functions and for type checkers too."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            inner = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {name if name in SOURCES else node.module for name in inner}
    return found & set(SOURCES)


IMPORTS = {module: imports_of(path) for module, path in SOURCES.items()}


def layer(module):
    return module.split(".")[1].replace("fields", "_simulation")


def test_imports_go_down_the_layers():
    upward = [
        (module, imported)
        for module, imports in IMPORTS.items()
        for imported in imports
        if layer(imported) not in BELOW[layer(module)] | {"_common", layer(module)}
    ]
    assert upward == []


def test_no_modules_import_in_a_circle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == set(SOURCES)


def test_importing_the_package_loads_no_heavy_library():
    loaded = run(sys.executable, "-c", "import sacpp, sys; print(*sys.modules)").split()
    assert {"numpy", "narwhals", "scipy", "sklearn", "sacpp._core"} & set(loaded) == set()
