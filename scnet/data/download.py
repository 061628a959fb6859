"""Fetch COCO 2017, resuming where an earlier try stopped."""

import hashlib
import shutil
import time
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from ssl import SSLError
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from scnet.data.archives import Unpacker
from scnet.errors import UserError
from scnet.progress import progress, say

OFFICIAL = "http://images.cocodataset.org"
RETRY_SECONDS = (0, 1, 2, 4, 8)  # the waits between tries that bring no new bytes

_TIMEOUT_SECONDS = 60


class _Part(NamedTuple):
    address: str
    md5: str  # of the official file, which comes over plain HTTP
    holds: tuple[str, ...]  # what is taken from it
    optional: bool = False


# The labels come last, so a folder that has them has everything.
_PARTS = (
    _Part("zips/val2017.zip", "442b8da7639aecaf257c1dceb8ba8c80", ("val2017",)),
    _Part("zips/train2017.zip", "cced6f7f71b7629ddf16f17bbcfab6b2", ("train2017",)),
    _Part("zips/test2017.zip", "77ad2c53ac5d0aea611d422c0938fb35", ("test2017",), optional=True),
    _Part(
        "annotations/image_info_test2017.zip",
        "85da7065e5e600ebfee8af1edb634eb5",
        ("annotations/image_info_test-dev2017.json",),
        optional=True,
    ),
    _Part(
        "annotations/annotations_trainval2017.zip",
        "f4bbac642086de4f52a3fdda2de5fa2c",
        ("annotations/instances_val2017.json", "annotations/instances_train2017.json"),
    ),
)


class _AbsentError(UserError):
    """The server has no such file."""


def fetch_coco(folder: Path, mirror: str | None = None) -> Path:
    """Make `folder` a copy of COCO 2017 in the official layout, and return it.

    A copy that is already there is used as it is, with no network. A `mirror` stands in for the
    official address, and must lay its files out the same way; it may lack the test split.
    """
    folder = Path(folder).expanduser()
    if all(_is_present(folder, part) for part in _PARTS if not part.optional):
        return folder
    server = _checked_address(mirror or OFFICIAL)
    work = folder / ".download"
    work.mkdir(parents=True, exist_ok=True)
    for part in _PARTS:
        try:
            if not _is_present(folder, part):
                _fetch_part(part, server, folder, work)
        except _AbsentError as error:
            if not (part.optional and mirror):
                raise
            say(f"{error} Going on without test-dev.")
    shutil.rmtree(work)
    return folder


def _is_present(folder: Path, part: _Part) -> bool:
    return all(
        (folder / name).exists() or (folder / "images" / name).exists() for name in part.holds
    )


def _checked_address(server: str) -> str:
    address = urlsplit(server)
    if "@" in address.netloc:
        raise UserError("The mirror's address cannot hold a user name or password.")
    if address.scheme not in ("http", "https") or not address.netloc:
        raise UserError(f"The mirror {server!r} must be an http:// or https:// address.")
    return server.rstrip("/")


def _fetch_part(part: _Part, server: str, folder: Path, work: Path) -> None:
    name = part.address.rpartition("/")[2]
    is_users = (folder / name).is_file()
    archive = (folder if is_users else work) / name
    if not is_users:
        download(f"{server}/{part.address}", archive)
    say(f"Checking and unpacking {name}")
    try:
        unpacked = _unpack(archive, part, work / "unpacked", server == OFFICIAL and not is_users)
    except UserError as error:
        if is_users:
            raise
        archive.unlink()
        raise UserError(f"{error} It was removed: run again to download it afresh.") from None
    for held in part.holds:
        if not (folder / held).exists():
            (folder / held).parent.mkdir(exist_ok=True)
            (unpacked / held).rename(folder / held)
    if not is_users:
        archive.unlink()


def _unpack(archive: Path, part: _Part, scratch: Path, is_official: bool) -> Path:
    if is_official:
        with archive.open("rb") as file:
            found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
        if found.hexdigest() != part.md5:
            raise UserError(f"{archive} does not have the official file's checksum.")
    shutil.rmtree(scratch, ignore_errors=True)
    unpacked = Unpacker(scratch, archive.stat().st_size).extract_zip(archive)
    if lacking := [held for held in part.holds if not (unpacked / held).exists()]:
        raise UserError(f"{archive} lacks {lacking[0]}.")
    return unpacked


def download(url: str, path: Path) -> None:
    """Complete `path` from `url`, going on from the bytes that it already has."""
    path.touch()
    waits = iter(RETRY_SECONDS)
    furthest = path.stat().st_size
    while (cause := _try_download(url, path)) is not None:
        if path.stat().st_size > furthest:
            furthest, waits = path.stat().st_size, iter(RETRY_SECONDS)
        if (wait := next(waits, None)) is None:
            raise UserError(
                f"Cannot download {url}: {cause}. Run again to resume, or name a mirror."
            )
        say(f"{path.name}: {cause}. Trying again from byte {path.stat().st_size:,}.")
        time.sleep(wait)


def _try_download(url: str, path: Path) -> str | None:
    """Returns the cause of a failure that another try may get past."""
    try:
        _transfer(url, path)
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return None  # nothing is left to fetch
        if error.code >= 500 or error.code == HTTPStatus.TOO_MANY_REQUESTS:
            return f"the server answered {error.code}"
        kind = _AbsentError if error.code in (403, 404) else UserError
        raise kind(f"Cannot download {url}: the server answered {error.code}.") from None
    except HTTPException, ConnectionError, TimeoutError, SSLError:
        return "the connection dropped"
    except URLError as error:
        return str(error.reason)
    return None


def _transfer(url: str, path: Path) -> None:
    have = path.stat().st_size
    request = Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:  # this server cannot resume
            have = 0
        total = None if response.length is None else have + response.length
        with (
            path.open("ab" if have else "wb") as file,
            progress(f"Downloading {path.name}", total) as bar,
        ):
            while block := response.read1(1 << 20):
                have += file.write(block)
                bar.update(have, f"{have / 1e6:,.0f} MB")
    if total is not None and have < total:
        raise IncompleteRead(b"", total - have)
