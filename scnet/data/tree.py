"""A source's files by name, whether they lie in a folder or in archives.

Readers reach files through a `Tree` only, so no name inside a label file can open anything else.
"""

import json
import os
import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from scnet.data import limits
from scnet.data.archives import ARCHIVE_SUFFIX, Blob, Unpacker, leads_outside
from scnet.data.images import HEIC_SUFFIXES, SUFFIXES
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

LABEL_SUFFIXES = {".json", ".xml", ".txt", ".csv", ".tsv"}
# No reader takes these. They are listed so that they can be named as unused.
UNREAD_SUFFIXES = {".jsonl", ".ndjson", ".odgt", ".geojson", ".tfrecord", ".record", ".parquet"}
_OTHER_SUFFIXES = {".yaml", ".yml", ".names", ".labels", ".data", ".mat"}
_USEFUL_SUFFIXES = SUFFIXES | HEIC_SUFFIXES | LABEL_SUFFIXES | UNREAD_SUFFIXES | _OTHER_SUFFIXES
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
        if heic := self.with_suffix(*HEIC_SUFFIXES):  # listed to be refused, unless converted
            converted = {name.rpartition(".")[0] for name in self.images}
            self.images += [name for name in heic if name.rpartition(".")[0] not in converted]

    def divide(self, folders: list[str]) -> list[Tree]:
        """A tree for each of `folders`, which end in a slash. Files keep their names."""
        names = list(self.files)
        spans = [(bisect_left(names, f), bisect_left(names, f[:-1] + "0")) for f in folders]
        return [
            Tree(self.root, {name: self.files[name] for name in names[start:end]}, self.chosen)
            for start, end in spans  # "0" is the character after "/"
        ]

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

    def json(
        self,
        name: str,
        limit: int = limits.LABEL_FILE_BYTES,
        object_hook: Callable[[dict[str, Any]], Any] | None = None,
    ) -> Any:
        try:
            return json.loads(self.read(name, limit), object_hook=object_hook)
        except json.JSONDecodeError as error:
            raise UserError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}).") from None
        except UnicodeDecodeError:
            raise UserError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
        except RecursionError:
            raise UserError(f"{name} is nested too deeply to be a label file.") from None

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
                if length == 2 and parts[-2] in self._distinctive_folders:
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
    def _distinctive_folders(self) -> set[str]:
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
        names = {_as_utf8(entry.name): entry for entry in scan if not _is_clutter(entry.name)}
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


def _as_utf8(name: str) -> str:
    """Label files spell names in UTF-8, whatever the locale says of the file system."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "surrogateescape")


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
    return suffix(name) in _USEFUL_SUFFIXES or bool(ARCHIVE_SUFFIX.search(name))


def expand_archives(files: dict[str, Blob], scratch: Path) -> dict[str, Blob]:
    """Open archives, level by level, until images appear. Beside images, only further exports."""
    unpacker = Unpacker(scratch, sum(blob.size for blob in files.values()))
    for _ in range(limits.ARCHIVE_NESTING):
        for name in _archives_to_open(files, scratch):
            prefix = ARCHIVE_SUFFIX.sub("", name)
            for member, blob in unpacker.members(name, files.pop(name)).items():
                parts = member.split("/")
                if len(parts) > limits.FOLDER_DEPTH:
                    raise UserError(
                        f"{name} has folders nested deeper than the limit of {limits.FOLDER_DEPTH}."
                    )
                if _is_useful(member) and not any(map(_is_clutter, parts)):
                    files[f"{prefix}/{member}"] = blob
    if deeper := _archives_to_open(files, scratch):
        raise UserError(
            f"{deeper[0]} is nested deeper than the limit of {limits.ARCHIVE_NESTING} archives."
        )
    return files


def _archives_to_open(files: dict[str, Blob], scratch: Path) -> list[str]:
    archives = [name for name in files if ARCHIVE_SUFFIX.search(name)]
    if not archives:
        return []
    images = {(base(name), blob.size) for name, blob in files.items() if suffix(name) in SUFFIXES}
    if not images:
        return archives
    folders = {folder_of(name) for name in files}
    folders |= {str(above) for folder in folders for above in PurePosixPath(folder).parents}
    return [
        name
        for name in archives
        if ARCHIVE_SUFFIX.sub("", name) not in folders  # or else it has been unpacked there
        # ImageNet's training tar holds one tar a class, and its devkit holds val's labels.
        and (
            re.fullmatch(r"n\d{8}|.*devkit.*", stem(name))
            or _is_further_export(name, files[name], images, scratch)
        )
    ]


def _is_further_export(name: str, blob: Blob, images: set[tuple[str, int]], scratch: Path) -> bool:
    """Whether an archive has labels and mostly new images, unlike a backup of `images`."""
    known = new = labels = 0
    with suppress(UserError):  # it is reported as unused
        for member, size in Unpacker(scratch / "listed", blob.size).sizes(name, blob):
            if suffix(member) in SUFFIXES and not any(
                map(_is_clutter, member.lstrip("./").split("/"))
            ):
                is_known = (base(member), size) in images
                known, new = known + is_known, new + (not is_known)
            labels += suffix(member) in LABEL_SUFFIXES
            if known > new + 100:  # spare a large backup the reading
                break
        return new > known and labels > 0
    return False


def unwrapped(files: dict[str, Blob], root: Path) -> dict[str, Blob]:
    """Drop the folders that wrap everything, so that `my_test_set/` is not taken for a split."""
    ends = [name.split("/")[:-1] for name in (min(files, default=""), max(files, default=""))]
    wrappers = ends[0][: shared_start(ends)]
    cut = 0
    for depth, part in enumerate(wrappers):
        if split_named(part, whole=True) and (depth or root.is_dir()):
            break
        cut += len(part) + 1
    return {name[cut:]: blob for name, blob in files.items()} if cut else files
