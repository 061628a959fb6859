"""Train the best trials at full length. The base detector joins them as it is."""

import shutil
from pathlib import Path

from pipeline.installed import training_code
from pipeline.job import Job
from pipeline.layers import Layers
from pipeline.plan import make_plan
from pipeline.project import Project
from pipeline.search.selection import choose_finalists
from pipeline.search.table import Table
from pipeline.search.trials import Trial, read_trials
from pipeline.tracked import RUN, Tracked, train_tracked
from scnet.files import digest, read_json, staged_folder, write_json
from scnet.progress import say
from scnet.training.run import Run


def run(project: Project) -> None:
    plan, base = make_plan(project), project.params.model.name
    trials = choose_finalists(read_trials(project.search), project.params.finalists.count)
    lines = [{"name": base, "settings": {}, **read_json(project.trained / RUN)}]
    shutil.rmtree(project.finalists, ignore_errors=True)
    with staged_folder(project.finalists, "finalists.json") as folder:
        shutil.copytree(project.trained, folder / base)
        if isinstance(plan.search, Table):  # its rows ran at full length
            for trial in trials:
                shutil.copytree(_model(project, trial), folder / trial.name)
        elif trials:
            _train(project, plan.finalists, trials, folder)
        lines += [{"name": t.name, "settings": t.settings, "run_id": t.run_id} for t in trials]
        write_json(folder / "finalists.json", lines)
    say(f"Wrote {len(lines)} finalists to {project.finalists}")


def _train(project: Project, base: Layers, trials: list[Trial], out: Path) -> None:
    """Go on from each trial's weights. The jobs are kept, so a later run does not repeat them."""
    parent, runs = read_json(project.search / "study.json")["run_id"], []
    for trial in trials:
        layers = base.then(trial.settings, trial.name)
        run = Run(project.dataset, layers.spec, layers.recipe, _model(project, trial))
        name = f"finalists/{digest(run.fingerprint, training_code(), parent)}"
        runs.append(Tracked(f"finalist {trial.name}", layers, Job.of(run, name, project.storage)))
    run_ids = train_tracked(project, "finalists", runs, parent)
    for trial, tracked, run_id in zip(trials, runs, run_ids, strict=True):
        trial.run_id = run_id
        tracked.job.fetch_model(out / trial.name)


def _model(project: Project, trial: Trial) -> Path:
    return project.search / "models" / trial.name
