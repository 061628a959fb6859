"""A command claims each output before it works, so that it never replaces the user's work.

A claim also locks the output, so a second command that names it is refused.
"""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path

from scnet.disk import wait_for_room
from scnet.errors import UserError
from scnet.files import check_output_file, check_replaceable, digest

CREATOR = "Drawn by scnet"  # in the metadata of our pictures
ORIGIN = ".scnet-origin"  # in an output folder: a hash of the command that wrote it


class FileKind(Enum):
    """A kind of output file, with a pattern that matches the start of one that scnet wrote."""

    RESULTS = rb'\[\r?\n(\]|\{"image_id":[^\n]*,"score":)'
    METRICS = rb'\{\r?\n  "ap": (?!.*\n  "steps": )'  # a training run's metrics.json has steps
    TIMINGS = rb'\{\r?\n  "median_ms": '
    PICTURES = b".*?" + CREATOR.encode()


@contextmanager
def claim_file(out: Path | None, kind: FileKind, *inputs: Path | None) -> Iterator[None]:
    """Refuses `out` if it exists, unless it is empty or an earlier output of the same kind."""
    if out is None:
        yield
        return
    check_output_file(out, *inputs)
    if out.exists() and not holds(out, kind):
        raise UserError(
            f"{out} exists, and is not one of scnet's {kind.name.lower()}. "
            "Name another file, or delete this one."
        )
    with _locked(out):
        yield


@contextmanager
def claim_folder(
    out: Path,
    marker: str,
    source: Path,
    settings: object = None,
    *,
    overwrite: bool,
    replace_unknown: bool = True,
) -> Iterator[None]:
    """Refuses to replace an earlier output, unless it came from the same `source` and `settings`.

    Args:
        marker: The file that every such output has. An edit to it counts as the user's work.
        overwrite: Replace any earlier output.
        replace_unknown: Replace one that does not record its origin, such as a stage's.
    """

    def origin() -> bytes:
        place = source.resolve()
        with suppress(ValueError):  # on Windows, the two may be on different drives
            place = Path(os.path.relpath(place, out))  # so that both can be moved together
        return digest(place.as_posix(), settings, (out / marker).read_bytes()).encode()

    check_replaceable(out, marker)
    name, out = out, out.resolve()
    record = out / ORIGIN
    with _locked(out):
        if (out / marker).exists() and not overwrite:
            same = record.read_bytes() == origin() if record.exists() else replace_unknown
            if not same:
                raise UserError(
                    f"{name} holds the result of a different command, or was edited since. "
                    "Name another folder, or add --overwrite to replace it."
                )
        yield
        wait_for_room(out, lambda: record.write_bytes(origin()))


@contextmanager
def claim_new_folder(out: Path) -> Iterator[None]:
    """For an output that users edit, and that is therefore never replaced."""
    check_replaceable(out, marker=None)
    with _locked(out.resolve()):
        yield


def holds(path: Path, kind: FileKind) -> bool:
    """Whether `path` is an empty file, or one of that kind that scnet wrote."""
    if not path.is_file():
        return False
    if not path.stat().st_size:
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(re.match(kind.value, content, re.DOTALL))


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """The system releases the lock when its process ends, so a killed run blocks nothing."""
    from filelock import FileLock, Timeout

    path = out.with_name(f".{out.name}.lock")
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(
            f"Another scnet command is writing {out}. Wait for it, or name another output."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot delete an open file
            path.unlink()
        lock.release()
