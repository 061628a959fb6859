"""The tracking server's address, without any credentials that were written into it."""

import os
from urllib.parse import unquote, urlsplit

from scnet.errors import UserError


def tracking_server() -> str | None:
    """`MLFLOW_TRACKING_URI` if it names a server.

    A user name and password in it are moved to MLflow's own variables, because MLflow's error
    messages quote the address.
    """
    url = urlsplit(os.environ.get("MLFLOW_TRACKING_URI", ""))
    if url.scheme not in ("http", "https"):
        return None
    if url.username:
        os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(url.username)
        os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(url.password or "")
    clean = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
    if "@" in clean:
        raise UserError(
            "MLFLOW_TRACKING_URI seems to hold a password with /, ? or # in it. Move the "
            "credentials to MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
        )
    os.environ["MLFLOW_TRACKING_URI"] = clean
    return clean
