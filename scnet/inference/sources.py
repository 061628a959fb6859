"""The image and video files that `predict` was given: paths, folders and globs."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from scnet.data.images import SUFFIXES
from scnet.errors import UserError

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm"})
DRAWINGS_MARKER = ".scnet-drawings"  # in a folder of our drawings, which are never inputs


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def find_files(inputs: Sequence[str]) -> Iterator[Path]:
    """The files of each input in turn, found as they are needed.

    An input that names nothing is refused at once, before any file is returned.
    """
    found = []
    for text in inputs:
        files = _expand(text)
        if (first := next(files, None)) is None:
            problem = "holds no images or videos" if Path(text).is_dir() else "matches no file"
            raise UserError(f"{text} {problem}.")
        found.append(chain([first], files))
    return chain.from_iterable(found)


def folder_of(text: str) -> Path:
    """The deepest folder that holds all of an input's files."""
    path = Path(os.path.abspath(text))  # noqa: PTH100 (links stay as they are)
    return next(folder for folder in (path, *path.parents) if folder.is_dir())


def _expand(text: str) -> Iterator[Path]:
    if Path(text).is_file():
        yield Path(text)
        return
    matches = [text] if Path(text).is_dir() else sorted(glob.glob(text, recursive=True))  # noqa: PTH207
    for match in map(Path, matches):
        if not match.is_dir():
            yield from _wanted([match])
        elif "**" not in text:  # such a pattern lists the folder's files itself
            yield from _walk(match)


def _walk(top: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(name for name in subfolders if _is_content(Path(folder, name)))
        yield from _wanted(Path(folder, name) for name in sorted(names))


def _is_content(folder: Path) -> bool:
    hidden = folder.name.startswith(".") or folder.name == "__MACOSX"
    return not hidden and not (folder / DRAWINGS_MARKER).exists()


def _wanted(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.name.startswith(".") and (path.suffix.lower() in SUFFIXES or is_video(path)):
            yield path
