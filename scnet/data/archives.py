"""Zip and tar files, read as if they were folders.

A member's name never becomes a path on disk. A plain tar is read where it lies, and compressed
members are unpacked end to end into one scratch file.
"""

import lzma
import posixpath
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from scnet.data import limits
from scnet.errors import UserError

ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)


class Blob(NamedTuple):
    """Where a file's bytes lie: a whole file on disk, or a stretch of a larger one."""

    path: str
    offset: int
    size: int

    def read(self) -> bytes:
        with Path(self.path).open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


def leads_outside(name: str) -> bool:
    """Whether a path with forward slashes is absolute, or climbs above where it starts."""
    return bool(re.match(r"/|[A-Za-z]:/|\.\.(/|$)", posixpath.normpath(name)))


class Unpacker:
    """Lists the archives of one source, all against one allowance of bytes and members."""

    def __init__(self, scratch: Path, packed_bytes: int) -> None:
        self._scratch = scratch
        self._bytes_left = max(limits.ARCHIVE_ALLOWANCE, limits.ARCHIVE_EXPANSION * packed_bytes)
        self._members_left = limits.ARCHIVE_MEMBERS
        self._spools = 0

    def members(self, name: str, blob: Blob) -> dict[str, Blob]:
        """The files in the archive `name`, by their paths inside it."""
        with _damage_reported(name):
            if name.lower().endswith(".tar") and _is_plain_tar(blob):
                return dict(self._plain_tar(name, blob))
            read = self._zip if name.lower().endswith(".zip") else self._compressed_tar
            with self._new_spool().open("wb") as spool:
                return dict(read(name, self._as_file(blob), spool))

    def sizes(self, name: str, blob: Blob) -> Iterator[tuple[str, int]]:
        """The path and size of each file in an archive, without unpacking any."""
        with _damage_reported(name):
            if name.lower().endswith(".zip"):
                with zipfile.ZipFile(self._as_file(blob)) as archive:
                    yield from ((_zip_name(info), info.file_size) for info in archive.infolist())
            else:
                with tarfile.open(self._as_file(blob)) as tar:
                    yield from ((path, info.size) for path, info in self._tar_files(name, tar))

    def extract_zip(self, path: Path) -> Path:
        """Unpack a zip as loose files into the scratch folder, checking every member's CRC."""
        with _damage_reported(str(path)), zipfile.ZipFile(path) as archive:
            for info in archive.infolist():
                self._admit(path.name, info.filename, info.file_size)
                _check_zip_member(path.name, info)
            archive.extractall(self._scratch)
        return self._scratch

    def _zip(self, name: str, path: Path, spool: IO[bytes]) -> Iterator[tuple[str, Blob]]:
        with zipfile.ZipFile(path) as archive:
            files = [info for info in archive.infolist() if not info.is_dir()]
            paths = [self._admit(name, _zip_name(info), info.file_size) for info in files]
            for path_inside, info in zip(paths, files, strict=True):
                _check_zip_member(name, info)
                with archive.open(info) as member:
                    yield path_inside, _append(member, spool)

    def _compressed_tar(
        self, name: str, path: Path, spool: IO[bytes]
    ) -> Iterator[tuple[str, Blob]]:
        with tarfile.open(path, "r|*") as archive:
            for path_inside, info in self._tar_files(name, archive):
                if member := archive.extractfile(info):
                    yield path_inside, _append(member, spool)

    def _plain_tar(self, name: str, blob: Blob) -> Iterator[tuple[str, Blob]]:
        with Path(blob.path).open("rb") as file:
            file.seek(blob.offset)  # tarfile starts here, and counts offsets from the file's start
            with tarfile.open(fileobj=file, mode="r:") as archive:
                for path_inside, info in self._tar_files(name, archive):
                    if info.offset_data + info.size > blob.offset + blob.size:
                        raise tarfile.ReadError("unexpected end of data")
                    yield path_inside, Blob(blob.path, info.offset_data, info.size)

    def _tar_files(
        self, name: str, archive: tarfile.TarFile
    ) -> Iterator[tuple[str, tarfile.TarInfo]]:
        for info in archive:
            path_inside = self._admit(name, info.name, info.size)
            if info.isfile() and not info.issparse():
                yield path_inside, info
            elif not info.isdir():
                raise _not_a_file(name, info.name)

    def _admit(self, name: str, member: str, size: int) -> str:
        """Count a member against the limits before any of it is read, and tidy its path."""
        member = member.replace("\\", "/")
        if leads_outside(member):
            raise UserError(f"{name}: the member {member!r} leads outside the archive.")
        self._members_left -= 1
        self._bytes_left -= size
        if self._members_left < 0:
            raise UserError(f"{name} has more than the limit of {limits.ARCHIVE_MEMBERS:,} files.")
        if self._bytes_left < 0:
            raise UserError(
                f"{name} unpacks to more than the limit of {limits.ARCHIVE_EXPANSION} times its "
                "size. If you trust it, unpack it yourself and name the folder."
            )
        return posixpath.normpath(member)

    def _as_file(self, blob: Blob) -> Path:
        """An archive inside another is copied out, because zip is read from its end."""
        if blob.offset == 0 and Path(blob.path).stat().st_size == blob.size:
            return Path(blob.path)
        copy = self._new_spool()
        with copy.open("wb") as file:
            for start in range(0, blob.size, 1 << 24):
                size = min(1 << 24, blob.size - start)
                file.write(Blob(blob.path, blob.offset + start, size).read())
        return copy

    def _new_spool(self) -> Path:
        self._spools += 1
        self._scratch.mkdir(parents=True, exist_ok=True)
        return self._scratch / str(self._spools)


@contextmanager
def _damage_reported(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise UserError(f"{name} is damaged or incomplete: {reason}.") from None


def _is_plain_tar(blob: Blob) -> bool:
    """Downloads named .tar are often compressed all the same."""
    return blob._replace(size=min(blob.size, 262)).read()[257:] == b"ustar"


def _zip_name(info: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without setting the flag that says so."""
    if info.flag_bits & 0x800:
        return info.filename
    try:
        return info.filename.encode("cp437").decode()
    except UnicodeError:
        return info.filename


def _check_zip_member(name: str, info: zipfile.ZipInfo) -> None:
    if stat.S_ISLNK(info.external_attr >> 16):
        raise _not_a_file(name, info.filename)
    # zipfile bounds its memory for these two methods only.
    if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UserError(
            f"{name} is encrypted or compressed in an unusual way. Unpack it and name the folder."
        )


def _not_a_file(name: str, member: str) -> UserError:
    return UserError(
        f"{name}: the member {member!r} is a link or a special file, which could lead outside "
        "the archive. If you trust it, unpack it yourself and name the folder."
    )


def _append(member: IO[bytes], spool: IO[bytes]) -> Blob:
    offset = spool.tell()
    shutil.copyfileobj(member, spool, 1 << 20)
    return Blob(spool.name, offset, spool.tell() - offset)
