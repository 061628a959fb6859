"""Train the best trials at full length. The base detector joins them as it is."""

import shutil
from pathlib import Path
from typing import Any

from pipeline.cluster import connected
from pipeline.installed import training_code
from pipeline.layers import Layers
from pipeline.plan import make_plan
from pipeline.project import Project
from pipeline.search.selection import choose_finalists
from pipeline.search.table import Table
from pipeline.search.trials import Trial, read_trials
from pipeline.tracked import train_tracked
from scnet.files import digest, read_json, staged_folder, write_json
from scnet.progress import say
from scnet.training.run import Run

Entry = tuple[Path, dict[str, Any]]  # a model folder, and its line of finalists.json


def run(project: Project) -> None:
    plan = make_plan(project)
    trials = choose_finalists(read_trials(project.search), project.params.finalists.count)
    base_run = read_json(project.trained / "run.json")["run_id"]
    entries = [_entry(project.trained, project.params.model.name, {}, base_run)]
    if isinstance(plan.search, Table):  # its rows ran at full length
        entries += [_entry(_model(project, t), t.name, t.settings, t.run_id) for t in trials]
    elif trials:
        with connected():
            entries += [_train(project, plan.finalists, trial) for trial in trials]
    shutil.rmtree(project.finalists, ignore_errors=True)
    with staged_folder(project.finalists, "finalists.json") as folder:
        for model, line in entries:
            shutil.copytree(model, folder / line["name"])
        write_json(folder / "finalists.json", [line for _, line in entries])
    say(f"Wrote {len(entries)} finalists to {project.finalists}")


def _train(project: Project, base: Layers, trial: Trial) -> Entry:
    """Go on from the trial's weights. The result is kept, so a later run does not repeat it."""
    layers, start = base.then(trial.settings, trial.name), _model(project, trial)
    parent = read_json(project.search / "study.json")["run_id"]
    fingerprint = Run(project.dataset, layers.spec, layers.recipe, start).fingerprint
    kept = project.state / "finalists" / digest(fingerprint, training_code(), parent)
    if not (kept / "run.json").exists():
        name = f"finalist {trial.name}"
        run_id = train_tracked(project, name, layers, project.dataset, start, kept, parent)
        write_json(kept / "run.json", {"run_id": run_id})
    return _entry(kept, trial.name, trial.settings, read_json(kept / "run.json")["run_id"])


def _model(project: Project, trial: Trial) -> Path:
    return project.search / "models" / trial.name


def _entry(model: Path, name: str, settings: dict[str, Any], run_id: str | None) -> Entry:
    return model, {"name": name, "settings": settings, "run_id": run_id}
