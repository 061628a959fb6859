"""Small work that repeats beside long work."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from scnet.progress import say


@contextmanager
def polling(look: Callable[[], None], seconds: float = 1.0) -> Iterator[None]:
    """Call `look` now and then during the block. Whatever fails is tried the next time."""
    ended = threading.Event()

    def poll() -> None:
        told = False
        while not ended.wait(seconds):
            try:
                look()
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
