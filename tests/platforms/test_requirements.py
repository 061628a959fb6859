"""pyproject.toml against the versions that the tests run, and against what the source imports."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = {
    canonicalize_name(requirement.name): requirement
    for group in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values())
    for requirement in map(Requirement, group)
    if requirement.name != "scnet"
}
RUN_ON_A_GPU = {"torch": "2.11"}  # docs/benchmarks.md


def test_each_floor_is_a_version_that_has_been_run():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line)
    pins = {canonicalize_name(name): Version(version) for name, version in pins.items()}
    for name, requirement in DECLARED.items():
        floors = [part.version for part in requirement.specifier if part.operator == ">="]
        assert floors == [RUN_ON_A_GPU.get(name, f"{pins[name].major}.{pins[name].minor}")], name
        assert pins[name] in requirement.specifier, name


def test_each_imported_library_is_declared():
    modules = set()
    for path in [*(ROOT / "scnet").rglob("*.py"), *(ROOT / "pipeline").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    modules -= {"scnet", "pipeline", *sys.stdlib_module_names}
    providers = metadata.packages_distributions()
    assert "torch" in modules
    assert not [m for m in modules if not DECLARED.keys() & map(canonicalize_name, providers[m])]
