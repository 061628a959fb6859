import ast
from pathlib import Path

FORBIDDEN = {"pipeline", "benchmarks", "ray", "mlflow", "dvc", "optuna", "pydantic", "ultralytics"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


def test_the_library_imports_nothing_of_the_pipeline():
    files = list((Path(__file__).parents[1] / "scnet").rglob("*.py"))
    assert files
    assert [(path.name, name) for path in files for name in FORBIDDEN & {*imported(path)}] == []
