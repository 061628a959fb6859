"""Telling MLflow of a release: versions, aliases, and figures on the search's runs."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from pipeline.frontier import fits
from pipeline.project.folder import Project
from pipeline.release.candidates import Candidate
from pipeline.release.record import Point, ReleaseRecord, featured
from pipeline.release.registry import version_uri
from pipeline.release.versions import CHAMPION, Versions
from pipeline.search.trials import read_trials
from pipeline.tracking.tracker import Tracker
from scnet.evaluation.tradeoff import Measured, plot_tradeoff
from scnet.files import digest, read_json


def publish(
    project: Project,
    record: ReleaseRecord,
    candidates: Mapping[str, Candidate],
    tracker: Tracker,
    versions: Versions,
) -> None:
    """Register the frontier, and add each point's URI and aliases, and any notes, to `record`."""
    study = project.search / "study.json"
    search_run = read_json(study)["run_id"] if study.is_file() else None
    parent = _run(tracker, search_run, "release", digest("release", versions.dataset), None)

    registered: dict[str, ModelVersion] = {}
    for point in record["frontier"] + record["dominated"]:
        candidate = candidates[point["name"]]
        run_id = _run(tracker, candidate.run_id, candidate.name, candidate.key, parent)
        _log_point(tracker, run_id, point, candidate)
        if point in record["frontier"]:
            version = versions.register(
                candidate.key, candidate.deployed, candidate.trained, run_id
            )
            versions.describe(version, point)
            point["uri"], point["aliases"] = version_uri(version), []
            registered[point["name"]] = version

    for alias, place in (("fastest", 0), ("most-accurate", -1)):
        point = record["frontier"][place]
        versions.set_alias(alias, registered[point["name"]])
        point["aliases"].append(alias)
    _name_champion(project, record, registered[record["featured"]], versions)
    _log_frontier(tracker, parent, record)


def _name_champion(
    project: Project, record: ReleaseRecord, version: ModelVersion, versions: Versions
) -> None:
    budget, notes, best = record["budget_ms"], record["notes"], featured(record)
    winner = versions.promote(version, best, budget)
    if not fits(best["latency_ms"], budget):
        notes.append(
            f"No model fits the budget of {budget:g} ms. The nearest is {best['name']} "
            f"({best['uri']}), at {best['latency_ms']:.2f} ms.{_untrained_nearest(project, best)}"
        )
    if winner is None:
        holder = versions.champion()
        notes.append(f"@{CHAMPION} is left on {holder}." if holder else f"There is no @{CHAMPION}.")
        return
    if winner.version != version.version:
        tags = winner.tags
        notes.append(
            f"@{CHAMPION} is {version_uri(winner)}, from an earlier release. On the same data its "
            f"AP is {float(tags['ap']):.3f}, against {best['ap']:.3f} for {best['name']}. "
            f"It was last timed at {float(tags['latency_ms']):.2f} ms on {tags['hardware']}."
        )
    for point in record["frontier"]:
        if point["uri"] == version_uri(winner):
            point["aliases"].append(CHAMPION)
            record["featured"] = point["name"]


def _untrained_nearest(project: Project, best: Point) -> str:
    refused = [t for t in read_trials(project.search) if t.status == "over budget"]
    nearest = min(refused, key=lambda trial: trial.point, default=None)
    if nearest is None or not nearest.settings or nearest.point[0] >= best["latency_ms"]:
        return ""
    return f" The search came nearer with {nearest.name}, at {nearest.point[0]:.2f} ms, untrained."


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
