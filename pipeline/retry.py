"""Retrying a request to a server that may be down for a while."""

import time
from collections.abc import Callable
from typing import TypeVar

from scnet.progress import say

T = TypeVar("T")

OUTAGE_SECONDS = 15 * 60.0  # how long finished work waits for a server to come back
_PAUSE_SECONDS = 2.0


def retry[T](
    action: Callable[[], T], is_transient: Callable[[Exception], bool], seconds: float, server: str
) -> T:
    """Repeat an idempotent `action` for `seconds` after its first failure, then raise the last."""
    deadline = None
    while True:
        try:
            return action()
        except Exception as error:
            if not (seconds and is_transient(error)) or (deadline and time.monotonic() > deadline):
                raise
        if deadline is None:
            deadline = time.monotonic() + seconds
            say(f"{server} does not answer. Trying for {seconds / 60:g} minutes.")
        time.sleep(_PAUSE_SECONDS)
