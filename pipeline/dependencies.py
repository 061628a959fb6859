"""Which of scnet's code a result depends on. DVC's stages and the keys of jobs both ask here.

A result depends on the module that computes it and on everything that module imports, directly or
not. Modules are compared by their syntax trees, so comments, docstrings and layout do not count.
"""

import ast
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pipeline
import scnet
from scnet.files import digest

PACKAGES = {package.__name__: Path(package.__path__[0]).resolve() for package in (scnet, pipeline)}

# Training imports these late, and only if it needs them: one task, and no exported runtime.
_EXPORTED = ("scnet.inference.onnx_runtime", "scnet.inference.openvino_runtime")
_OTHER_TASK = {
    "detection": "scnet.training.classification",
    "classification": "scnet.training.detection",
}
_UNUSED_BY_STAGE = {
    "pretrain": (_OTHER_TASK["classification"], *_EXPORTED),
    "train": (_OTHER_TASK["detection"], *_EXPORTED),
    "search": (_OTHER_TASK["detection"],),
    "finalists": (_OTHER_TASK["detection"], *_EXPORTED),
}
_TRAINING = "scnet.training.run"
# These have no effect on a model.
_PLUMBING = ("scnet.errors", "scnet.files", "scnet.progress", "scnet.disk", "scnet.machine")
_SETTINGS = ("ModelSpec", "Recipe")


def stage_dependencies(stage: str) -> dict[str, str]:
    """The digest of each module that a stage runs, and of the data files in their packages."""
    modules = reachable([f"pipeline.stages.{stage}"], _UNUSED_BY_STAGE.get(stage, ()))
    packages = {tuple(name.split(".")[:2]) for name in modules if "." in name}
    if _TRAINING in modules:  # it may start from the weights that ship with scnet
        packages.add(("scnet", "pretrained"))
    data = {
        f"{top}/{path.relative_to(PACKAGES[top]).as_posix()}": digest(path.read_bytes())
        for top, package in packages
        for path in (PACKAGES[top] / package).rglob("[!.]*")
        if path.is_file() and path.suffix not in (".py", ".pyc")
    }
    return dict(sorted((_digests(modules) | data).items()))


def training_code(task: str) -> str:
    """The digest of the code that trains a model for "detection" or "classification"."""
    nms = ["scnet.inference.nms"] if task == "classification" else []  # imported, but never run
    return code_digest(_TRAINING, unused=(_OTHER_TASK[task], *_EXPORTED, *nms))


def study_code() -> str:
    """The digest of the code that trains and times a search's trials."""
    return code_digest(_TRAINING, "scnet.inference.latency", unused=[_OTHER_TASK["detection"]])


def code_digest(*modules: str, unused: Collection[str] = ()) -> str:
    return digest(_digests(reachable(modules, (*unused, *_PLUMBING))))


def reachable(modules: Collection[str], unused: Collection[str] = ()) -> set[str]:
    """`modules` and all that they import, without entering the `unused` ones."""
    found, queue = set(), list(modules)
    while queue:
        if (name := queue.pop()) not in found and name not in unused:
            found.add(name)
            queue += _parse(name).imports
    return found


def _digests(names: Collection[str]) -> dict[str, str]:
    """A setting that none of these modules reads is left out, so adding one changes no digest."""
    modules = {name: _parse(name) for name in names}
    read = set[object]().union(*(module.names for module in modules.values()))
    return {
        name: digest(module.code, [line for key, line in module.settings if key in read])
        for name, module in modules.items()
    }


@dataclass(frozen=True)
class _Module:
    code: str  # without comments, docstrings and `settings`
    settings: list[tuple[str, str]]  # the name and the line of each field of `_SETTINGS`
    names: set[object]  # the attributes that it reads, and its constants, for `getattr`
    imports: set[str]


@cache
def _parse(name: str) -> _Module:
    path, settings = _files()[name], []
    tree = _WithoutProse().visit(ast.parse(path.read_bytes(), path))
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.name in _SETTINGS:
            fields = [line for line in node.body if isinstance(line, ast.AnnAssign)]
            settings += [(ast.unparse(field.target), ast.unparse(field)) for field in fields]
            node.body = [line for line in node.body if line not in fields]
    nodes, package = list(ast.walk(tree)), name.rpartition(".")[0]
    names: set[object] = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names |= {node.value for node in nodes if isinstance(node, ast.Constant)}
    imports = {found for node in nodes for found in _imported(node, package)} & _files().keys()
    if "." in package:  # not `scnet` itself, whose public names would reach everything
        imports |= {package} & _files().keys()
    # This module names the others without running them.
    return _Module(ast.unparse(tree), settings, names, set() if name == __name__ else imports)


def _imported(node: ast.AST, package: str) -> list[str]:
    """An import inside a function counts, and so does a string that names a module or its file."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        full = (f"{node.module}.{alias.name}" for alias in node.names)
        return [name if name in _files() else str(node.module) for name in full]
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and "." in node.value:
        return [node.value, f"{package}.{node.value.removesuffix('.py')}"]
    return []


class _WithoutProse(ast.NodeTransformer):
    """Removes docstrings, and the imports that only a type checker runs."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        is_typing = isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
        return node.orelse if is_typing else self.generic_visit(node)


@cache
def _files() -> dict[str, Path]:
    files = {}
    for root in PACKAGES.values():
        for path in root.rglob("*.py"):
            name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
            files[name.removesuffix(".__init__")] = path
    return files
