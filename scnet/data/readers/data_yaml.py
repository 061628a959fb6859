"""The data.yaml of a YOLO dataset, or Darknet's obj.data: its paths and its class names."""

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from scnet.data.listing import number
from scnet.data.names import base, is_class_list, split_named
from scnet.data.tree import Tree
from scnet.errors import UserError

Settings = dict[str, Any]

_MOST_BYTES = 1 << 20
_EMPTY = ("", "null", "~", "None")


def settings_files(tree: Tree) -> list[str]:
    """The YAML files that name classes, whatever they are called."""
    names = tree.with_suffix(".yaml", ".yml")
    return [name for name in names if re.search(rb"(?i)(\bnames|\bnc)['\"]?\s*:", tree.read(name))]


def class_lists(tree: Tree) -> list[str]:
    return list(filter(is_class_list, tree.with_suffix(".names", ".labels", ".txt")))


def root_path(settings: Settings) -> str | None:
    """The dataset's folder, as `path` gives it."""
    written = settings.get("path")
    is_set = isinstance(written, str) and written.strip() not in _EMPTY and "\0" not in written
    return str(written).strip().replace("\\", "/") if is_set else None


def split_paths(file: str, settings: Settings) -> Iterator[tuple[str, str]]:
    """(split, path) for each folder or list of images that the settings give."""
    for key, value in settings.items():
        if (split := split_named(key, whole=True)) and value not in _EMPTY:
            for written in value if isinstance(value, list) else [value]:
                if not isinstance(written, str):
                    raise UserError(f"{file}: `{key}` must be a path or a list of paths.")
                yield split, written.strip().replace("\\", "/")


def find(tree: Tree) -> tuple[str, Settings]:
    """The name and content of the settings file. Both are empty if there is none."""
    found = {n: parse(tree, n) for n in ([tree.chosen] if tree.chosen else settings_files(tree))}
    if not found:
        return _darknet_settings(tree)
    first, *others = sorted(found, key=lambda name: name.count("/"))
    for other in others:
        if _names_in(tree, other, found[other]) != _names_in(tree, first, found[first]):
            raise UserError(
                f"{first} and {other} name different classes. "
                "Move one away, or name the other in place of the folder."
            )
    return first, found[first]


def _darknet_settings(tree: Tree) -> tuple[str, Settings]:
    """Darknet's obj.data says which list validates: often the one called test.txt."""
    for name in tree.with_suffix(".data"):
        if re.search(rb"\btrain\s*=", tree.start(name)):
            entries = (text.partition("=") for _, text in tree.lines(name))
            settings = {key.strip().lower(): value.strip() for key, _, value in entries}
            return name, {key: settings[key] for key in ("train", "valid") if key in settings}
    return "", {}


def parse(tree: Tree, name: str) -> Settings:
    try:
        # The base loader leaves every value as text, so classes called `no` or `010` survive.
        content = YAML(typ="base").load(tree.text(name, _MOST_BYTES).replace("\t", "  "))
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        raise UserError(f"{name}, line {line}: not valid YAML ({error.problem}).") from None
    except YAMLError, RecursionError:
        raise UserError(f"{name} is not valid YAML.") from None
    if not isinstance(content, dict):
        raise UserError(f"{name} must hold keys such as `train` and `names`.")
    return {str(key).lower(): value for key, value in content.items()}


def _names_in(tree: Tree, file: str, settings: Settings) -> dict[int, str]:
    written = settings.get("names") or []
    if isinstance(written, str) and any(base(written) == base(name) for name in tree.files):
        return {}  # the name of a class file, which class_names finds
    try:
        entries = written.items() if isinstance(written, dict) else enumerate(written)
        names = {int(number(own)): name for own, name in entries}
        count = number(settings.get("nc") or len(names))
    except ValueError as error:
        raise UserError(f"{file}: in `names` or `nc`, {error}.") from None
    if isinstance(written, str) or not all(
        isinstance(n, str) and n.strip() for n in names.values()
    ):
        raise UserError(f"{file}: `names` must be a list of names, or a map from numbers to names.")
    if names and count != len(names):
        raise UserError(f"{file}: `nc` is {count:g}, but `names` has {len(names)} entries.")
    return names


def class_names(tree: Tree, settings_file: str, settings: Settings) -> tuple[str, dict[int, str]]:
    """Class numbers to names, and the file that gives them."""
    if names := _names_in(tree, settings_file, settings):
        return settings_file, names
    tables = {name: [text for _, text in tree.lines(name)] for name in class_lists(tree)}
    if not tables:
        return "", {}
    longest = max(tables, key=lambda name: len(tables[name]))
    for name, table in tables.items():
        if table != tables[longest][: len(table)]:  # labelImg's list grows as classes are added
            raise UserError(f"{name} and {longest} name different classes. Make them agree.")
    return longest, dict(enumerate(tables[longest]))
