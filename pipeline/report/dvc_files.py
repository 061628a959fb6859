"""The files behind `dvc metrics show`, `dvc exp show` and `dvc plots show`."""

from collections.abc import Sequence
from typing import Any

from pipeline.frontier import fits
from pipeline.release.record import ReleaseRecord, featured
from pipeline.report.analysis import THRESHOLDS, Analysis
from pipeline.report.choices import TrialRow
from scnet.evaluation.text import HEADINGS


def metrics(record: ReleaseRecord) -> dict[str, Any]:
    """The featured point's figures, and the two ends of the frontier."""
    frontier = record["frontier"]
    point = featured(record)
    return {
        **{name: point["metrics"][name] for name in HEADINGS},
        **dict(zip(("ap_low", "ap_high"), point.get("intervals", {}).get("ap", ()), strict=False)),
        **({"test_ap": point["test"]["ap"]} if "test" in point else {}),
        "latency_ms": point["latency_ms"],
        "within_budget": fits(point["latency_ms"], record["budget_ms"]),
        "frontier_points": len(frontier),
        "lowest_latency_ms": frontier[0]["latency_ms"],
        "highest_ap": frontier[-1]["ap"],
    }


def plots(
    record: ReleaseRecord, trials: Sequence[TrialRow], analysis: Analysis, classes: Sequence[str]
) -> dict[str, list[dict[str, Any]]]:
    """The rows of each plot, by the name of its file."""
    complete = [trial for trial in trials if trial["status"] == "complete"]
    names = {None: "(background)"} | {i: _label(name) for i, name in enumerate(classes)}
    pairs = [{"actual": names[a], "predicted": names[p]} for a, p in analysis.pairs.elements()]
    return {
        "frontier": _points(record["frontier"]),
        # DVC refuses a plot with no rows, so the finalists stand in where no trial finished.
        "trials": _points(complete or record["frontier"] + record["dominated"]),
        "class_ap": [
            {"class": _label(name), "ap": ap} for name, ap in analysis.evaluation.class_ap.items()
        ],
        "precision_recall": [
            {"recall": round(float(recall), 2), "precision": float(precision)}
            for recall, precision in zip(THRESHOLDS, analysis.evaluation.mean_curve, strict=True)
        ],
        "confusion": pairs,
    }


def _points(points: Sequence[TrialRow]) -> list[dict[str, Any]]:
    return [{key: point[key] for key in ("name", "latency_ms", "ap")} for point in points]


def _label(name: str) -> str:
    """DVC pastes a plot's rows into a script element unescaped, so no name may hold a tag."""
    return name.replace("<", "‹").replace(">", "›")
