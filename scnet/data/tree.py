"""A source's files by name, whether they lie in a folder or in archives.

Readers reach files through a `Tree` only, so no name inside a label file can open anything else.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from scnet.data import limits
from scnet.data.archives import ARCHIVE_SUFFIX, Blob, Unpacker, leads_outside
from scnet.data.images import SUFFIXES
from scnet.data.names import (
    base,
    fold,
    folder_of,
    is_neutral,
    shared_start,
    split_named,
    stem,
    suffix,
)
from scnet.data.shards import is_prepared
from scnet.errors import UserError

_POINTER_SUFFIXES = {".json", ".yaml", ".yml"}
_LABEL_SUFFIXES = _POINTER_SUFFIXES | {".xml", ".txt", ".names", ".labels", ".data", ".csv", ".mat"}
_CLUTTER_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "__pycache__"}


class Tree:
    """`files` maps paths, with forward slashes and in sorted order, to their bytes.

    `chosen` is the label file that the user named in place of a folder, if they did.
    """

    def __init__(self, root: Path, files: dict[str, Blob], chosen: str | None = None) -> None:
        self.root = root
        self.files = dict(sorted(files.items()))
        self.chosen = chosen
        self._ending_tables: dict[int, dict[str, list[str]]] = {}
        self.images = self.with_suffix(*SUFFIXES)

    def with_suffix(self, *suffixes: str) -> list[str]:
        return sorted(name for ending in suffixes for name in self._by_suffix.get(ending, ()))

    def read(self, name: str, limit: int = limits.LABEL_FILE_BYTES) -> bytes:
        if self.files[name].size > limit:
            raise UserError(f"{name} is larger than the limit of {limit >> 20:,} MiB.")
        return self.files[name].read()

    def start(self, name: str, size: int = 4096) -> bytes:
        """The first bytes of a file: enough to tell what it is."""
        blob = self.files[name]
        return blob._replace(size=min(blob.size, size)).read()

    def text(self, name: str, limit: int = limits.LABEL_FILE_BYTES) -> str:
        try:
            return self.read(name, limit).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise UserError(f"{name}, line {line}: not UTF-8 text. Save it as UTF-8.") from None

    def lines(self, name: str, limit: int = limits.LABEL_FILE_BYTES) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, stripped, with their numbers."""
        for number, line in enumerate(self.text(name, limit).splitlines(), 1):
            if line := line.strip():
                yield number, line

    def find_image(self, written: str, cited_in: str, split: str | None = None) -> str | None:
        """The image that the file `cited_in` means by the path `written`, if the dataset has it.

        The path may be another machine's, so the image is found by the longest ending that fits.
        Namesakes are told apart by split, then by nearness to the citing file.
        """
        path = written.strip().replace("\\", "/")
        found = self._endings(path, split) or self._endings(unquote(path), split)
        if not found:
            self._refuse_if_outside(path, cited_in)
            return None
        if len(found) > 1:
            ranks = {name: _likeness(name, path, cited_in, split) for name in found}
            found = sorted(found, key=ranks.__getitem__, reverse=True)
            if ranks[found[0]] == ranks[found[1]]:
                raise UserError(
                    f"{cited_in}: {written!r} could be {found[0]} or {found[1]}. "
                    "Write its folder in the path."
                )
        return found[0]

    def _endings(self, path: str, split: str | None) -> list[str]:
        """The images that share the longest ending with `path`.

        Where its own folder or split lacks the image, a namesake from another is not taken.
        """
        parts = [part for part in fold(path).split("/") if part not in ("", ".", "..")]
        found: list[str] = []
        for length in range(1, len(parts) + 1):
            if not (longer := self._by_ending(length).get("/".join(parts[-length:]))):
                if length == 2 and parts[-2] in self._telling_folders:
                    return []
                break
            found = longer
            if len(found) == 1 and length > 1:
                break
        if split not in self._splits:
            return found
        allowed = (None, split, split_named(folder_of(path)))
        return [name for name in found if split_named(folder_of(name)) in allowed]

    def _by_ending(self, length: int) -> dict[str, list[str]]:
        if length not in self._ending_tables:
            table = self._ending_tables[length] = defaultdict(list)
            for name in self.images:
                table["/".join(fold(name).split("/")[-length:])].append(name)
        return self._ending_tables[length]

    def _refuse_if_outside(self, path: str, cited_in: str) -> None:
        if not leads_outside(path):
            return
        root = self.root.absolute()
        for start in (root, root / "images", Path(self.files[cited_in].path).parent):
            target = Path(os.path.normpath(start / path))
            if not target.is_relative_to(root) and os.path.lexists(target):
                raise UserError(
                    f"{cited_in}: {path!r} lies outside the dataset, so it is not read. "
                    "Move it in, or name a folder that holds both labels and images."
                )

    @cached_property
    def image_folders(self) -> list[str]:
        return sorted(set(map(folder_of, self.images)))

    @cached_property
    def _splits(self) -> set[str]:
        """The splits that have image folders of their own."""
        return {split for folder in self.image_folders if (split := split_named(folder))}

    @cached_property
    def _telling_folders(self) -> set[str]:
        """The names of image folders, less those like `images` that any path may hold."""
        return {fold(base(f)) for f in self.image_folders if not is_neutral(base(f))}

    @cached_property
    def _by_suffix(self) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for name in self.files:
            groups[suffix(name)].append(name)
        return groups


def _likeness(name: str, path: str, cited_in: str, split: str | None) -> tuple[int, ...]:
    """How well the image `name` answers to `path`, among namesakes. Higher is better."""
    home = folder_of(cited_in)
    return (
        name == posixpath.normpath(posixpath.join(home, path)),
        split is not None and split_named(folder_of(name)) == split,
        shared_start([name.split("/"), home.split("/")]),
        base(name) == base(path),
        fold(name) in (fold(path), fold(f"images/{path}")),
    )


def locate(source: Path) -> tuple[Path, str | None]:
    """The folder or archive that `source` stands for, and the label file if it names one."""
    if not source.exists():
        raise UserError(f"{source} does not exist. Name a dataset's folder or archive.")
    if source.is_dir() or ARCHIVE_SUFFIX.search(source.name):
        return source, None
    if source.suffix.lower() not in _POINTER_SUFFIXES:
        raise UserError(
            f"{source} is not a dataset. Name a folder, an archive, a COCO file or a data.yaml."
        )
    folder = source.absolute().parent
    if re.search("annot|label", folder.name, re.IGNORECASE) and not any(
        suffix(name) in SUFFIXES for name, _ in walk(folder)
    ):
        return folder.parent, f"{folder.name}/{source.name}"
    return folder, source.name


def open_tree(source: Path, scratch: Path) -> Tree:
    """List `source`. Compressed archives are unpacked into the folder `scratch`."""
    root, chosen = locate(source)
    if root.is_dir():
        files = {name: Blob(entry.path, 0, entry.stat().st_size) for name, entry in walk(root)}
    else:
        files = {root.name: Blob(str(root.absolute()), 0, root.stat().st_size)}
    if chosen and chosen not in files:
        raise UserError(f"{source} is a hidden file. Rename it.")
    files = _expand_archives(files, scratch)
    return Tree(root, files if chosen else _unwrapped(files, root), chosen)


def walk(root: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Every image, label file and archive under `root`, in a fixed order.

    A link to a folder is followed, since that is how people bring in images from a larger disk.
    A link to a file outside the dataset is refused.
    """
    yield from _walk(root.absolute(), "", (root.resolve(),))


def _walk(
    folder: Path, prefix: str, above: tuple[Path, ...]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    if len(above) > limits.FOLDER_DEPTH:
        raise UserError(f"{folder} is nested deeper than the limit of {limits.FOLDER_DEPTH}.")
    with os.scandir(folder) as scan:
        names = {entry.name: entry for entry in scan if not _is_clutter(entry.name)}
    for name in sorted(names):
        entry = names.pop(name)  # an entry keeps its stat, which adds up over a million files
        if entry.is_dir():
            real = Path(entry.path).resolve()
            loops = any(parent.is_relative_to(real) for parent in above)
            alias = entry.is_symlink() and real.is_relative_to(above[0])
            if not (loops or alias or is_prepared(real)):
                yield from _walk(Path(entry.path), f"{prefix}{name}/", (*above, real))
        elif _is_useful(name):
            if entry.is_symlink():
                _check_link(Path(entry.path), above)
            if entry.is_file():
                yield prefix + name, entry


def _check_link(link: Path, inside: tuple[Path, ...]) -> None:
    target = Path(os.path.realpath(link))
    if not any(target.is_relative_to(folder) for folder in inside):
        raise UserError(
            f"{link} is a link to a file outside the dataset, so it is not read. "
            "Copy the file in (cp -rL), or link its whole folder."
        )


def _is_clutter(part: str) -> bool:
    return part.startswith(".") or part in _CLUTTER_FOLDERS


def _is_useful(name: str) -> bool:
    ending = suffix(name)
    return ending in SUFFIXES or ending in _LABEL_SUFFIXES or bool(ARCHIVE_SUFFIX.search(name))


def _expand_archives(files: dict[str, Blob], scratch: Path) -> dict[str, Blob]:
    """Open archives, level by level, until images appear. One beside images is only a backup."""
    unpacker = Unpacker(scratch, sum(blob.size for blob in files.values()))
    for _ in range(limits.ARCHIVE_NESTING):
        for name in _archives_to_open(files):
            prefix = ARCHIVE_SUFFIX.sub("", name)
            for member, blob in unpacker.members(name, files.pop(name)).items():
                parts = member.split("/")
                if len(parts) > limits.FOLDER_DEPTH:
                    raise UserError(
                        f"{name} has folders nested deeper than the limit of {limits.FOLDER_DEPTH}."
                    )
                if _is_useful(member) and not any(map(_is_clutter, parts)):
                    files[f"{prefix}/{member}"] = blob
    if deeper := _archives_to_open(files):
        raise UserError(
            f"{deeper[0]} is nested deeper than the limit of {limits.ARCHIVE_NESTING} archives."
        )
    return files


def _archives_to_open(files: dict[str, Blob]) -> list[str]:
    archives = [name for name in files if ARCHIVE_SUFFIX.search(name)]
    if archives and any(suffix(name) in SUFFIXES for name in files):
        # ImageNet's training tar holds one tar a class, and its devkit holds val's labels.
        folders = {folder_of(name) for name in files}
        wanted = [name for name in archives if re.fullmatch(r"n\d{8}|.*devkit.*", stem(name))]
        return [name for name in wanted if ARCHIVE_SUFFIX.sub("", name) not in folders]
    return archives


def _unwrapped(files: dict[str, Blob], root: Path) -> dict[str, Blob]:
    """Drop the folders that wrap everything, so that `my_test_set/` is not taken for a split."""
    ends = [name.split("/")[:-1] for name in (min(files, default=""), max(files, default=""))]
    wrappers = ends[0][: shared_start(ends)]
    cut = 0
    for depth, part in enumerate(wrappers):
        if split_named(part, whole=True) and (depth or root.is_dir()):
            break
        cut += len(part) + 1
    return {name[cut:]: blob for name, blob in files.items()} if cut else files
