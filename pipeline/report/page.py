"""The HTML page. It has no script and loads nothing, and the template escapes every value."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pipeline.frontier import fits
from pipeline.release.record import Point, ReleaseRecord, featured
from pipeline.report.analysis import THRESHOLDS, Analysis
from pipeline.report.axes import Axes, log_ticks, ticks
from pipeline.report.choices import UNCHANGED, TrialRow, comparisons, spell
from scnet.data.shards import Dataset
from scnet.evaluation.bootstrap import RESAMPLES
from scnet.evaluation.text import fraction
from scnet.files import read_json
from scnet.model.card import ModelCard


def render(
    record: ReleaseRecord,
    cards: Mapping[str, ModelCard],
    trials: Sequence[TrialRow],
    dataset: Dataset,
    analysis: Analysis,
) -> str:
    """`cards` holds each frontier point's card, and `analysis` is of the featured point."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(fraction=fraction, spell=spell, ms=lambda value: f"{value:.2f}")
    environment.filters["span"] = lambda ends: "{:z.3f} to {:z.3f}".format(*ends)
    scored_trials = [trial for trial in trials if trial["status"] == "complete"]
    return environment.get_template("page.html").render(
        record=record,
        featured=featured(record),
        role=_role(featured(record), record["budget_ms"]),
        cards=cards,
        dataset=dataset,
        near_copies=read_json(dataset.path / "summary.json").get("near_copies_across_splits"),
        trials=trials,
        scored_trials=scored_trials,
        comparisons=comparisons(trials),
        unchanged=UNCHANGED,
        resamples=RESAMPLES,
        analysis=analysis,
        ranked=sorted(analysis.evaluation.class_ap.items(), key=lambda item: -item[1]),
        mean_curve=analysis.evaluation.mean_curve,
        grid=THRESHOLDS,
        frontier_axes=_frontier_axes(record, scored_trials),
        unit_axes=Axes(500, 390),
        gallery_aspect=_usual_aspect(dataset),
    )


def _usual_aspect(dataset: Dataset) -> float:
    """Width over height for the gallery's frames, which all have one shape."""
    sizes = dataset.split("val").sizes
    return round(float(np.clip(np.median(sizes[:, 0] / sizes[:, 1]), 0.75, 2)), 3)


def _role(point: Point, budget_ms: float | None) -> str:
    if "champion" in point["aliases"]:
        return "Champion"
    return "Best of this run" if fits(point["latency_ms"], budget_ms) else "Nearest to the budget"


def _frontier_axes(record: ReleaseRecord, trials: Sequence[TrialRow]) -> Axes:
    points = [*record["frontier"], *record["dominated"], *trials]
    latencies = [point["latency_ms"] for point in points]
    budget = record["budget_ms"]
    if budget and min(latencies) / 3 < budget < 3 * max(latencies):  # a far one squashes the points
        latencies.append(budget)
    ends = [end for p in record["frontier"] for end in p.get("intervals", {}).get("ap", ())]
    ap_ticks = ticks([*(point["ap"] for point in points), *ends])
    return Axes(1040, 420, log_ticks(latencies), ap_ticks, log_x=True)
