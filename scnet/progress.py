"""Progress on stderr: a bar on a terminal, and a plain line now and then elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

LINE_SECONDS = 10


def say(text: str) -> None:
    with suppress(OSError):  # a log on a full disk must not end the work
        print(text, file=sys.stderr, flush=True)


class Bar:
    """Counts finished work and passes it on to whatever shows it."""

    def __init__(self, show: Callable[[float, str], None]) -> None:
        self._show = show
        self.completed = 0.0

    def advance(self, amount: float = 1) -> None:
        self.update(self.completed + amount)

    def update(self, completed: float, note: str = "") -> None:
        self.completed = completed
        self._show(completed, note)


@contextmanager
def progress(title: str, total: float | None, *, visible: bool = True) -> Iterator[Bar]:
    """Show progress towards `total`, or a bare count if that is not known."""
    if not visible:
        yield Bar(lambda completed, note: None)
    elif not sys.stderr.isatty():
        yield Bar(_lines(title, total))
    else:
        from rich.console import Console
        from rich.progress import Progress, TextColumn

        columns = (*Progress.get_default_columns()[1:], TextColumn("{task.fields[note]}"))
        heading = TextColumn("{task.description}", markup=False)
        console = Console(stderr=True)
        with Progress(heading, *columns, console=console, redirect_stdout=False) as display:
            task = display.add_task(title, total=total, note="")
            yield Bar(lambda completed, note: display.update(task, completed=completed, note=note))


def _lines(title: str, total: float | None) -> Callable[[float, str], None]:
    shown_at, shown = time.monotonic(), 0.0
    first: tuple[float, float] | None = None  # resumed work does not start from zero

    def show(completed: float, note: str) -> None:
        nonlocal shown_at, shown, first
        now = time.monotonic()
        first = first or (now, completed)
        if now - shown_at < LINE_SECONDS or completed <= max(first[1], shown):
            return
        shown_at, shown = now, completed
        state = f"{completed:.0f}"
        if total:
            left = max(total - completed, 0) * (now - first[0]) / (completed - first[1])
            state = f"{completed / total:.0%}, {timedelta(seconds=round(left))} left"
        say(f"{title}: {state}  {note}".rstrip())

    return show
