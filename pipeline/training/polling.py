"""Calls a function at intervals from a background thread."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from scnet.progress import say


@contextmanager
def polling(function: Callable[[], None], seconds: float = 1.0) -> Iterator[None]:
    """Call `function` every `seconds` during the block. Only its first failure is reported."""
    ended = threading.Event()

    def poll() -> None:
        told = False
        while not ended.wait(seconds):
            try:
                function()
            except Exception as error:
                if not told:
                    say(f"Progress cannot be recorded for now, and the work goes on: {error}")
                told = True

    with ThreadPoolExecutor(1) as thread:
        thread.submit(poll)
        try:
            yield
        finally:
            ended.set()
