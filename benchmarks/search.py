"""The default pipeline on real data, beside random search and the named models.

python -m benchmarks.search [--data NAME]... [PART...]

The parts are pipeline, random, ranks and named.
"""

import math
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.stats import spearmanr

from benchmarks.harness import CORES, WORK, Figures, case, source
from benchmarks.rivals import SHARE, random_settings, side_by_side
from pipeline.config.params import Timing
from pipeline.config.search_space import Space, read_space
from pipeline.frontier import hypervolume, pareto
from pipeline.latency.candidate_timer import CandidateTimer
from pipeline.latency.timing import time_models
from pipeline.project.folder import Project
from pipeline.project.installed import use_own_commands
from pipeline.project.plan import make_plan
from scnet.config.presets import load_preset
from scnet.config.run_config import RunConfig
from scnet.data.shards import Dataset
from scnet.files import read_json
from scnet.model.spec import MODELS
from scnet.training.run import Run

DATASETS = ("bccd", "chess", "aquarium")
SEARCHING = ("train", "search", "finalists")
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
    params = project.root / "params.yaml"  # its rivals start from scratch, so it does too
    params.write_text(params.read_text().replace("from: pretrained", "from: scratch"))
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
        | {"latency_again": again("bench", point["uri"])["paced_ms"]}
        for point in read_json(project.reports / "frontier.json")
    ]
    seconds = {name: round(end - stages[name]) for name, end in zip(stages, ends, strict=True)}
    steps = read_json(project.trained / "metrics.json")["steps"]  # how fast the machine was
    whole = round(ends[-1] - started)
    return {"seconds": whole, "stages": seconds, "base_steps": steps, "points": points}


def _from_scratch(project: Project, settings: Sequence[Figures], minutes: float) -> list[Figures]:
    base = make_plan(project).train.then({"minutes": minutes}, "")
    return _train(project, [base.then(own, "") for own in settings])


def _train(
    project: Project, layers: Sequence[RunConfig], start: Path | None = None
) -> list[Figures]:
    runs = [Run(project.dataset, own.spec, own.recipe, start) for own in layers]
    return side_by_side(f"search-{project.root.name}-rival", runs)


def _latency_of(project: Project) -> Callable[[Figures], float]:
    """Times the base detector with some settings changed, as a multiple of its own latency."""
    base, params = make_plan(project).train, project.params
    classes = len(Dataset(project.dataset).classes)
    stopwatch = CandidateTimer(base, classes, params.release, params.timing)
    own = stopwatch.time(base).paced_ms
    return lambda settings: stopwatch.time(base.then(settings, "")).paced_ms / own


def _timed(project: Project, rivals: dict[str, Figures]) -> tuple[list[Figures], list[Figures]]:
    """The project's frontier and its rivals, all timed in turns."""
    ours = read_json(project.reports / "frontier.json")
    both: list[Figures] = [
        *ours,
        *(run | {"name": name} for name, run in rivals.items() if "model" in run),
    ]
    latencies = time_models([project.root / point["model"] for point in both], Timing(), 20)
    points = [
        {"name": point["name"], "ap": round(point["ap"], 4), "latency_ms": round(own.paced_ms, 3)}
        for point, own in zip(both, latencies, strict=True)
    ]
    return points[: len(ours)], points[len(ours) :]


def _random_search(project: Project, seconds: float) -> tuple[list[Figures], list[Figures], float]:
    """The settings, runs and time of a search that gets at least twice `seconds`.

    Each run is as long as a finalist. One too slow to count is drawn again, at no charge.
    """
    plan = make_plan(project)
    minutes = plan.finalists.recipe.minutes or 0
    rounds = math.ceil(2 * seconds / (60 * minutes))

    def draw() -> Figures:
        space = read_space(load_preset("search", project.params.search.preset), "", plan.train)
        latency = _latency_of(project)
        counting = (own for own in random_settings(space) if latency(own) < SLOWEST)
        return {"settings": list(islice(counting, rounds * SHARE.count))}

    settings = case(f"search-{project.root.name}-drawn", draw)["settings"]
    return settings, _from_scratch(project, settings, minutes), rounds * 60 * minutes


def against_random(project: Project, seconds: float) -> Figures:
    """Random search is charged for its training alone, and ours for all of its stages."""
    _, runs, their_seconds = _random_search(project, seconds)
    ours, theirs = _timed(project, {str(number): run for number, run in enumerate(runs)})
    slowest = SLOWEST * read_json(project.search / "trials.json")[0]["latency_ms"]
    return {
        "seconds": [seconds, their_seconds],
        "hypervolume": [round(hypervolume(side, slowest), 3) for side in (ours, theirs)],
        "slowest_ms": slowest,
        "frontiers": [ours, pareto(theirs)],
    }


def ranks(project: Project, seconds: float) -> Figures:
    """How the search's own short trials rank the runs of the random search."""
    space = make_plan(project).search
    assert isinstance(space, Space)
    settings, runs, _ = _random_search(project, seconds)
    trials = _train(project, [space.trial(own) for own in settings], project.trained)
    both = zip(trials, runs, strict=True)
    pairs = [(trial["ap"], run["ap"]) for trial, run in both if "error" not in trial | run]
    return {"spearman": round(spearmanr(pairs).statistic, 3), "trial_and_full_ap": pairs}


def against_named(project: Project) -> Figures:
    """Each named model at each searched size, for as long as a finalist and its ancestors."""
    plan = make_plan(project)
    assert isinstance(plan.search, Space)
    base, trial, finalist = (
        step.recipe.minutes or 0 for step in (plan.train, plan.search.base, plan.finalists)
    )
    minutes = round(ALL_CORES * base + trial + finalist, 2)
    settings = _fast_enough(project, sorted(plan.search.choices["size"]))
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


def _fast_enough(project: Project, sizes: Sequence[int]) -> dict[str, Figures]:
    """A named model that is clearly slower than the whole frontier can dominate none of it."""
    latency = _latency_of(project)
    limit = 1.2 * latency(read_json(project.reports / "frontier.json")[-1]["settings"])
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
        seconds = sum(stages[name] for name in SEARCHING)
        others = {
            "random": partial(against_random, project_of(data), seconds),
            "ranks": partial(ranks, project_of(data), seconds),
            "named": partial(against_named, project_of(data)),
        }
        for part, measure in others.items():
            if not parts or part in parts:
                case(f"search-{data}-{part}", measure)


if __name__ == "__main__":
    typer.run(main)
