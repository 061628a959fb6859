"""Chooses the next trial: the preset's guesses, and then what Optuna's NSGA-II breeds from them.

NSGA-II crosses two of the best trials and mutates a few settings. A sampler that drew every setting
afresh would give networks too unlike the base detector to inherit its weights.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from pipeline.config.search_space import Space
from pipeline.search.effective import effective_changes
from pipeline.search.trials import Trial
from scnet.errors import UserError

ATTEMPTS = 200  # draws that gave nothing new before the space counts as exhausted
PARENTS = 4  # how many of the best trials breed
_UNCHANGED = ""  # the choice that keeps the base detector's value
_WORST = 1e9


def propose(
    space: Space, trials: Sequence[Trial], budget_ms: float | None = None
) -> dict[str, Any] | None:
    """The settings of a run that is not among `trials`, or None if none can be found."""
    tried = [space.config(trial.settings).values() for trial in trials]
    for settings in map(space.without_held, _candidates(space, trials, budget_ms)):
        try:
            if space.config(changes := effective_changes(space, settings)).values() not in tried:
                return changes
        except UserError:  # choices that are each valid, but not together
            continue
    return None


class _Sampler(optuna.samplers.NSGAIISampler):
    """Breeds from all results so far. A study is too short to wait for whole generations."""

    def get_trial_generation(self, study: optuna.Study, trial: FrozenTrial) -> int:
        return 1

    def get_population(self, study: optuna.Study, generation: int) -> list[FrozenTrial]:
        return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def _candidates(
    space: Space, trials: Sequence[Trial], budget_ms: float | None
) -> Iterator[dict[str, Any]]:
    yield from space.initial_points
    if not (genes := _genes(space, trials)):
        return
    seed = (space.base.recipe.seed + len(trials)) % 2**32
    rate = min(space.changes / len(genes), 0.5)
    study = optuna.create_study(
        directions=["maximize"] if budget_ms else ["maximize", "minimize"],
        sampler=_Sampler(population_size=PARENTS, mutation_prob=rate, seed=seed),
    )
    results = [trial for trial in trials if trial.status not in ("waiting", "failed")]
    unknown = Trial("base", {}, latency_ms=_WORST)  # a crossover needs two parents
    for trial in results + [unknown] * (2 - len(results)):
        study.add_trial(_as_optuna(trial, genes, budget_ms))
    for attempt in range(ATTEMPTS):
        if attempt == ATTEMPTS // 2:  # all that is near the best trials has been tried
            study.sampler = optuna.samplers.RandomSampler(seed)
        drawn = study.ask(genes).params
        yield {key: json.loads(text) for key, text in drawn.items() if text != _UNCHANGED}


def _genes(space: Space, trials: Sequence[Trial]) -> dict[str, BaseDistribution]:
    """Each setting's choices as text, with any other value that a guess has given it."""
    genes: dict[str, BaseDistribution] = {}
    free: dict[str, list[Any]] = {"model": []} | space.without_held(space.choices)
    for key, choices in free.items():
        values = [*choices[1:], *(trial.settings[key] for trial in trials if key in trial.settings)]
        if texts := dict.fromkeys(map(json.dumps, values)):
            genes[key] = CategoricalDistribution([_UNCHANGED, *texts])
    return genes


def _as_optuna(
    trial: Trial, genes: dict[str, BaseDistribution], budget_ms: float | None
) -> FrozenTrial:
    """With a latency budget, AP is the only objective and latency is a constraint."""
    (latency_ms, ap), own = trial.point, trial.settings
    return create_trial(
        params={key: json.dumps(own[key]) if key in own else _UNCHANGED for key in genes},
        distributions=genes,
        values=[ap] if budget_ms else [ap, latency_ms],
        constraints={"latency": latency_ms - budget_ms} if budget_ms else None,
    )
