"""Writes the output folder of a finished study."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pipeline.project.shared_state import write_state
from pipeline.search.state import FORMAT_VERSION, STUDY
from pipeline.search.study import Study
from pipeline.search.trials import Trial, write_trials
from scnet.files import staged_folder, write_json


def write_output(
    study: Study, trials: Sequence[Trial], files: Mapping[str, str], out: Path
) -> None:
    """Write `trials`, their models and the text `files`, and end the study's MLflow run."""
    run_id = study.runs.flush()
    study.state.first_run_id = study.state.first_run_id or run_id
    summary = {
        "format_version": FORMAT_VERSION,
        "run_id": run_id,
        "first_run_id": study.state.first_run_id,
        "runtime": study.context.params.release.format,
        "hardware": next((trial.hardware for trial in trials if trial.hardware), None),
        "seconds": round(study.state.seconds, 1),
    }
    study.state.save()
    with staged_folder(out, STUDY) as folder:
        write_trials(folder, ended := [trial for trial in trials if trial.status != "waiting"])
        write_json(folder / STUDY, summary)
        (folder / "models").mkdir()
        for trial in trials:
            if trial.status == "complete":
                (study.state.folder / trial.name / "model").fetch(folder / "models" / trial.name)
        jobs = {
            f"{study.name}/{t.name}": f"models/{t.name}" if t.status == "complete" else None
            for t in ended
        }
        state = f"{study.name}/{STUDY}", study.state.content(ended)
        write_state(folder, study.context.storage, jobs, state)
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8")
    study.runs.finish([out / name for name in ("trials.json", *files)])
