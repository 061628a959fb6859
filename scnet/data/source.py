"""From the path that a user names to the files of a dataset."""

import os
import re
from contextlib import suppress
from pathlib import Path

from scnet.data.archives import ARCHIVE_SUFFIX, Blob
from scnet.data.images import SUFFIXES
from scnet.data.names import suffix
from scnet.data.readers import data_yaml
from scnet.data.tree import Tree, expand_archives, unwrapped, walk
from scnet.errors import UserError

_YAML = (".yaml", ".yml")
_NAMEABLE = {*_YAML, ".json", ".xml", ".csv"}


def locate(source: Path) -> tuple[Path, dict[str, Path]]:
    """The folder or archive that `source` stands for, and the label file that describes it.

    That file comes under its name in the dataset. There is none unless the user named one, or a
    data.yaml's `path` leads to another folder.
    """
    if not source.exists():
        raise UserError(f"{source} does not exist. Name a dataset's folder or archive.")
    if source.is_file() and ARCHIVE_SUFFIX.search(source.name):
        return source, {}
    if not source.is_dir() and suffix(source.name) not in _NAMEABLE:
        raise UserError(
            f"{source} is not a dataset. Name a folder, an archive, a label file or a data.yaml."
        )
    files = sorted(source.glob("[!.]*.[yY]*[lL]")) if source.is_dir() else [source]
    roots = {file: root for file in files if (root := _stated_root(file))}
    if len(roots) > 1:
        first, second, *_ = roots
        raise UserError(f"{first} and {second} each describe a dataset. Name one of them.")
    for file, root in roots.items():
        if root != file.parent.resolve():
            return root, {file.name: file}
    if source.is_dir():
        return source, {}
    folder = source.absolute().parent
    if re.search("annot|label", folder.name, re.IGNORECASE) and not any(
        suffix(name) in SUFFIXES for name, _ in walk(folder)
    ):
        return folder.parent, {f"{folder.name}/{source.name}": source}
    return folder, {source.name: source}


def _stated_root(file: Path) -> Path | None:
    """The folder that a data.yaml's `path` names, if that holds one of its splits."""
    if suffix(file.name) not in _YAML or not file.is_file():
        return None
    with suppress(UserError):  # the reader reports a fault, if this file is a data.yaml at all
        settings = data_yaml.parse(Tree(file.parent, {file.name: _blob(file)}), file.name)
        if not (written := data_yaml.root_path(settings)):
            return None
        root = os.path.realpath(file.parent / os.path.expanduser(written))  # noqa: PTH111
        for _, path in data_yaml.split_paths(file.name, settings):
            target = Path(os.path.normpath(Path(root, path)))
            if target.is_relative_to(root) and os.path.exists(target):  # noqa: PTH110
                return Path(root)
    return None


def open_tree(source: Path, scratch: Path) -> Tree:
    """List `source`. Compressed archives are unpacked into the folder `scratch`."""
    root, chosen = locate(source)
    if root.is_dir():
        files = {name: Blob(entry.path, 0, entry.stat().st_size) for name, entry in walk(root)}
    else:
        files = {root.name: _blob(root)}
    files = expand_archives(files | {name: _blob(path) for name, path in chosen.items()}, scratch)
    return Tree(root, files if chosen else unwrapped(files, root), next(iter(chosen), None))


def _blob(path: Path) -> Blob:
    return Blob(str(path.absolute()), 0, path.stat().st_size)
