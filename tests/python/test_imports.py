"""The Python packages have no import cycles."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def read_import_graph(package_directory):
    """Returns each module's imports, including those in functions and under TYPE_CHECKING."""
    files = {}
    for file in package_directory.rglob("*.py*"):
        if file.suffix in (".py", ".pyi"):
            parts = file.relative_to(package_directory.parent).with_suffix("").parts
            files[".".join(parts).removesuffix(".__init__")] = file

    graph = {module: set() for module in files}
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                graph[module].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{file} has a relative import"
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    graph[module].add(submodule if submodule in files else node.module)
    return graph


@pytest.mark.parametrize("package", ["python/catamount", "benchmarks", "examples"])
def test_a_package_has_no_import_cycle(package):
    graph = read_import_graph(ROOT / package)
    assert any(imports & graph.keys() for imports in graph.values())
    TopologicalSorter(graph).prepare()  # Raises CycleError, which lists the cycle.


def test_a_cycle_through_a_function_level_import_is_detected(tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    (package / "first.py").write_text("from package.second import function\n")
    (package / "second.py").write_text("def function():\n    from package import first\n")
    with pytest.raises(CycleError):
        TopologicalSorter(read_import_graph(package)).prepare()
