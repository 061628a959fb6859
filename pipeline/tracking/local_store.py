"""A project's own MLflow store: a SQLite file, and a folder of artifacts beside it.

MLflow records where artifacts lie by absolute URIs, and has no call that changes them. So after a
project has been moved or copied, they are rewritten in the file.
"""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.request import url2pathname

from pipeline.experiments import home_of
from scnet.errors import UserError
from scnet.files import staged_file

DATABASE = "mlflow.db"
ARTIFACTS = "mlartifacts"

_URI_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def local_database(root: Path) -> Path | None:
    """The project's file that MLflow should use. None if `MLFLOW_TRACKING_URI` is no project's."""
    home = home_of(root)
    if not (uri := os.environ.get("MLFLOW_TRACKING_URI")):
        return home / DATABASE
    if not uri.startswith("sqlite:///"):
        return None
    path = Path(uri.removeprefix("sqlite:///"))
    path = (home / path if home != root.resolve() else path).resolve()
    return path if path.name == DATABASE and path.with_name("params.yaml").exists() else None


def relocate(database: Path) -> None:
    """Point every run and version at the artifacts beside `database`. Nothing else is written."""
    if not database.is_file():
        return
    artifacts = database.with_name(ARTIFACTS)
    try:
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for old in _earlier_places(connection, artifacts.as_uri()):
                _copy_missing(connection, old, artifacts)
                for table, column in _URI_COLUMNS:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE instr({column} || '/', :old || '/') = 1",
                        {"old": old, "new": artifacts.as_uri()},
                    )
    except sqlite3.Error as error:
        raise UserError(f"Cannot open {database} and fit it to its folder: {error}.") from None


def _earlier_places(connection: sqlite3.Connection, current: str) -> list[str]:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone():
        return []
    query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location GLOB ?"
    return [uri for (uri,) in connection.execute(query, [f"file:*/{ARTIFACTS}"]) if uri != current]


def _copy_missing(connection: sqlite3.Connection, old: str, artifacts: Path) -> None:
    """With the first release of scnet, a copied project stored its models in the original."""
    origin = Path(url2pathname(old, require_scheme=True))
    if not os.access(origin, os.R_OK | os.X_OK):  # moved, or in another user's home
        return
    runs = {run for (run,) in connection.execute("SELECT run_uuid FROM runs")}
    for folder in (folder for folder in origin.iterdir() if folder.name in runs):
        for file in filter(Path.is_file, folder.rglob("*")):
            if not (copy := artifacts / file.relative_to(origin)).exists():
                with staged_file(copy) as staging:
                    shutil.copyfile(file, staging)
