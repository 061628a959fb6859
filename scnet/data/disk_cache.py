"""Files in the user's cache that training can make again, kept within a limit."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from scnet.files import user_cache
from scnet.progress import say

_LOOK_EVERY = 256 << 20  # bytes written between checks of the free space
_CLOCK_SLACK = 2  # seconds by which a file's time may lag the clock


class DiskCache:
    """The files `root/*/*`, up to `limit` bytes or half of the free disk. Runs may share it."""

    def __init__(self, name: str, limit: int, when_full: str) -> None:
        """`when_full` completes the message that says what a full cache costs."""
        self.root, self.limit, self.full = user_cache() / name, limit, False
        self._when_full, self._started, self._room = when_full, time.time(), 0

    def mark_used(self, path: Path) -> None:
        """A file that this run has used is not deleted to make room."""
        os.utime(path)

    def keep(self, path: Path, content: bytes) -> None:
        """Writes the file whole, or not at all if there is no room."""
        staging = path.with_name(f"{os.getpid()}{path.suffix}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if self._has_room():
                self._room -= len(content)
                staging.write_bytes(content)
                staging.replace(path)
        except OSError:  # on a full disk, go on without caching
            with suppress(OSError):
                staging.unlink()

    def _has_room(self) -> bool:
        if self._room <= 0 and not self.full:  # other runs write too, so look again often
            self._room = min(self._make_room(), _LOOK_EVERY)
            if self._room <= 0:
                self.full = True
                say(f"The cache {self.root} is full, so {self._when_full}.")
        return not self.full

    def _make_room(self) -> int:
        """Deletes the oldest files of other runs, and returns the bytes that may be added."""
        files = []
        for path in self.root.glob("*/*"):
            with suppress(FileNotFoundError):  # another run may be doing the same
                files.append(((status := path.stat()).st_mtime, status.st_size, path))
        used = sum(size for _, size, _ in files)
        limit = min(self.limit, (shutil.disk_usage(self.root).free + used) // 2)
        for last_use, size, path in sorted(files):
            if used <= 0.9 * limit or last_use >= self._started - _CLOCK_SLACK:
                break
            path.unlink(missing_ok=True)
            used -= size
        return limit - used
