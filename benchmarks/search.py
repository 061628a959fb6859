"""The pipeline with its defaults on real data, and its rivals.

python -m benchmarks.search [--data NAME]... [--minutes M] [--latency-ms MS]... [PART...]

The parts are pipeline, latency and random. `random` includes `pipeline`.
"""

import math
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated
from unittest.mock import patch

import typer

from benchmarks.harness import WORK, Figures, case, source
from benchmarks.rivals import SHARE, alone, random_changes, side_by_side
from pipeline.budget.probe import encoder_seconds, latencies
from pipeline.budget.sizes import largest_within
from pipeline.config.params import Timing
from pipeline.config.search_space import Space
from pipeline.frontier import best_within, hypervolume, pareto
from pipeline.latency.timing import time_models
from pipeline.project.folder import Project
from pipeline.project.installed import use_own_commands
from pipeline.project.plan import make_plan, shipped_start
from scnet.config.run_config import RunConfig
from scnet.config.start import starting_from
from scnet.data.shards import Dataset
from scnet.files import read_json
from scnet.training.defaults import run_size_of
from scnet.training.run import Run

PARTS = ("pipeline", "latency", "random")
MINUTES = 20.0
NAMED = ("sc-nano", "sc-small", "sc-dino")
SIZES = (64, 96, 128, 192, 256, 384, 512, 640)
REACH = 2  # hypervolume counts latencies up to this many times our slowest point's


def project_of(data: str, minutes: float = MINUTES, latency_ms: float | None = None) -> Project:
    within = f"-{latency_ms:g}ms" if latency_ms else ""
    return Project(WORK / "projects" / f"{data}-{minutes:g}min{within}")


@contextmanager
def _empty_caches() -> Iterator[None]:
    """So that every run computes its own features. The encoder's download is kept."""
    hub = os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.dict(os.environ, XDG_CACHE_HOME=cache, HF_HOME=hub),
    ):
        yield


def pipeline(data: str, minutes: float, latency_ms: float | None = None) -> Figures:
    """`scnet init` and `dvc repro`, and then the champion timed again."""
    project = project_of(data, minutes, latency_ms)
    shutil.rmtree(project.root, ignore_errors=True)
    options = ["--minutes", str(minutes)]
    options += ["--latency-budget-ms", str(latency_ms)] if latency_ms else []
    subprocess.run(["scnet", "init", project.root, "--data", source(data), *options], check=True)
    with _empty_caches():
        started = time.monotonic()
        subprocess.run(["dvc", "repro"], cwd=project.root, check=True)
        seconds = time.monotonic() - started
    frontier = read_json(project.reports / "frontier.json")
    points = _figures(frontier)
    stages = {file.stem: round(read_json(file)) for file in project.ledger.iterdir()}
    idle = seconds - _training_seconds(project)
    return {
        "seconds": round(seconds),
        "of_the_budget": round(seconds / (60 * minutes), 3),
        "not_training": round(idle / seconds, 3),
        "neither_training_nor_release": round((idle - stages["release"]) / seconds, 3),
        "stages": stages,
        "planned": read_json(project.budget / "allocation.json")["seconds"],
        "points": points,
        "latency_range": round(points[-1]["latency_ms"] / points[0]["latency_ms"], 1),
        "ap_within_ms": {ms: (best_within(points, ms) or {}).get("ap") for ms in (1.5, 6)},
        "champion_again_ms": _champion(frontier) and _champion_ms(project),
    }


def _champion(frontier: Sequence[Figures]) -> str | None:
    """None if no point fits the latency budget."""
    return next((p["name"] for p in frontier if "champion" in p["aliases"]), None)


def _champion_ms(project: Project) -> float:
    bench = ["scnet", "bench", "models:/scnet@champion", "--json", "again.json"]
    subprocess.run(bench, cwd=project.root, check=True)
    return float(read_json(project.root / "again.json")["paced_ms"])


def _training_seconds(project: Project) -> float:
    """Wall-clock time in the training loop. Trials and their finalists run side by side."""
    trials = read_json(project.search / "trials.json")
    shared = sum(trial["metrics"].get("seconds", 0) for trial in trials)
    whole = 0.0
    for line in read_json(project.finalists / "finalists.json"):
        seconds = read_json(project.finalists / line["name"] / "metrics.json")["seconds"]
        if line["name"] in NAMED:
            whole += seconds
        else:
            shared += seconds
    return float(whole + shared / SHARE.count)


def _figures(points: Sequence[Figures]) -> list[Figures]:
    return [
        {"name": p["name"], "ap": round(p["ap"], 4), "latency_ms": round(p["latency_ms"], 3)}
        for p in points
    ]


def _timed(project: Project, rivals: dict[str, Figures]) -> tuple[list[Figures], list[Figures]]:
    """The project's frontier and its rivals, all timed in turns."""
    ours = read_json(project.reports / "frontier.json")
    both = [*ours, *(run | {"name": name} for name, run in rivals.items() if "model" in run)]
    timed = time_models([project.root / point["model"] for point in both], Timing(), 20)
    points = _figures([p | {"latency_ms": t.paced_ms} for p, t in zip(both, timed, strict=True)])
    return points[: len(ours)], points[len(ours) :]


def _fine_tuning(project: Project, config: RunConfig) -> Run:
    """The run of `scnet train` with these settings."""
    start = shipped_start(config)
    config = starting_from(config, start) if start else config
    return Run(project.dataset, config.spec, config.recipe, start)


def against_named(project: Project) -> Figures:
    """Each named model at the largest size that fits, alone for half of the whole time."""
    params, dataset, rivals = project.params, Dataset(project.dataset), {}
    limit = params.latency_budget_ms
    assert params.minutes and limit
    for model in NAMED:
        config = RunConfig(model).then({"minutes": params.minutes / 2}, "")
        encoder = config.spec.encoder
        if encoder and 1000 * encoder_seconds(encoder, SIZES[0]) > limit:
            continue
        if size := largest_within(SIZES, latencies(config.spec, dataset, (), SIZES, params), limit):
            size = min(size, run_size_of(_fine_tuning(project, config).recipe, dataset).size)
            with _empty_caches():
                run = _fine_tuning(project, config.then({"size": size}, ""))
                rivals[f"{model} {size} px"] = alone(f"named-{project.root.name}", run)
    champion = _champion(read_json(project.reports / "frontier.json"))
    ours, named = _timed(project, rivals)
    return {"champion": champion, "frontier": ours, "named": named}


def against_random(project: Project) -> Figures:
    """A rival with twice the time, which is charged for its training alone.

    It trains our base detector and our accurate model as long as we did, at one size. Then it
    takes the preset's guesses, and then random changes. Each of those starts from the pretrained
    weights, and trains as long as one of our finalists.
    """
    plan, prefix = make_plan(project), f"random-{project.root.name}"
    assert isinstance(plan.search, Space) and plan.params.minutes
    base = RunConfig(plan.train.model).then({"size": plan.train.recipe.size}, "")
    firsts = [base.then({"minutes": plan.train.recipe.minutes}, "")]
    firsts += [plan.accurate] if plan.accurate else []
    with _empty_caches():
        rivals = {own.model: alone(prefix, _fine_tuning(project, own)) for own in firsts}
    left = 2 * plan.params.minutes - sum(run["seconds"] for run in rivals.values()) / 60
    each = plan.finalists.recipe.minutes or 1
    drawn = list(islice(random_changes(plan.search), math.ceil(left / each) * SHARE.count))
    runs = [_fine_tuning(project, base.then(own | {"minutes": each}, "")) for own in drawn]
    rivals |= dict(zip(map(str, drawn), side_by_side(prefix, runs), strict=True))
    ours, theirs = _timed(project, rivals)
    sides = {
        "ours": ours,
        "ours in float": [point for point in ours if not point["name"].endswith("-int8")],
        "rival": theirs,
    }
    slowest = REACH * max(point["latency_ms"] for point in ours)
    return {
        "hypervolume": {name: round(hypervolume(side, slowest), 3) for name, side in sides.items()},
        "slowest_ms": slowest,
        "rival_runs": len(rivals),
        "frontiers": {"ours": ours, "rival": pareto(theirs)},
    }


def main(
    parts: Annotated[list[str] | None, typer.Argument()] = None,
    datasets: Annotated[list[str] | None, typer.Option("--data")] = None,
    minutes: float = MINUTES,
    limits: Annotated[list[float] | None, typer.Option("--latency-ms")] = None,
) -> None:
    if unknown := set(parts := parts or list(PARTS)) - set(PARTS):
        raise typer.BadParameter(f"there is no part named {unknown.pop()}")
    use_own_commands()
    for data in datasets or ("aquarium", "raccoon"):
        name = f"search-{(project := project_of(data, minutes)).root.name}"
        if {"pipeline", "random"} & set(parts):
            case(name, partial(pipeline, data, minutes))
        if "random" in parts:
            case(f"{name}-random", partial(against_random, project))
        for limit in (limits or (1, 5)) if "latency" in parts else ():
            name = f"search-{(project := project_of(data, minutes, limit)).root.name}"
            case(name, partial(pipeline, data, minutes, limit))
            case(f"{name}-named", partial(against_named, project))


if __name__ == "__main__":
    typer.run(main)
