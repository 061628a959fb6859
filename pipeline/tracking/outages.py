"""Handling outages and refusals of the tracking server."""

from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlsplit

from requests import RequestException

from pipeline.retry import OUTAGE_SECONDS, retry
from pipeline.tracking.addresses import tracking_server
from scnet.errors import UserError
from scnet.text import printable

T = TypeVar("T")

_REASON_LENGTH = 300  # a proxy may answer with a whole page


def is_outage(error: BaseException | None) -> bool:
    """Whether `error` was caused, at any depth, by a failed connection or a 5xx response."""
    while error and not isinstance(error, RequestException):
        error = error.__cause__ or error.__context__
    response = getattr(error, "response", None)
    return error is not None and (response is None or response.status_code >= 500)


def describe_refusal(server: str, message: str, code: str) -> str:
    """The server's own reason, and what to change. `message` and `code` are MLflow's."""
    reason = printable(" ".join(message.rpartition("Response body: ")[2].split())[:_REASON_LENGTH])
    advice = "Check MLFLOW_TRACKING_URI."
    if "Invalid Host header" in reason:
        advice = f"Add {urlsplit(server).netloc} to the --allowed-hosts of `mlflow server`."
    elif "UNAUTH" in code or code == "PERMISSION_DENIED":
        advice = "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
    return f"The tracking server {server} refuses us ({code}): {reason}. {advice}"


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
