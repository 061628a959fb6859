"""Atomic writing of files and folders, and reading and writing JSON."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from scnet.errors import UserError


def user_cache() -> Path:
    """scnet's cache folder, which is safe to delete."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "scnet"


def check_replaceable(out: Path, marker: str | None) -> None:
    """Refuse `out` unless it is absent, empty, or an earlier output with our `marker` file."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Name a folder for the output.")
    if out.exists() and any(out.iterdir()) and not (marker and _is_ours(out / marker)):
        raise UserError(f"{out} holds other files. Name a new or empty folder for the output.")
    if out.resolve() == Path.cwd() or out.resolve().is_mount():
        raise UserError(
            f"{out} is the current folder or a mount point, and an output replaces its folder. "
            "Name a folder inside it."
        )
    nearest = next(folder for folder in out.resolve().parents if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot write {out}: {nearest} is not a writable folder.")


def check_output_file(out: Path | None, *inputs: Path | None) -> None:
    """Refuse an `out` that is a folder, one of the `inputs`, or inside one of them."""
    if out is None:
        return
    if out.is_dir():
        raise UserError(f"{out} is a folder. Name a file for the output.")
    if any(path and out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise UserError(f"{out} is one of the inputs, or inside one. Name a file of its own.")


def _is_ours(marker: Path) -> bool:
    # Other tools write a model.json or a summary.json too; ours start with a format version.
    if not marker.is_file():
        return False
    return marker.name not in ("model.json", "summary.json") or (
        b'"format_version"' in marker.read_bytes()
    )


@contextmanager
def staged_folder(out: Path, marker: str | None = "model.json") -> Iterator[Path]:
    """Yield an empty folder that becomes `out` if the block succeeds.

    Files in an earlier `out` that the new output does not replace are kept: they may be the user's.
    """
    check_replaceable(out, marker)
    out = out.resolve()
    staging, retired = (out.with_name(f".{out.name}.{role}") for role in ("partial", "replaced"))
    _merge(retired, out)  # left by a run that was killed while it replaced `out`
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        if out.exists():
            out.rename(retired)
        staging.rename(out)
        _merge(retired, out)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _merge(retired: Path, out: Path) -> None:
    """Move what `out` lacks over from `retired`, and delete the rest."""
    if not retired.exists():
        return
    out.mkdir(exist_ok=True)
    for entry in retired.iterdir():
        if not (out / entry.name).exists():
            entry.rename(out / entry.name)
    shutil.rmtree(retired)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        yield staging
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with staged_file(path) as staging:
        text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        staging.write_text(text, "utf-8", "backslashreplace")  # for an undecodable file name


@contextmanager
def json_list(path: Path) -> Iterator[Callable[[object], object]]:
    """Yield a function that appends an item, so that a list of millions is never in memory."""
    with staged_file(path) as staging, staging.open("w", encoding="ascii") as file:
        separators = chain(["\n"], repeat(",\n"))
        file.write("[")
        yield lambda item: file.write(next(separators) + json.dumps(item, separators=(",", ":")))
        file.write("\n]\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None


def check_format(found: object, supported: int, path: Path) -> None:
    """Refuse a stored file that a newer release wrote, or that is not ours."""
    if not isinstance(found, int):
        raise UserError(f"{path} has no format version, so scnet did not write it.")
    if found > supported:
        raise UserError(
            f"{path} has format version {found}, and this scnet reads up to {supported}. "
            "Upgrade scnet."
        )


def digest(*parts: object) -> str:
    """A short stable hash of bytes and of values that JSON or `str` can spell."""
    total = hashlib.sha256()
    for part in parts:
        if not isinstance(part, bytes):
            part = json.dumps(part, sort_keys=True, default=str).encode()
        total.update(hashlib.sha256(part).digest())
    return total.hexdigest()[:16]
