"""Small work that repeats beside long work."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress


@contextmanager
def polling(look: Callable[[], None], seconds: float = 1.0) -> Iterator[None]:
    """Call `look` now and then during the block. Storage that fails is tried the next time."""
    ended = threading.Event()

    def poll() -> None:
        while not ended.wait(seconds):
            with suppress(OSError):
                look()

    with ThreadPoolExecutor(1) as thread:
        poller = thread.submit(poll)
        try:
            yield
        finally:
            ended.set()
        poller.result()
