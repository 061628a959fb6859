"""Outputs that appear whole or not at all, and the JSON that describes them."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scnet.errors import UserError


def check_replaceable(out: Path, marker: str) -> None:
    """Refuse `out` unless it is absent, empty, or an earlier output with our `marker` file."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Name a folder for the output.")
    if out.exists() and any(out.iterdir()) and not _is_ours(out / marker):
        raise UserError(f"{out} holds other files. Name a new or empty folder for the output.")
    nearest = next(folder for folder in out.resolve().parents if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot write {out}: {nearest} is not a writable folder.")


def _is_ours(marker: Path) -> bool:
    # Other tools write a model.json or a summary.json too; ours start with a format version.
    if not marker.is_file():
        return False
    return marker.name not in ("model.json", "summary.json") or (
        b'"format_version"' in marker.read_bytes()
    )


@contextmanager
def staged_folder(out: Path, marker: str = "model.json") -> Iterator[Path]:
    """Yield an empty folder that becomes `out` if the block ends well.

    Entries of an earlier `out` that the new output does not replace may be the user's, and stay.
    """
    check_replaceable(out, marker)
    out = out.resolve()
    staging, retired = (out.with_name(f".{out.name}.{role}") for role in ("partial", "replaced"))
    if retired.exists() and not out.exists():  # killed between the two renames below
        retired.rename(out)
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        if out.exists():
            out.rename(retired)
        staging.rename(out)
        if retired.exists():
            for entry in retired.iterdir():
                if not (out / entry.name).exists():
                    entry.rename(out / entry.name)
            shutil.rmtree(retired)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        yield staging
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with staged_file(path) as staging:
        staging.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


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
