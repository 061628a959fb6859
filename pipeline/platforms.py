"""What Windows does differently: links, quoting for its shell, and paths in addresses."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname


def make_link(link: Path, target: Path) -> None:
    """Make or replace `link`. A relative `target` starts from the link's folder."""
    link.unlink(missing_ok=True)
    if sys.platform == "win32":  # a symbolic link would need an administrator's rights
        import _winapi

        place = os.path.normpath(link.parent.absolute() / target)
        (_winapi.CreateJunction if Path(place).is_dir() else os.link)(place, str(link))
    else:
        link.symlink_to(target)


def shell_word(text: str) -> str:
    """`text` as one argument of a command that the user will type."""
    return subprocess.list2cmdline([text]) if sys.platform == "win32" else shlex.quote(text)


def local_path(location: str) -> Path | None:
    """The path that a `file:` address or a plain path names. None for any other address."""
    scheme = urlsplit(location).scheme
    if scheme == "file":
        return Path(url2pathname(location, require_scheme=True))
    return Path(location) if len(scheme) <= 1 else None  # one letter is a drive
