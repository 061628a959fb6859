"""Handling outages of the tracking server."""

from collections.abc import Callable
from typing import TypeVar

from requests import RequestException

from pipeline.retry import OUTAGE_SECONDS, retry
from pipeline.tracking.addresses import tracking_server
from scnet.errors import UserError

T = TypeVar("T")


def is_outage(error: BaseException | None) -> bool:
    """Whether `error` was caused, at any depth, by a failed connection or a 5xx response."""
    while error and not isinstance(error, RequestException):
        error = error.__cause__ or error.__context__
    response = getattr(error, "response", None)
    return error is not None and (response is None or response.status_code >= 500)


def ignore_outage(action: Callable[[], object]) -> None:
    """Try `action` once. Use it where a later call will log whatever this one missed."""
    try:
        action()
    except Exception as error:
        if not is_outage(error):
            raise


def wait_out_outage[T](action: Callable[[], T], seconds: float = OUTAGE_SECONDS) -> T:
    """Retry an idempotent `action` until the tracking server answers, for up to `seconds`."""
    server = tracking_server() or "MLflow"
    try:
        return retry(action, is_outage, seconds, server)
    except Exception as error:
        if not is_outage(error):
            raise
    raise UserError(
        f"The tracking server {server} does not answer. Start it or correct "
        "MLFLOW_TRACKING_URI, then run again. Finished work is kept."
    )
