"""Telling MLflow of a release: versions, aliases, and figures on the search's runs."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from pipeline.project.folder import Project
from pipeline.release.candidates import Candidate
from pipeline.release.champion import Contest, Rival
from pipeline.release.record import CHAMPION, KEY, Point, ReleaseRecord
from pipeline.release.registry import version_uri
from pipeline.release.versions import Versions
from pipeline.tracking.tracker import Tracker
from scnet.data.shards import Dataset
from scnet.evaluation.tradeoff import Measured, plot_tradeoff
from scnet.files import digest, read_json


def publish(
    project: Project,
    record: ReleaseRecord,
    candidates: Mapping[str, Candidate],
    rivals: Sequence[Rival],
    points: Mapping[str, Point],
    tracker: Tracker,
    versions: Versions,
) -> dict[str, ModelVersion]:
    """Register the frontier and move the aliases. Returns the frontier's versions by name.

    It adds each point's URI and aliases, and the verdict on the champion, to `record`.
    """
    study = project.search / "study.json"
    search_run = read_json(study)["run_id"] if study.is_file() else None
    parent = _run(tracker, search_run, "release", digest("release", versions.dataset), None)

    first = {candidate.run_id: candidate for candidate in reversed([*candidates.values()])}

    def run_of(candidate: Candidate) -> str:
        """The run that trained it. Its other sizes and precisions each get a run under that."""
        own = first.get(candidate.run_id, candidate)
        if own is candidate or candidate.name not in candidates:
            return _run(tracker, candidate.run_id, candidate.name, candidate.key, parent)
        return _run(tracker, None, candidate.name, candidate.key, run_of(own))

    def register(candidate: Candidate) -> ModelVersion:
        folders = candidate.deployed, candidate.trained
        version = versions.register(candidate.key, *folders, run_of(candidate))
        versions.describe(version, points[candidate.name])
        return version

    for point in record["frontier"] + record["dominated"]:
        candidate = candidates[point["name"]]
        _log_point(tracker, run_of(candidate), point, candidate)
    registered = {p["name"]: register(candidates[p["name"]]) for p in record["frontier"]}
    for point in record["frontier"]:
        point["uri"], point["aliases"] = version_uri(registered[point["name"]]), []
    for alias, place in (("fastest", 0), ("most-accurate", -1)):
        point = record["frontier"][place]
        versions.set_alias(alias, registered[point["name"]])
        point["aliases"].append(alias)

    dataset = Dataset(project.dataset)
    contest, champion = Contest(record, candidates, rivals, points, versions, dataset), None
    if winner := contest.winner:
        champion = registered.get(winner.name) or winner.version or register(winner)
        versions.promote(champion, record["budget_ms"], points[winner.name]["hardware"])
        if winner.name in registered:
            points[winner.name]["aliases"].append(CHAMPION)
            record["featured"] = winner.name
    record["verdict"] = contest.verdict(champion)
    record["defender"] = next((r.version.tags.get(KEY) for r in rivals if r.is_champion), None)
    _log_frontier(tracker, parent, record)
    return registered


def _run(tracker: Tracker, run_id: str | None, name: str, key: str, parent: str | None) -> str:
    """`run_id` if this store has it. Outputs from `dvc pull` may name another store's runs."""
    try:
        if run_id and tracker.client.get_run(run_id).info.lifecycle_stage == "active":
            return run_id
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
    tracker.end(new := tracker.start(name, key, {}, parent), "FINISHED")
    return new


def _log_point(tracker: Tracker, run_id: str, point: Point, candidate: Candidate) -> None:
    figures = point["metrics"] | {"latency_ms": point["latency_ms"]}
    figures |= {f"test_{name}": value for name, value in point.get("test", {}).items()}
    tracker.note(run_id, {f"released_{name}": value for name, value in figures.items()})
    # A file, since few class names are legal in the name of a metric.
    classes = {
        name: {"ap": ap, "precision_by_recall": candidate.evaluation.curves[name].tolist()}
        for name, ap in candidate.evaluation.class_ap.items()
    }
    tracker.client.log_dict(run_id, classes, "classes.json")


def _log_frontier(tracker: Tracker, run_id: str, record: ReleaseRecord) -> None:
    tracker.client.log_dict(run_id, dict(record), "frontier.json")
    points = [
        Measured(p["name"], p["ap"], p["latency_ms"], p["hardware"]) for p in record["frontier"]
    ]
    with tempfile.TemporaryDirectory() as scratch:
        plot_tradeoff(Path(scratch, "frontier.png"), points, with_published=False)
        tracker.client.log_artifacts(run_id, scratch)
