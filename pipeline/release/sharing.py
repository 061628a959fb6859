"""Carries registry versions to a clone of the project, through the `release` stage's output.

Neither git nor DVC holds `mlflow.db`, since two people's copies of it could not be merged.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.project.folder import Project
from pipeline.release.record import (
    CHAMPION,
    DATASET,
    KEY,
    RECORD,
    WEIGHTS,
    ReleaseRecord,
    StoredVersion,
    read_record,
    tags_of,
)
from pipeline.tracking.local_store import DATABASE, local_database
from scnet.files import digest
from scnet.progress import say

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

    from pipeline.release.versions import Versions

_PULLED = "scnet.pulled"  # tags a version that was released in another copy of the project


def store_versions(
    versions: Versions, frontier: Mapping[str, ModelVersion], out: Path
) -> list[StoredVersion]:
    """Add each version's weights to `out`, and the champion if it is not on the frontier."""
    folders = {int(version.version): name for name, version in frontier.items()}
    champion = versions.champion()
    if champion and int(champion.version) not in folders and (files := versions.folder(champion)):
        shutil.copytree(files, out / folders.setdefault(int(champion.version), "champion"))
    stored = []
    for number, name in sorted(folders.items()):
        version = versions.client.get_model_version(versions.name, str(number))
        if trained := versions.folder(version, trained=True):
            shutil.copytree(trained, out / WEIGHTS / name)
        tags = {KEY: digest(version.source)} | version.tags  # the user may have registered it
        aliases = sorted(version.aliases)
        stored.append(StoredVersion(number=number, folder=name, aliases=aliases, tags=tags))
    return stored


def restore_versions(project: Project) -> None:
    """Register the versions that `dvc pull` has brought. A store elsewhere is left alone."""
    database, path = project.home / DATABASE, project.released / RECORD
    is_local = local_database(project.root) == database and not os.getenv("MLFLOW_REGISTRY_URI")
    if not (is_local and path.is_file() and os.access(project.home, os.W_OK)):
        return
    if not (database.exists() and project.has_seen(path)):
        with project.lock("registry"):
            _register(project, read_record(project.released))
        project.mark_seen(path)


def _register(project: Project, record: ReleaseRecord) -> None:
    from pipeline.release.versions import Versions  # MLflow takes seconds to import
    from pipeline.tracking.tracker import Tracker, connect

    versions = Versions(connect(project.root), record["name"], "")
    is_empty = not versions.highest_number()
    weights = project.released / WEIGHTS if "versions" in record else project.finalists
    listed = record.get("versions") or (_from_frontier(record) if is_empty else [])
    if all(versions.find(stored["tags"][KEY]) for stored in listed):
        return
    holder = versions.champion()
    # A champion that was released here, and that the pulled one has never met, keeps the alias.
    stays = holder and _PULLED not in holder.tags and holder.tags.get(KEY) != record.get("defender")
    for stored in listed:
        key, name = stored["tags"][KEY], stored["folder"]
        if not (version := versions.find(key)):
            tracker = Tracker(project.root, versions.name, stored["tags"].get(DATASET, ""))
            tracker.end(run_id := tracker.start(f"pulled {name}", key, {}), "FINISHED")
            versions.skip_to(stored["number"])
            tags = stored["tags"] | {_PULLED: "true"}
            version = versions.register(key, project.released / name, weights / name, run_id, tags)
            say(f"Registered the pulled model {name} as models:/{versions.name}/{version.version}")
        for alias in stored["aliases"]:
            if alias != CHAMPION or not (holder and stays):
                versions.set_alias(alias, version)
            elif holder.version != version.version:
                say(
                    f"@{CHAMPION} stays on your own version {holder.version}, which was never "
                    f"compared with the pulled champion, version {version.version}."
                )


def _from_frontier(record: ReleaseRecord) -> list[StoredVersion]:
    """The first release of scnet listed no versions, only the points of the frontier."""
    listed = [
        StoredVersion(
            number=int(point["uri"].rpartition("/")[2]),
            folder=point["name"],
            aliases=point["aliases"],
            tags=tags_of(point) | {KEY: digest(point)},
        )
        for point in record["frontier"]
    ]
    return sorted(listed, key=lambda stored: stored["number"])
