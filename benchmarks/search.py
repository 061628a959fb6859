"""The default pipeline on real data, beside random search and the named models.

python -m benchmarks.search [--data NAME]... [PART...]

The parts are pipeline, random, ranks and named.
"""

import math
import shutil
import subprocess
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.stats import spearmanr

from benchmarks.harness import CORES, WORK, Figures, case, source
from benchmarks.rivals import SHARE, random_settings, side_by_side
from pipeline.frontier import hypervolume, pareto
from pipeline.installed import use_own_commands
from pipeline.layers import Layers
from pipeline.params import Timing
from pipeline.plan import make_plan
from pipeline.presets import load_preset
from pipeline.project import Project
from pipeline.search.space import Space, read_space
from pipeline.search.stopwatch import Stopwatch
from pipeline.timing import time_models
from scnet.data.shards import Dataset
from scnet.files import read_json
from scnet.model.spec import MODELS
from scnet.training.run import Run

DATASETS = ("bccd", "chess", "aquarium")
SEARCHING = ("train", "search", "finalists")
RANKED = 24
SLOWEST = 4  # hypervolume counts latencies up to this many times the base detector's
# The steps of a run on all cores, for each of one on a trial's share. Measured on 2 cores only.
ALL_CORES = 1.25 if CORES == 2 else SHARE.count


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
    steps = read_json(project.trained / "metrics.json")["steps"]  # how fast the machine was
    whole = round(ends[-1] - started)
    return {"seconds": whole, "stages": seconds, "base_steps": steps, "points": points}


def _from_scratch(project: Project, settings: Sequence[Figures], minutes: float) -> list[Figures]:
    base = make_plan(project).train.then({"minutes": minutes, "validations": 1}, "")
    return side_by_side([_run(project, base.then(own, "")) for own in settings])


def _run(project: Project, layers: Layers, start: Path | None = None) -> Run:
    return Run(project.dataset, layers.spec, layers.recipe, start)


def _timed(project: Project, rivals: dict[str, Figures]) -> tuple[list[Figures], list[Figures]]:
    """The project's frontier and its rivals, all timed in turns."""
    ours = read_json(project.reports / "frontier.json")
    both: list[Figures] = [
        *ours,
        *(run | {"name": name} for name, run in rivals.items() if "model" in run),
    ]
    latencies = time_models([project.root / point["model"] for point in both], Timing(), 20)
    points = [
        {"name": point["name"], "ap": round(point["ap"], 4), "latency_ms": round(own.median_ms, 3)}
        for point, own in zip(both, latencies, strict=True)
    ]
    return points[: len(ours)], points[len(ours) :]


def _space(project: Project, base: Layers) -> Space:
    return read_space(load_preset("search", project.params.search.preset), "", base)


def _random_runs(project: Project, count: int) -> list[Figures]:
    """Each is as long as a finalist."""
    plan = make_plan(project)
    settings = random_settings(_space(project, plan.train), count)
    return _from_scratch(project, settings, plan.finalists.recipe.minutes or 0)


def against_random(project: Project, stages: dict[str, float]) -> Figures:
    """Random search gets at least twice our time, and is charged for its training alone."""
    seconds = sum(stages[name] for name in SEARCHING)
    a_round = 60 * (make_plan(project).finalists.recipe.minutes or 0)
    rounds = math.ceil(2 * seconds / a_round)
    runs = _random_runs(project, rounds * SHARE.count)
    ours, theirs = _timed(project, {str(number): run for number, run in enumerate(runs)})
    slowest = SLOWEST * read_json(project.search / "trials.json")[0]["latency_ms"]
    return {
        "seconds": [seconds, rounds * a_round],
        "hypervolume": [round(hypervolume(side, slowest), 3) for side in (ours, theirs)],
        "slowest_ms": slowest,
        "frontiers": [ours, pareto(theirs)],
    }


def ranks(project: Project) -> Figures:
    """How the search's own short trials rank the random runs."""
    space = make_plan(project).search
    assert isinstance(space, Space)
    drawn = random_settings(space, RANKED)
    trials = side_by_side([_run(project, space.layers(own), project.trained) for own in drawn])
    pairs = [(a["ap"], b["ap"]) for a, b in zip(trials, _random_runs(project, RANKED), strict=True)]
    return {"spearman": round(spearmanr(pairs).statistic, 3), "trial_and_full_ap": pairs}


def against_named(project: Project) -> Figures:
    """Each named model at each searched size, for as long as a finalist and its ancestors."""
    plan = make_plan(project)
    assert isinstance(plan.search, Space)
    base, trial, finalist = (
        step.recipe.minutes or 0 for step in (plan.train, plan.search.base, plan.finalists)
    )
    minutes = round(ALL_CORES * base + trial + finalist, 2)
    settings = _fast_enough(project, plan.train, sorted(plan.search.choices["size"]))
    runs = _from_scratch(project, list(settings.values()), minutes)
    ours, named = _timed(project, dict(zip(settings, runs, strict=True)))
    line = pareto(named)
    times, aps = np.log([p["latency_ms"] for p in line]), [p["ap"] for p in line]
    for point in ours:
        point["dominated"] = point not in pareto([*named, point])
        # Against the line between the named models, which flatters them.
        there = np.interp(math.log(point["latency_ms"]), times, aps, right=math.nan)
        point["over_the_line"] = None if math.isnan(there) else round(point["ap"] - float(there), 4)
    return {"minutes": minutes, "frontier": ours, "named": named}


def _fast_enough(project: Project, base: Layers, sizes: Sequence[int]) -> dict[str, Figures]:
    """A named model that is clearly slower than the whole frontier can dominate none of it."""
    params, classes = project.params, len(Dataset(project.dataset).classes)
    stopwatch = Stopwatch(base, classes, params.release, params.timing)

    def latency(settings: Figures) -> float:
        return stopwatch.time(base.then(settings, "")).median_ms

    limit = 1.1 * latency(read_json(project.reports / "frontier.json")[-1]["settings"])
    found = {}
    for model in MODELS:
        for size in sizes:
            if latency(settings := {"model": model, "size": size}) > limit:
                break
            found[f"{model} {size} px"] = settings
    return found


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
            "random": partial(against_random, project_of(data), stages),
            "ranks": partial(ranks, project_of(data)),
            "named": partial(against_named, project_of(data)),
        }
        for part, measure in others.items():
            if not parts or part in parts:
                case(f"search-{data}-{part}", measure)


if __name__ == "__main__":
    typer.run(main)
