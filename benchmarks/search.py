"""The default pipeline on real data, beside random search and the named models.

python -m benchmarks.search [--data NAME]... [PART...]

The parts are pipeline, random, ranks and named.
"""

import math
import random
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from scipy.stats import spearmanr

from benchmarks.harness import WORK, Figures, case, isolated, source
from benchmarks.trained import scored
from pipeline.frontier import pareto
from pipeline.installed import use_own_commands
from pipeline.layers import Layers
from pipeline.plan import make_plan
from pipeline.project import Project
from pipeline.search.space import Space
from pipeline.timing import time_models
from scnet.errors import UserError
from scnet.files import read_json
from scnet.inference.export import export
from scnet.training.run import Run

DATASETS = ("bccd", "chess", "aquarium")
NAMED = ("sc-nano", "sc-small", "sc-medium")
SEARCHING = ("train", "search", "finalists")
RANKED = 10
SLOWEST = 4  # hypervolume counts latencies up to this many times the base detector's


def hypervolume(points: Sequence[Figures], slowest_ms: float) -> float:
    """The area under the frontier, in AP times doublings of latency, up to `slowest_ms`."""
    frontier = pareto(point for point in points if point["latency_ms"] < slowest_ms)
    ends = [*(point["latency_ms"] for point in frontier), slowest_ms][1:]
    steps = zip(frontier, ends, strict=True)
    return sum(point["ap"] * math.log2(end / point["latency_ms"]) for point, end in steps)


def project_of(data: str) -> Project:
    return Project(WORK / "projects" / data)


def pipeline(data: str) -> Figures:
    """`scnet init --data` and `dvc repro`, and then each point scored and timed by its `uri`."""
    project, started, stages = project_of(data), time.monotonic(), {}
    shutil.rmtree(project.root, ignore_errors=True)
    for earlier in (WORK / "results").glob(f"search-{data}-*.json"):  # of the old project
        earlier.unlink()
    subprocess.run(["scnet", "init", project.root, "--data", source(data)], check=True)
    with subprocess.Popen(["dvc", "repro"], cwd=project.root, stdout=subprocess.PIPE) as repro:
        for line in repro.stdout or ():
            if line.startswith(b"Running stage"):
                stages[line.decode().split("'")[1]] = time.monotonic()
    assert repro.returncode == 0
    ends = [*stages.values(), time.monotonic()][1:]

    def again(*command: str) -> Figures:
        subprocess.run(["scnet", *command, "--json", "again.json"], cwd=project.root, check=True)
        return read_json(project.root / "again.json")

    points = [
        {key: point[key] for key in ("name", "ap", "latency_ms", "settings")}
        | {"ap_again": again("evaluate", point["uri"], str(source(data)))["ap"]}
        | {"latency_again": again("bench", point["uri"])["median_ms"]}
        for point in read_json(project.reports / "frontier.json")
    ]
    seconds = {name: round(end - stages[name]) for name, end in zip(stages, ends, strict=True)}
    return {"seconds": round(ends[-1] - started), "stages": seconds, "points": points}


def _trained(data: str, name: str, layers: Layers, start: Path | None = None) -> Figures:
    """One run with no Ray around it, and its export."""
    out = WORK / "models" / f"search-{data}-{name}"

    def measure() -> Figures:
        run = Run(project_of(data).dataset, layers.spec, layers.recipe, start)
        started = time.monotonic()
        try:
            figures = isolated(scored, run, out)
            export(out, out.with_suffix(".export"), "openvino")
        except UserError as error:
            return {"ap": 0, "seconds": time.monotonic() - started, "error": str(error)}
        return figures

    return case(out.name, measure) | {"name": name, "model": str(out.with_suffix(".export"))}


def _timed_with_frontier(data: str, others: list[Figures]) -> tuple[list[Figures], list[Figures]]:
    """The project's frontier and `others`, all timed in turns."""
    project, others = project_of(data), [run for run in others if "error" not in run]
    ours = read_json(project.reports / "frontier.json")
    folders = [project.root / point["model"] for point in (*ours, *others)]
    latencies = time_models(folders, project.params.timing, 2)
    points = [
        {"name": point["name"], "ap": point["ap"], "latency_ms": round(latency.median_ms, 3)}
        for point, latency in zip((*ours, *others), latencies, strict=True)
    ]
    return points[: len(ours)], points[len(ours) :]


def _space(data: str) -> Space:
    space = make_plan(project_of(data)).search
    assert isinstance(space, Space)
    return space


def _random_runs(data: str) -> Iterator[tuple[dict[str, Any], Figures]]:
    """Every setting drawn evenly, and trained from scratch for as long as the base detector."""
    rng, base, number = random.Random(0), make_plan(project_of(data)).train, 0
    while True:
        settings = {key: rng.choice(choices) for key, choices in _space(data).choices.items()}
        try:
            layers = base.then(settings | {"validations": 1}, "")
        except UserError:
            continue
        yield settings, _trained(data, f"random{number}", layers)
        number += 1


def against_random(data: str, stages: dict[str, float]) -> Figures:
    """Random search gets twice our time, and is charged for its training alone."""
    seconds, runs = sum(stages[name] for name in SEARCHING), list[Figures]()
    for _, run in _random_runs(data):
        runs.append(run)
        if sum(run["seconds"] for run in runs) >= 2 * seconds:
            break
    ours, theirs = _timed_with_frontier(data, runs)
    slowest = SLOWEST * read_json(project_of(data).search / "trials.json")[0]["latency_ms"]
    return {
        "seconds": [seconds, round(sum(run["seconds"] for run in runs))],
        "hypervolume": [round(hypervolume(side, slowest), 3) for side in (ours, theirs)],
        "frontiers": [ours, pareto(theirs)],
    }


def ranks(data: str) -> Figures:
    """How the search's own short trials rank the random runs."""
    space, base = _space(data), project_of(data).trained
    pairs = [
        (_trained(data, f"trial-{full['name']}", space.layers(settings), base)["ap"], full["ap"])
        for settings, full in islice(_random_runs(data), RANKED)
    ]
    return {"spearman": round(spearmanr(pairs).statistic, 3), "trial_and_full_ap": pairs}


def against_named(data: str) -> Figures:
    """Each named model at each searched size, for as long as a finalist and its ancestors."""
    project, space = project_of(data), _space(data)
    plan = make_plan(project)
    minutes = sum(step.recipe.minutes or 0 for step in (plan.train, space.base, plan.finalists))
    runs = [
        _trained(
            data,
            f"{model}-{size}px",
            plan.train.then({"model": model, "size": size, "minutes": minutes}, ""),
        )
        for model in NAMED
        for size in space.choices["size"]
    ]
    ours, named = _timed_with_frontier(data, runs)
    beaten = [point["name"] for point in ours if point not in pareto([point, *named])]
    return {"dominated": beaten, "frontier": ours, "named": named}


def main(
    parts: Annotated[list[str] | None, typer.Argument()] = None,
    datasets: Annotated[list[str] | None, typer.Option("--data")] = None,
) -> None:
    if unknown := set(parts or ()) - {"pipeline", "random", "ranks", "named"}:
        raise typer.BadParameter(f"there is no part named {unknown.pop()}")
    use_own_commands()
    for data in datasets or DATASETS:
        stages = case(f"search-{data}", partial(pipeline, data))["stages"]
        others = {
            "random": partial(against_random, data, stages),
            "ranks": partial(ranks, data),
            "named": partial(against_named, data),
        }
        for part, measure in others.items():
            if not parts or part in parts:
                case(f"search-{data}-{part}", measure)


if __name__ == "__main__":
    typer.run(main)
