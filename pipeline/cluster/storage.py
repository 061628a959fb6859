"""Storage that every node can reach: a shared path, or an s3:// address."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scnet.errors import UserError
from scnet.files import digest, staged_file, user_cache

_INDEX = ".index.json"  # written last, so it marks a complete copy


@dataclass(frozen=True)
class StoragePath:
    """The path or URL of a file or a folder. Writing a file is atomic."""

    url: str

    def __truediv__(self, name: str) -> StoragePath:
        return StoragePath(f"{self.url.rstrip('/')}/{name}")

    @property
    def path(self) -> Path | None:
        return None if self.url.startswith("s3://") else Path(self.url)

    def read(self) -> bytes | None:
        with self._system() as system, suppress(FileNotFoundError):
            return system.cat_file(self.url)
        return None

    def write(self, content: bytes) -> None:
        with self._system() as system:
            if self.path is None:
                system.pipe_file(self.url, content)
                return
            with staged_file(self.path) as staging, staging.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())

    def read_json(self) -> Any:
        return json.loads(self.read() or "null")

    def write_json(self, content: Any) -> None:
        self.write(json.dumps(content).encode())

    def remove(self) -> None:
        with self._system() as system, suppress(FileNotFoundError):
            system.rm(self.url, recursive=True)
            if self.path is None and system.exists(self.url):  # s3fs hides S3's refusal
                raise PermissionError("it was not deleted, which needs s3:DeleteObject")

    def is_whole(self) -> bool:
        """Whether `send` has finished here."""
        return (self / _INDEX).read() is not None

    def send(self, folder: Path) -> None:
        """Copy the files under `folder` to here."""
        names = [p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()]
        with self._system() as system:
            for name in names:
                system.put_file(str(folder / name), (self / name).url)
        (self / _INDEX).write_json(names)

    def fetch(self, folder: Path, *, resume: bool = False) -> None:
        """Copy what `send` put here into `folder`. To `resume` is to skip the files that it has."""
        if (names := (self / _INDEX).read_json()) is None:
            raise UserError(f"{self.url} is missing from the storage.")
        with self._system() as system:
            for name in names:
                if not (folder / name).resolve().is_relative_to(folder.resolve()):
                    raise UserError(f"{self.url} names a file outside itself: {name}")
                if not (resume and (folder / name).exists()):
                    with staged_file(folder / name) as staging:
                        system.get_file((self / name).url, str(staging))

    def cached(self, name: str) -> Path:
        """A local copy, called `name`, of an immutable folder. A machine fetches each file once."""
        from filelock import FileLock

        copy = user_cache() / "storage" / digest(self.url) / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(copy.with_name(".lock")):
            if not copy.exists():
                self.fetch(staging := copy.with_name(".fetching"), resume=True)
                staging.rename(copy)
        return copy

    @contextmanager
    def _system(self) -> Iterator[Any]:
        """The fsspec file system. Any failure in the block is raised as an OSError."""
        import fsspec

        if self.path:
            yield fsspec.filesystem("file", auto_mkdir=True)
            return
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield fsspec.filesystem("s3", use_listings_cache=False)
        except (BotoCoreError, ClientError, FileNotFoundError, PermissionError) as error:
            raise OSError(f"{self.url}: {error}") from None


@dataclass(frozen=True)
class Storage:
    """Where jobs keep their state, and where their inputs are copied for the other nodes."""

    state: StoragePath
    inputs: StoragePath | None = None  # None if every node sees the project's folder
    # For an upgraded project: digests of today's code, each with the older one that it stands for.
    same_code: Mapping[str, str] = field(default_factory=dict)

    def code(self, current: str) -> str:
        """The digest under which the work of the `current` code is filed here."""
        return self.same_code.get(current, current)

    @classmethod
    def at(cls, folder: Path) -> Storage:
        return cls(StoragePath(str(folder.resolve())))
