import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FORBIDDEN = {"pipeline", "benchmarks", "ray", "mlflow", "dvc", "optuna", "pydantic", "ultralytics"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_library_imports_nothing_of_the_pipeline():
    files = list((ROOT / "scnet").rglob("*.py"))
    assert files
    found = [(path.name, name) for path in files for name in imported(path)]
    assert [(file, name) for file, name in found if name.partition(".")[0] in FORBIDDEN] == []


def test_imports_between_packages_run_one_way():
    """Late imports count too. A module outside the packages is a package of its own."""
    uses = defaultdict(set)
    for path in [*(ROOT / "scnet").rglob("*.py"), *(ROOT / "pipeline").rglob("*.py")]:
        package = path.relative_to(ROOT).with_suffix("").parts[:2]
        uses[package] |= {tuple(name.split(".")[:2]) for name in imported(path)} - {package}
    assert ("scnet", "model") in uses["scnet", "training"]
    TopologicalSorter(uses).prepare()  # its CycleError names the packages of a cycle
