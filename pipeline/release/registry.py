"""What a command's MODEL names: a folder, or a version in MLflow's registry.

MLflow is imported only for the registry, so that a folder opens at once.
"""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.platforms import local_path
from pipeline.release.record import RECORD
from scnet.errors import UserError, suggest
from scnet.files import digest, user_cache
from scnet.pretrained import model_folder

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

# A version's artifacts: the folder that is deployed and, if that is an export, its PyTorch source.
DEPLOYED, TRAINED = "model", "trained"

_URI = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>[\w-]+)|/(?P<version>[0-9]{1,9}))")


def resolve_model(text: str, *, trained: bool = False) -> Path:
    """The folder of MODEL, which is a path, a name, `models:/NAME@ALIAS` or `models:/NAME/VERSION`.

    With `trained`, a registry version gives its PyTorch weights instead of its export.
    """
    if not text.startswith("models:"):
        return model_folder(text)
    if not (uri := _URI.fullmatch(text)):
        raise UserError(f"{text} must be models:/NAME@ALIAS or models:/NAME/VERSION.")

    from mlflow.exceptions import MlflowException

    try:
        client = _current_registry()
        version = _find(client, uri["name"], uri["alias"], uri["version"])
    except MlflowException as error:
        raise UserError(f"Cannot find {text}: {error.message}") from None
    return fetch(client, version, trained=trained)


def version_uri(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


def fetch(client: MlflowClient, version: ModelVersion, *, trained: bool = False) -> Path:
    """A version's model folder: in place if it is local, else in the user's cache.

    The code that a version holds is never run here.
    """
    from mlflow.exceptions import MlflowException

    try:
        location = client.get_model_version_download_uri(version.name, version.version)
        key = digest(location, version.creation_timestamp)
        home = local_path(location) or _download(location, key)
    except (MlflowException, OSError) as error:
        raise UserError(f"Cannot fetch {version_uri(version)}: {error}") from None
    folders = home / "artifacts"
    if not (folders / DEPLOYED).is_dir():
        raise UserError(f"{version_uri(version)} has no scnet detector at {location}.")
    return folders / (TRAINED if trained and (folders / TRAINED).is_dir() else DEPLOYED)


def _download(location: str, key: str) -> Path:
    from mlflow.artifacts import download_artifacts

    cache = user_cache() / "models"
    if not (cache / key).is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            files = download_artifacts(location, dst_path=f"{scratch}/model")
            if not (cache / key).is_dir():  # another process may have been quicker
                Path(files).rename(cache / key)
    return cache / key


def _current_registry() -> MlflowClient:
    """The registry that MLflow's variables name, or else that of the project we are in."""
    from pipeline.project.folder import Project
    from pipeline.release.sharing import restore_versions
    from pipeline.tracking.local_store import DATABASE
    from pipeline.tracking.tracker import connect

    def has_registry(folder: Path) -> bool:
        return (folder / DATABASE).is_file() or (Project(folder).released / RECORD).is_file()

    here = Path.cwd()
    if root := next(filter(has_registry, (here, *here.parents)), None):
        restore_versions(Project(root))
    if root is None and not os.environ.get("MLFLOW_TRACKING_URI"):
        if not (registry := os.environ.get("MLFLOW_REGISTRY_URI")):
            raise UserError(
                f"There is no registry here: no {DATABASE} in {here} or above it. "
                "Run this inside a project, after `dvc repro` or `dvc pull`, or set "
                "MLFLOW_TRACKING_URI."
            )
        from mlflow import MlflowClient

        return MlflowClient(registry, registry)
    return connect(root or here)


def _find(client: MlflowClient, name: str, alias: str | None, number: str | None) -> ModelVersion:
    if alias:
        aliases = client.get_registered_model(name).aliases
        if alias not in aliases:
            hint = suggest(alias, aliases) if aliases else "It has none yet."
            raise UserError(f"The registered model {name!r} has no alias {alias!r}. {hint}")
        number = aliases[alias]
    return client.get_model_version(name, str(number))
