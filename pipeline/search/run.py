"""Runs a search until its budget of trials or minutes is spent."""

from pathlib import Path

from pipeline.config.search_space import Space
from pipeline.search.effective import effective_space
from pipeline.search.output import write_output
from pipeline.search.sampler import propose
from pipeline.search.selection import halfway_floor
from pipeline.search.study import Study, StudyContext
from pipeline.search.trials import Trial
from pipeline.training.job import TrainingJob
from scnet.errors import UserError
from scnet.files import digest
from scnet.model.card import WEIGHTS
from scnet.progress import progress, say

# Candidates over the latency budget are not trained, and do not count as trials. The search gives
# up after this many of them for each trial in `search.trials`.
REFUSALS_PER_TRIAL = 3


def run_search(space: Space, context: StudyContext, base: Path, out: Path) -> None:
    """Try changes to the trained model `base`, whose weights each trial inherits."""
    params, limit = context.params, context.params.latency_budget_ms
    weights = digest((base / WEIGHTS).read_bytes())
    identity = (space.choices, space.initial_points, space.changes, space.rate, weights)
    title = f"search {params.search.preset}"
    study = Study(context, title, identity, space.base, latency_budget_ms=limit)

    def next_round(slots: int) -> list[tuple[Trial, TrainingJob]]:
        """Proposes new trials only for the slots that interrupted ones leave free."""
        while (count := len(_waiting(study))) < slots and _spent(study, count) < 1:
            if (settings := propose(space, study.trials, limit)) is None:
                break
            trial = Trial(_free_name(study), settings, space.values(settings))
            study.add(trial, space.trial(settings), limit)
        return [(trial, job_of(trial)) for trial in _waiting(study)]

    def job_of(trial: Trial) -> TrainingJob:
        floor = halfway_floor(study.trials, trial.point[0])
        return study.job(trial, space.trial(trial.settings), base, floor)

    if _waiting(study) or _spent(study) < 1:
        from pipeline.search.tuner import run_rounds  # Tune takes seconds to import

        space = effective_space(space)
        with progress("Searching", 1.0) as bar:
            run_rounds(study, next_round, lambda done: bar.update(_spent(study, done)))
    _check_results(study)
    write_output(study, _within_budget(study.trials, params.search.trials), {}, out)


def _waiting(study: Study) -> list[Trial]:
    return [trial for trial in study.trials if trial.status == "waiting"]


def _spent(study: Study, running: float = 0) -> float:
    """How much of the budget is used, from 0 to 1: of trials or of minutes, whichever is more."""
    statuses, params = [trial.status for trial in study.trials], study.context.params
    refused = statuses.count("over budget")
    trained = len(statuses) - refused - statuses.count("waiting") + running
    used = [
        (max(trained, refused / REFUSALS_PER_TRIAL), params.search.trials),
        (study.state.seconds / 60, params.search.minutes),
    ]
    return min(max(amount / of if of else 1.0 for amount, of in used if of is not None), 1.0)


def _within_budget(trials: list[Trial], budget: int | None) -> list[Trial]:
    """The first `budget` trials. An earlier run of the study may have trained more."""
    trained = [place for place, trial in enumerate(trials) if trial.status != "over budget"]
    return trials if budget is None or len(trained) <= budget else trials[: trained[budget]]


def _free_name(study: Study) -> str:
    taken = {trial.name for trial in study.trials}
    names = (f"trial-{number:02}" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)


def _check_results(study: Study) -> None:
    statuses, params = [trial.status for trial in study.trials], study.context.params
    refused = [trial for trial in study.trials if trial.status == "over budget"]
    timed = [trial for trial in study.trials if trial.latency_ms]
    if refused and len(refused) == len(timed):
        nearest = min(refused, key=lambda trial: trial.point)
        say(
            f"No candidate fits the budget of {params.latency_budget_ms:g} ms. "
            f"The nearest is {nearest.name}, at {nearest.point[0]:.2f} ms."
        )
    elif "failed" in statuses and "complete" not in statuses:
        error = next(trial.error for trial in study.trials if trial.error)
        study.runs.fail()
        study.state.folder.remove()  # the cause is not the trials, so a rerun tries them again
        raise UserError(f"Every trial failed. The first: {error}")
    elif params.search.trials and len(refused) >= REFUSALS_PER_TRIAL * params.search.trials:
        say(f"The search ends early: {len(refused)} candidates were over the latency budget.")
