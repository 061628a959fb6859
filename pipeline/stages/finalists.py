"""Train the best trials for longer. The base detector is also a finalist, unchanged."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.config.search_space import Space, without
from pipeline.config.table import Table
from pipeline.project.folder import Project
from pipeline.project.plan import make_plan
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


def run(project: Project) -> None:
    plan, params, trials = make_plan(project), project.params, read_trials(project.search)
    if isinstance(plan.search, Space):  # a continued study may have varied what is now held
        trials = [t for t in trials if plan.search.without_held(t.settings) == t.settings]
    chosen = choose_finalists(trials, params.finalists.count, params.latency_budget_ms)
    base = params.model.name
    lines = [{"name": base, "settings": {}, **read_json(project.trained / RUN)}]
    shutil.rmtree(project.finalists, ignore_errors=True)
    with staged_folder(project.finalists, "finalists.json") as folder:
        shutil.copytree(project.trained, folder / base)
        if isinstance(plan.search, Table):  # its rows are fully trained already
            for trial in chosen:
                shutil.copytree(_model(project, trial), folder / trial.name)
        elif chosen:
            earlier = _trained_earlier(project, plan.finalists, trials, chosen)
            if not (chosen := _train(project, plan.finalists, chosen, folder)):
                raise UserError("Every finalist failed. Change `finalists` in params.yaml.")
            chosen += _train(project, plan.finalists, earlier, folder) if earlier else []
            jobs = {_continuation(project, plan.finalists, t)[2]: t.name for t in chosen}
            write_state(folder, project.storage, jobs)
            chosen = [replace(trial, settings=_settings(project, trial)) for trial in chosen]
        lines += [{"name": t.name, "settings": t.settings, "run_id": t.run_id} for t in chosen]
        write_json(folder / "finalists.json", lines)
    say(f"Wrote {len(lines)} finalists to {project.finalists}")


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
        try:
            say(f"{tracked.name}: {headline(tracked.job.metrics())}")
        except UserError as error:
            say(f"{tracked.name} failed, and is left out: {error}")
            say("To try it again: dvc repro -f -s finalists && dvc repro")
            continue
        trial.run_id = run_id
        tracked.job.fetch_model(out / trial.name)
        apply_nms(out / trial.name, tracked.config.recipe, project.dataset)
        trained.append(trial)
    return trained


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
