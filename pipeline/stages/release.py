"""Export the finalists, score and time the exported files, and register the frontier."""

import shutil
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pipeline.frontier import HEADROOM, best_within, latency_limit, pareto
from pipeline.project.folder import Project
from pipeline.release.allowance import Allowance
from pipeline.release.candidates import Candidate, Candidates, score_split, time_candidates
from pipeline.release.champion import prepare_rivals
from pipeline.release.finalists import Finalists
from pipeline.release.publish import publish
from pipeline.release.record import DETECTIONS, RECORD, Point, ReleaseRecord, write_record
from pipeline.release.sharing import store_versions
from pipeline.release.versions import Versions
from pipeline.search.trials import read_trials
from pipeline.tracking.tracker import Tracker
from scnet.data.shards import Dataset
from scnet.evaluation.evaluate import has_objects
from scnet.files import check_replaceable, read_json, staged_folder, write_json
from scnet.progress import say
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
        maker = Candidates(project, versions, Path(scratch))
        finalists = Finalists(project, maker, Allowance(project, dataset), folder)
        candidates, left_out = finalists.prepare(Path(scratch))
        rivals = prepare_rivals(project, versions, maker, list(candidates.values()))
        entrants = candidates | {r.candidate.name: r.candidate for r in rivals if r.candidate}
        timed = time_candidates(list(entrants.values()), project.params.timing)
        points = dict(zip(entrants, timed, strict=True))
        record = _choose(project, [points[name] for name in candidates], left_out)
        _add_gains(record["frontier"], candidates)
        for point in record["frontier"]:
            point["model"] = (project.released / point["name"]).relative_to(project.root).as_posix()
        _score_test_split(record["frontier"], dataset, folder)
        registered = publish(project, record, candidates, rivals, points, tracker, versions)
        for unused in {*folder.iterdir()} - {folder / name for name in registered}:
            shutil.rmtree(unused)
        record["versions"] = store_versions(versions, registered, folder)
        np.save(folder / DETECTIONS, candidates[record["featured"]].detections)
        write_record(folder, record)
    project.mark_seen(project.released / RECORD)
    write_json(project.reports / "frontier.json", record["frontier"])
    _summarise(record, project.released)


def _choose(project: Project, points: Sequence[Point], left_out: list[str]) -> ReleaseRecord:
    frontier, budget = pareto(points), project.params.latency_budget_ms
    best = best_within(frontier, latency_limit(frontier, budget)) or frontier[0]
    earlier = project.finalists / "notes.json"  # what the stages before this one left out
    return ReleaseRecord(
        name=project.params.name,
        budget_ms=budget,
        frontier=frontier,
        dominated=[point for point in points if point not in frontier],
        featured=best["name"],
        notes=[] if budget is None else _budget_notes(project, frontier, best, budget),
        left_out=(read_json(earlier) if earlier.exists() else []) + left_out,
    )


def _budget_notes(
    project: Project, frontier: Sequence[Point], best: Point, budget: float
) -> list[str]:
    if not (closest := best_within(frontier, budget)):
        return [
            f"No model fits the budget of {budget:g} ms. The nearest is {best['name']}, at "
            f"{best['latency_ms']:.2f} ms.{_untrained_nearest(project, best)}"
        ]
    if closest["latency_ms"] <= (1 - HEADROOM) * budget:
        return []
    outcome = "No model has more room" if closest is best else "So it is passed over"
    return [
        f"{closest['name']} takes {closest['latency_ms']:.2f} ms, within {HEADROOM:.0%} of the "
        f"budget of {budget:g} ms, and may miss it when timed again. {outcome}."
    ]


def _add_gains(frontier: Sequence[Point], candidates: Mapping[str, Candidate]) -> None:
    for faster, point in pairwise(frontier):
        own, other = (candidates[p["name"]].resampled for p in (point, faster))
        if gain := own.gain_over(other):
            point["gain_interval"] = gain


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
            _, result, resampled = score_split(folder / point["name"], dataset, "test")
            point["test"] = {k: v for k, v in result.metrics.items() if k.startswith("ap")}
            point["test_intervals"] = resampled.intervals()


def _summarise(record: ReleaseRecord, out: Path) -> None:
    for point in record["frontier"]:
        aliases = "".join(f" @{alias}" for alias in point["aliases"])
        figures = f"{headline(point['metrics'])}, {point['latency_ms']:.2f} ms"
        say(f"{point['name']}: {figures}  {point['uri']}{aliases}")
    say(f"Wrote the frontier's models to {out}")
    for note in (*record["left_out"], *record["notes"], record["verdict"]):
        say(note)
