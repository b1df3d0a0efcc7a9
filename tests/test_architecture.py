import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import cytorule

PACKAGE = Path(cytorule.__file__).parent
TESTS = Path(__file__).parent
LAYERS = [
    {"cli"},
    {"app"},
    {""},  # the package's own __init__.py, which gathers the public names
    {"estimators", "report"},
    {"model_file"},
    {"cells", "patients", "populations", "inspection", "simulate"},
    {"classifiers", "labelled"},
    {"qc"},
    {"gating"},
    {"preprocessing"},
    {"result"},
    {"io"},
    {"data"},
    {"numerics"},
    {"parallel", "jit"},
    {"errors"},
    {"arrays", "face", "findings", "lazy", "progress", "version", "wording"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_by(module):
    """Return the project's modules that a module imports: at its top, inside functions or only for types."""
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {name if name in FILES else node.module for name in names}
    return found & set(FILES)


IMPORTS = {module: imported_by(module) for module in FILES}


def layer(module):
    return "".join(module.split(".")[1:2])


def test_imports_run_down_the_layers():
    upward = [
        (module, imported)
        for module, imports in IMPORTS.items()
        for imported in imports
        if layer(imported) != layer(module) and DEPTH[layer(imported)] <= DEPTH[layer(module)]
    ]
    assert upward == []


def test_no_files_import_each_other_in_a_circle():
    order = list(TopologicalSorter(IMPORTS).static_order())  # raises CycleError, which lists the circle
    assert len(order) == len(FILES)


def test_the_tests_mirror_the_source():
    tested = {path.parent.relative_to(TESTS) for path in TESTS.rglob("test_*.py")}
    assert [folder for folder in tested if not (PACKAGE / folder).is_dir()] == []
    assert [
        path.parent.name
        for path in PACKAGE.glob("*/__init__.py")
        if not any((TESTS / path.parent.name).rglob("test_*.py"))
    ] == []


def test_help_loads_no_numerical_library():
    code = "import sys, cytorule.cli.main as m; m.parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "numba", "scipy", "matplotlib", "pyarrow"} & set(loaded)
