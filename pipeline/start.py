"""The model that `train.from` names."""

import shutil
from pathlib import Path

from pipeline.project.folder import Project
from pipeline.release.registry import resolve_model
from scnet.data.shards import Dataset
from scnet.errors import UserError
from scnet.files import digest, staged_folder
from scnet.model.card import read_trained_card
from scnet.pretrained import pretrained_folder


def starting_model(project: Project) -> Path | None:
    """Its folder, or None for `pretrained` and `scratch`.

    An alias is looked up once for each version of the data. The run may move that very alias, and
    a rerun would otherwise start from its own result.
    """
    if not (name := project.params.train.parent):
        return None
    try:
        if name.startswith("models:"):
            return _pinned(project, name)
        own = project.home / name
        folder = own if own.exists() else pretrained_folder(name) or own
        read_trained_card(folder)
    except UserError as error:
        raise UserError(f"train.from must be pretrained, scratch or a model. {error}") from None
    return folder


def _pinned(project: Project, uri: str) -> Path:
    key = digest(uri, Dataset(project.dataset).fingerprint)
    if not (copy := project.starts / key / uri.removeprefix("models:/").replace("/", "-")).exists():
        source = resolve_model(uri, trained=True)
        with staged_folder(copy) as folder:
            shutil.copytree(source, folder, dirs_exist_ok=True)
    return copy
