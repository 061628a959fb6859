"""Runs the rows of a table as a study."""

import json
from pathlib import Path

from pipeline.config.table import Table
from pipeline.search.output import write_output
from pipeline.search.study import Study, StudyContext
from pipeline.search.trials import Trial
from pipeline.search.tuner import run_rounds
from pipeline.tables.text import render, summarise
from pipeline.training.job import TrainingJob
from scnet.errors import UserError
from scnet.progress import progress


def run_table(table: Table, context: StudyContext, out: Path) -> None:
    """Train every row from scratch, once for each seed, and print the table."""
    rows = [(row.name, context.key_settings(row.config)) for row in table.rows]
    study = Study(context, table.title, rows, table.base)
    wanted = {name for name, _, _ in table.runs()}
    study.state.trials = [trial for trial in study.trials if trial.status == "complete"]

    def missing() -> list[str]:
        return sorted(wanted - {trial.name for trial in study.trials if trial.status != "waiting"})

    def next_round(slots: int) -> list[tuple[Trial, TrainingJob]]:
        jobs: list[tuple[Trial, TrainingJob]] = []
        for name, row, config in table.runs():
            if name in missing() and len(jobs) < slots:
                trial = Trial(name, row.settings | {"seed": config.recipe.seed})
                study.add(trial, config)
                if trial.status == "waiting":
                    jobs.append((trial, study.job(trial, config, start=None)))
                    jobs[-1][1].reopen()
        return jobs

    if missing():
        with progress(table.title, len(wanted)) as bar:
            run_rounds(study, next_round, lambda n: bar.update(len(wanted) - len(missing()) + n))
    if failed := [trial for trial in study.trials if trial.status == "failed"]:
        study.runs.fail()
        raise UserError(
            f"{failed[0].name} failed: {failed[0].error}. The finished runs are kept for a rerun."
        )
    summary = summarise(table, study.trials)
    text = render(summary)
    files = {"table.md": text, "table.json": json.dumps(summary, indent=2) + "\n"}
    write_output(study, study.trials, files, out)
    print(text)
