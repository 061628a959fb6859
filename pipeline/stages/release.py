"""Export the finalists, score and time the exported files, and register the frontier."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pipeline.frontier import best_within, pareto
from pipeline.project.folder import Project
from pipeline.release.candidates import Candidate, prepare_candidate, time_candidates
from pipeline.release.champion import prepare_rivals
from pipeline.release.publish import publish
from pipeline.release.record import DETECTIONS, RECORD, Point, ReleaseRecord, write_record
from pipeline.release.sharing import store_versions
from pipeline.release.versions import Versions
from pipeline.search.trials import read_trials
from pipeline.tracking.tracker import Tracker
from scnet.data.shards import Dataset
from scnet.errors import UserError
from scnet.evaluation.evaluate import evaluate, has_objects
from scnet.files import check_replaceable, read_json, staged_folder, write_json
from scnet.inference.agreement import DisagreementError
from scnet.inference.detector import load
from scnet.progress import progress, say
from scnet.training.headline import headline


def run(project: Project) -> None:
    dataset = Dataset(project.dataset)
    tracker = Tracker(project.root, project.params.name, dataset.fingerprint)
    tracker.retry(lambda: _release(project, dataset, tracker))


def _release(project: Project, dataset: Dataset, tracker: Tracker) -> None:
    """Idempotent, so it can be retried after an outage of the tracking server."""
    versions = Versions(tracker.client, project.params.name, dataset.fingerprint)
    check_replaceable(project.released, RECORD)
    shutil.rmtree(project.released, ignore_errors=True)

    with staged_folder(project.released, RECORD) as folder, TemporaryDirectory() as scratch:
        candidates, notes = _prepare(project, versions, folder)
        rivals = prepare_rivals(project, versions, list(candidates.values()), Path(scratch))
        entrants = candidates | {r.candidate.name: r.candidate for r in rivals if r.candidate}
        timed = time_candidates(list(entrants.values()), project.params.timing)
        points = dict(zip(entrants, timed, strict=True))
        record = _choose(project, [points[name] for name in candidates], notes)
        for point in record["frontier"]:
            point["model"] = (project.released / point["name"]).relative_to(project.root).as_posix()
        _score_test_split(record["frontier"], dataset, folder)
        registered = publish(project, record, candidates, rivals, points, tracker, versions)
        for point in record["dominated"]:
            shutil.rmtree(folder / point["name"])
        record["versions"] = store_versions(versions, registered, folder)
        np.save(folder / DETECTIONS, candidates[record["featured"]].detections)
        write_record(folder, record)
    project.mark_seen(project.released / RECORD)
    write_json(project.reports / "frontier.json", record["frontier"])
    _summarise(record, project.released)


def _prepare(
    project: Project, versions: Versions, out: Path
) -> tuple[dict[str, Candidate], list[str]]:
    """The finalists whose exports pass their check, and a note on each of the others."""
    finalists = read_json(project.finalists / "finalists.json")
    candidates, notes = {}, []
    with progress("Exporting and scoring", len(finalists)) as bar:
        for line in finalists:
            try:
                candidates[line["name"]] = prepare_candidate(project, line, versions, out)
            except DisagreementError as error:
                notes.append(f"{line['name']} is left out, since {error}")
            bar.advance()
    if not candidates:
        raise UserError(f"No export passed its check. Change `release` in params.yaml. {notes[0]}")
    return candidates, notes


def _choose(project: Project, points: Sequence[Point], notes: list[str]) -> ReleaseRecord:
    frontier, budget = pareto(points), project.params.latency_budget_ms
    if not (best := best_within(frontier, budget)):
        best = frontier[0]
        notes.append(
            f"No model fits the budget of {budget:g} ms. The nearest is {best['name']}, at "
            f"{best['latency_ms']:.2f} ms.{_untrained_nearest(project, best)}"
        )
    return ReleaseRecord(
        name=project.params.name,
        budget_ms=budget,
        frontier=frontier,
        dominated=[point for point in points if point not in frontier],
        featured=best["name"],
        notes=notes,
    )


def _untrained_nearest(project: Project, best: Point) -> str:
    refused = [t for t in read_trials(project.search) if t.status == "over budget"]
    nearest = min(refused, key=lambda trial: trial.point, default=None)
    if nearest is None or not nearest.settings or nearest.point[0] >= best["latency_ms"]:
        return ""
    return f" The search came nearer with {nearest.name}, at {nearest.point[0]:.2f} ms, untrained."


def _score_test_split(frontier: Sequence[Point], dataset: Dataset, folder: Path) -> None:
    """Called once the frontier is fixed, so the test split chooses nothing."""
    if "test" in dataset.splits and has_objects(dataset, "test"):
        for point in frontier:
            metrics = evaluate(load(folder / point["name"]), dataset, "test").metrics
            point["test"] = {name: metrics[name] for name in metrics if name.startswith("ap")}


def _summarise(record: ReleaseRecord, out: Path) -> None:
    for point in record["frontier"]:
        aliases = "".join(f" @{alias}" for alias in point["aliases"])
        figures = f"{headline(point['metrics'])}, {point['latency_ms']:.2f} ms"
        say(f"{point['name']}: {figures}  {point['uri']}{aliases}")
    say(f"Wrote the frontier's models to {out}")
    for note in (*record["notes"], record["verdict"]):
        say(note)
