"""Imports go one way, from the public functions down to the kernels."""

import ast
from pathlib import Path

import pytest

import rnacov

ROOT = Path(rnacov.__file__).parent
ENGINES = [f"_engines.{path.parent.name}.engine" for path in ROOT.glob("_engines/*/engine.py")]
# A module may import from its own layer and from later ones. The longest matching prefix gives its layer.
LAYERS = [
    ["_report"],
    ["pl"],
    ["sim", "datasets"],
    ["pp", "tl", "get", "_io"],
    ["_core.runner", "_core.preparation", "_core.loading", "_core.storage"],
    ["_analyses"],
    ["_engines.protocol", "_engines.registry", *ENGINES],
    ["_core.group", "_core.result", "_core.options"],
    ["_data_types"],
    ["_design"],
    ["_engines"],
    ["_engines.kernels"],
    ["_core", "_version"],
]
DEPTHS = {prefix: depth for depth, prefixes in enumerate(LAYERS) for prefix in prefixes}
# A library, and the only layers that may import it.
LIBRARIES = {
    "anndata": set(DEPTHS) - {"_analyses", "_design", "_engines", "_engines.kernels", *ENGINES},
    "pandas": set(DEPTHS) - {"_engines", "_engines.kernels"},
    "matplotlib": {"pl", "_report"},
    "jinja2": {"_report"},
    "numba": {"_engines.kernels"},
    "llvmlite": {"_engines.kernels"},
}


def find_layer(module):
    return max((prefix for prefix in DEPTHS if f"{module}.".startswith(f"{prefix}.")), key=len)


def list_runtime_imports(node):
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0, "A relative import hides its layer."
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from list_runtime_imports(child)


def find_violations(module, source):
    layer = find_layer(module)
    for name in list_runtime_imports(ast.parse(source)):
        package, _, submodule = name.partition(".")
        if package == "rnacov" and DEPTHS[find_layer(submodule)] < DEPTHS[layer]:
            yield name
        if layer not in LIBRARIES.get(package, DEPTHS):
            yield name


def test_no_module_imports_from_a_layer_above_it():
    violations = {}
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        if names := list(find_violations(module, path.read_text("utf-8"))):
            violations[module] = names
    assert violations == {}


@pytest.mark.parametrize(
    "source", ["from rnacov._core.storage.manifest import Slot", "from rnacov import tl", "import anndata"]
)
def test_a_violation_is_detected(source):
    assert list(find_violations("_analyses.differential.step", source))
