"""Train the best trials for longer, and the accurate model. The base detector is a finalist too."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.budget.pace import Pace
from pipeline.cluster.connection import connected
from pipeline.config.search_space import Space, without
from pipeline.config.table import Table
from pipeline.project.allocation import Allocation
from pipeline.project.folder import Project
from pipeline.project.plan import Plan, make_plan, shipped_start
from pipeline.project.shared_state import write_state
from pipeline.search.selection import choose_finalists
from pipeline.search.trials import Trial, read_trials
from pipeline.training.job import TrainingJob, job_key
from pipeline.training.rescore import apply_nms
from pipeline.training.tracked import RUN, TrackedJob, train_tracked
from scnet.config.run_config import RunConfig
from scnet.errors import UserError
from scnet.files import read_json, staged_folder, write_json
from scnet.progress import say
from scnet.training.headline import headline
from scnet.training.run import Run
from scnet.training.schedule import SMALLEST_SCALE

Line = dict[str, Any]  # of finalists.json
Jobs = dict[str, str | None]  # each job's name in the storage, and its model's folder


def run(project: Project) -> None:
    plan, trained = make_plan(project), read_json(project.trained / RUN)
    allocation = plan.allocation or Allocation()
    pace, notes = Pace(project, allocation, trained["run_id"]), list(allocation.notes)
    lines = [{"name": plan.train.model, "settings": {}, **trained, **_sizes(allocation.sizes)}]
    jobs: Jobs = {}
    shutil.rmtree(project.finalists, ignore_errors=True)
    with staged_folder(project.finalists, "finalists.json") as folder, ExitStack() as ray:
        shutil.copytree(project.trained, folder / plan.train.model)
        if plan.accurate:  # one start of Ray serves both kinds of training
            ray.enter_context(connected())
        else:
            plan = replace(plan, finalists=_paced(plan.finalists, pace.factor("finalists")))
        lines += _from_trials(project, plan, folder, jobs)
        if plan.accurate:
            config = _paced(plan.accurate, pace.factor("accurate"))
            if line := _accurate(project, config, folder, jobs):
                lines.append(line | _sizes(allocation.accurate_sizes))
            else:
                notes.append(f"{config.model} was left out, since its training failed.")
        if plan.allocation:
            seconds = round(allocation.seconds["release"] * pace.factor("release"))
            write_json(folder / "plan.json", {"release_seconds": seconds})
            write_json(folder / "notes.json", notes)
        if jobs := jobs | pace.memo.jobs:
            write_state(folder, project.storage, jobs)
        write_json(folder / "finalists.json", lines)
    say(f"Wrote {len(lines)} finalists to {project.finalists}")


def _sizes(sizes: tuple[int, ...]) -> Line:
    return {"sizes": sizes} if sizes else {}


def _paced(config: RunConfig, factor: float) -> RunConfig:
    if factor == 1 or not config.recipe.minutes:
        return config
    return config.then({"minutes": round(config.recipe.minutes * factor, 3)}, "minutes")


def _from_trials(project: Project, plan: Plan, out: Path, jobs: Jobs) -> list[Line]:
    trials, params = read_trials(project.search), plan.params
    if isinstance(plan.search, Space):  # a continued study may have varied what is now held
        trials = [t for t in trials if plan.search.without_held(t.settings) == t.settings]
        trials = [t for t in trials if not _is_covered(plan, t)] or trials
    chosen = choose_finalists(trials, params.finalists.count or 0, params.latency_budget_ms)
    if isinstance(plan.search, Table):  # its rows are fully trained already
        for trial in chosen:
            shutil.copytree(_model(project, trial), out / trial.name)
    elif chosen:
        earlier = _trained_earlier(project, plan.finalists, trials, chosen)
        if not (chosen := _train(project, plan.finalists, chosen, out)):
            raise UserError("Every finalist failed. Change `finalists` in params.yaml.")
        chosen += _train(project, plan.finalists, earlier, out) if earlier else []
        jobs |= {_continuation(project, plan.finalists, t)[2]: t.name for t in chosen}
        chosen = [replace(trial, settings=_settings(project, trial)) for trial in chosen]
    return [{"name": t.name, "settings": t.settings, "run_id": t.run_id} for t in chosen]


def _is_covered(plan: Plan, trial: Trial) -> bool:
    """Whether the base detector is this network, and has trained at this size for longer."""
    if not (plan.allocation and plan.train.recipe.multi_scale):
        return False
    own, base = plan.finalists.then(trial.settings, trial.name), plan.finalists
    scale = (own.recipe.size or 1) / (base.recipe.size or 1)
    return own.spec == base.spec and SMALLEST_SCALE <= scale <= 1


def _accurate(project: Project, config: RunConfig, out: Path, jobs: Jobs) -> Line | None:
    """None if it failed, as it does on a node that cannot get the encoder."""
    run = Run(project.dataset, config.spec, config.recipe, shipped_start(config))
    name = f"runs/{job_key(run, project.storage)}"
    tracked = TrackedJob(config.model, config, TrainingJob.of(run, name, project.storage))
    (run_id,) = train_tracked(project, config.model, [tracked])
    if not _collect(project, tracked, out / config.model):
        return None
    jobs[name] = config.model
    return {"name": config.model, "settings": {"model": config.model}, "run_id": run_id}


def _trained_earlier(
    project: Project, base: RunConfig, trials: list[Trial], chosen: list[Trial]
) -> list[Trial]:
    """Finalists of earlier runs of this study. Keeping them means more trials never do harm."""

    def is_trained(trial: Trial) -> bool:
        _, _, name = _continuation(project, base, trial)
        return (project.storage.state / name / "model").is_whole()

    return [t for t in trials if t.status == "complete" and t not in chosen and is_trained(t)]


def _train(project: Project, base: RunConfig, trials: list[Trial], out: Path) -> list[Trial]:
    """Returns those that did not fail. The jobs are kept, so a later run does not repeat them."""
    runs, trained = [], []
    for trial in trials:
        config, run, name = _continuation(project, base, trial)
        job = TrainingJob.of(run, name, project.storage)
        runs.append(TrackedJob(f"finalist {trial.name}", config, job))
    run_ids = train_tracked(project, "finalists", runs, _study(project)["run_id"])
    for trial, tracked, run_id in zip(trials, runs, run_ids, strict=True):
        if _collect(project, tracked, out / trial.name):
            trial.run_id = run_id
            trained.append(trial)
    return trained


def _collect(project: Project, tracked: TrackedJob, out: Path) -> bool:
    """Put the model of a job that has ended into `out`, or say why it failed."""
    try:
        say(f"{tracked.name}: {headline(tracked.job.metrics())}")
    except UserError as error:
        say(f"{tracked.name} failed, and is left out: {error}")
        say("To try it again: dvc repro -f -s finalists && dvc repro")
        return False
    tracked.job.fetch_model(out)
    apply_nms(out, tracked.config.recipe, project.dataset)
    return True


def _continuation(project: Project, base: RunConfig, trial: Trial) -> tuple[RunConfig, Run, str]:
    """The run that continues from a trial's weights, and its job's name in the storage."""
    config = base.then(_settings(project, trial), trial.name)
    run = Run(project.dataset, config.spec, config.recipe, _model(project, trial))
    origin = _study(project).get("first_run_id") or _study(project)["run_id"]  # same in a clone
    return config, run, f"finalists/{job_key(run, project.storage, origin)}"


def _settings(project: Project, trial: Trial) -> dict[str, Any]:
    """The trial's settings, less those that the user has set for all finalists."""
    return without(trial.settings, project.params.finalists.overrides)


def _study(project: Project) -> dict[str, Any]:
    return read_json(project.search / "study.json")


def _model(project: Project, trial: Trial) -> Path:
    return project.search / "models" / trial.name
