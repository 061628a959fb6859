"""A full disk: found before long work starts, or waited out so that the work is not lost."""

import errno
import shutil
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from scnet.errors import UserError
from scnet.progress import say

RETRY_SECONDS = 5


def require_room(path: Path, size: int) -> None:
    """UserError unless the disk of `path`, which need not exist yet, has `size` free bytes."""
    path = path.resolve()
    free = shutil.disk_usage(next(place for place in (path, *path.parents) if place.exists())).free
    if free < size:
        raise UserError(
            f"The disk of {path} has {free / 1e6:.1f} MB free, and this needs {size / 1e6:.1f} MB."
        )


def wait_for_room(path: Path, write: Callable[[], object]) -> None:
    """Calls `write` again and again for as long as it fails on a full disk or quota."""
    for attempt in count():
        try:
            write()
            return
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        if not attempt:
            say(f"The disk is full. Free some space, and {path} will be saved. Waiting.")
        time.sleep(RETRY_SECONDS)
