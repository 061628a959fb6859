"""Getting through the times when a tracking server does not answer."""

import time
from collections.abc import Callable
from typing import TypeVar

from requests import RequestException

from scnet.errors import UserError
from scnet.progress import say

T = TypeVar("T")

PATIENCE = 15 * 60.0  # seconds
_PAUSE = 3.0


def is_outage(error: BaseException | None) -> bool:
    """MLflow wraps a failed request in errors of its own, and so do we."""
    while error and not isinstance(error, RequestException):
        error = error.__cause__ or error.__context__
    response = getattr(error, "response", None)
    return error is not None and (response is None or response.status_code >= 500)


def attempt(action: Callable[[], object]) -> None:
    """For an `action` that a later call makes up for."""
    try:
        action()
    except Exception as error:
        if not is_outage(error):
            raise


def retry(action: Callable[[], T], server: str, patience: float = PATIENCE) -> T:
    """Repeat `action`, which must be safe to repeat, until the server answers."""
    deadline = None
    while True:
        try:
            return action()
        except Exception as error:
            if not is_outage(error):
                raise
        if deadline is None:
            deadline = time.monotonic() + patience
            if patience:
                say(f"{server} does not answer. Trying for {patience / 60:g} minutes.")
        if time.monotonic() >= deadline:
            raise UserError(
                f"The tracking server {server} does not answer. Start it or correct "
                "MLFLOW_TRACKING_URI, then run again. Finished work is kept."
            )
        time.sleep(_PAUSE)
