"""The image and video files that `predict` was given: paths, folders and globs."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from scnet.data.images import HEIC_SUFFIXES, SUFFIXES
from scnet.errors import UserError
from scnet.inference.video import has_moving_frames
from scnet.progress import say
from scnet.text import printable

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".lrv", ".insv", ".mkv", ".webm"}
    | {".avi", ".divx", ".wmv", ".asf", ".flv", ".ogv", ".rm", ".rmvb", ".mxf", ".nut", ".dav"}
    | {".ts", ".mts", ".m2ts", ".m2t", ".tod", ".mpeg", ".mpg", ".mpe", ".vob", ".m1v", ".m2v"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".dv", ".y4m", ".ivf"}
)
_IMAGE_SUFFIXES = SUFFIXES | HEIC_SUFFIXES  # so that the decoder names a HEIC file as unsupported
DRAWINGS_MARKER = ".scnet-drawings"  # in a folder of our drawings, which are never inputs


def is_video(path: Path) -> bool:
    """By its suffix or, if that is neither an image's nor a video's, by its content."""
    suffix = path.suffix.lower()
    return suffix in VIDEO_SUFFIXES or (suffix not in _IMAGE_SUFFIXES and has_moving_frames(path))


def find_files(inputs: Sequence[str], passed_over: Counter[str] | None = None) -> Iterator[Path]:
    """The files of each input, found as they are needed. An input with none is refused at once.

    Folders and globs give the files with an image's or a video's suffix. `passed_over` counts the
    others by suffix.
    """
    found = []
    passed_over = Counter() if passed_over is None else passed_over
    for text in inputs:
        files = iter([Path(text)]) if Path(text).is_file() else _wanted(_expand(text), passed_over)
        if (first := next(files, None)) is None:
            problem = "holds no images or videos" if Path(text).is_dir() else "matches no file"
            raise UserError(f"{text} {problem}. {describe_passed_over(passed_over)}".rstrip())
        found.append(chain([first], files))
    return chain.from_iterable(found)


def describe_passed_over(counts: Counter[str]) -> str:
    """A sentence on the files that `find_files` left out, or nothing if there were none."""
    kinds = ", ".join(f"{n} {suffix or 'without one'}" for suffix, n in counts.most_common(8))
    sentence = f"Passed over {counts.total()} files with no supported suffix: {kinds}."
    return printable(sentence) if counts else ""


def folder_of(text: str) -> Path:
    """The deepest folder that holds all of an input's files."""
    path = Path(os.path.abspath(text))  # noqa: PTH100 (links stay as they are)
    return next(folder for folder in (path, *path.parents) if folder.is_dir())


def _expand(text: str) -> Iterator[Path]:
    matches = [text] if Path(text).is_dir() else sorted(glob.glob(text, recursive=True))  # noqa: PTH207
    for match in map(Path, matches):
        if not match.is_dir():
            yield match
        elif "**" not in text:  # such a pattern lists the folder's files itself
            yield from _walk(match)


def _walk(top: Path) -> Iterator[Path]:
    """Follows links to folders, but not those that lead back to files it would list anyway."""

    def report(error: OSError) -> None:
        say(f"Skipped. Cannot read {error.filename}: {error.strerror}.")

    home, seen = top.resolve(), set()
    for folder, subfolders, names in os.walk(top, onerror=report, followlinks=True):
        if (path := Path(folder)).is_symlink() and path != top:
            real = path.resolve()
            if real in seen or real.is_relative_to(home) or home.is_relative_to(real):
                subfolders.clear()
                continue
            seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if _is_content(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names))


def _is_content(folder: Path) -> bool:
    hidden = folder.name.startswith(".") or folder.name == "__MACOSX"
    return not hidden and not (folder / DRAWINGS_MARKER).exists()


def _wanted(paths: Iterable[Path], passed_over: Counter[str]) -> Iterator[Path]:
    for path in paths:
        if path.name.startswith("."):
            continue
        if (suffix := path.suffix.lower()) in _IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES:
            yield path
        else:
            passed_over[suffix] += 1
