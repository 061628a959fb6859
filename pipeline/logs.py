"""Sends the log messages of Ray, MLflow and Optuna to a log file."""

import logging
from pathlib import Path

from scnet.files import user_cache

_LIBRARIES = ("ray", "mlflow", "alembic", "optuna", "py")  # "py.warnings" carries warnings
_file: logging.FileHandler | None = None


def user_log() -> Path:
    """The log of commands that run outside a project."""
    return user_cache() / "scnet.log"


def log_to(path: Path) -> None:
    """Choose the file. Until one is chosen, `divert` drops what is below an error."""
    global _file
    path.parent.mkdir(parents=True, exist_ok=True)
    _file = logging.FileHandler(path, encoding="utf-8")
    _file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.captureWarnings(True)
    divert()


def divert() -> None:
    """Take the libraries' loggers off the terminal. Importing one adds handlers, so call after."""
    for name in {*_LIBRARIES, *logging.root.manager.loggerDict}:
        if name.partition(".")[0] not in _LIBRARIES:
            continue
        logger = logging.getLogger(name)
        logger.handlers.clear()
        logger.propagate = name not in _LIBRARIES
        if name in _LIBRARIES:
            logger.addHandler(_file or _errors_only())


def _errors_only() -> logging.Handler:
    handler = logging.StreamHandler()
    handler.setLevel(logging.ERROR)
    return handler
