"""Chooses the next trial. After the initial points, it alternates crossover and mutation.

A mutation changes a few settings of a trial on the frontier, to values that Optuna picks. Sampling
all settings at once would give networks too unlike the base detector to inherit its weights.
"""

import json
import random
from collections.abc import Iterator, Sequence
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution

from pipeline.config.search_space import Space
from pipeline.search.crossover import promising_crossovers
from pipeline.search.selection import frontier
from pipeline.search.trials import Trial
from scnet.errors import UserError

ATTEMPTS = 200  # draws that gave nothing new before the space counts as exhausted
STARTUP_TRIALS = 5  # results that Optuna needs before it prefers some choices to others


def propose(
    space: Space, trials: Sequence[Trial], budget_ms: float | None = None
) -> dict[str, Any] | None:
    """The settings of a run that is not among `trials`, or None if none can be found."""
    tried = [space.config(trial.settings).values() for trial in trials]
    for settings in map(space.without_held, _candidates(space, trials, budget_ms)):
        try:
            if space.config(settings).values() not in tried:
                return settings
        except UserError:  # choices that are each valid, but not together
            continue
    return None


def _candidates(
    space: Space, trials: Sequence[Trial], budget_ms: float | None
) -> Iterator[dict[str, Any]]:
    yield from space.initial_points
    seed = (space.base.recipe.seed + len(trials)) % 2**32
    rng = random.Random(seed)
    parents = _parents(trials)
    if len(trials) % 2:
        children = promising_crossovers(trials, parents, budget_ms, rng)
        yield from (_changes_only(space, child) for child in children)
    distributions: dict[str, Any] = {
        key: CategoricalDistribution([json.dumps(choice) for choice in choices])
        for key, choices in space.without_held(space.choices).items()
        if len(choices) > 1
    }
    study = _study(distributions, trials, seed)
    for attempt in range(ATTEMPTS):
        if attempt == ATTEMPTS // 10:  # Optuna's favourites have all been tried
            study.sampler = optuna.samplers.RandomSampler(seed)
        keys = rng.sample(list(distributions), min(space.changes, len(distributions)))
        drawn = study.ask({key: distributions[key] for key in keys}).params
        settings = rng.choice(parents) | {key: json.loads(text) for key, text in drawn.items()}
        yield _changes_only(space, settings)


def _parents(trials: Sequence[Trial]) -> list[dict[str, Any]]:
    """The frontier so far. While nothing fits the latency budget, the fastest candidate."""
    if best := frontier([trial for trial in trials if trial.status == "complete"]):
        return [trial.settings for trial in best]
    timed = [trial for trial in trials if trial.status == "over budget"]
    return [min(timed, key=lambda trial: trial.point).settings] if timed else [{}]


def _changes_only(space: Space, settings: dict[str, Any]) -> dict[str, Any]:
    model = {key: value for key, value in settings.items() if key == "model"}
    base = space.config(model)
    one_batch = settings.get("mini_batches", base.recipe.mini_batches) == 1
    free = "mini_batches" in space.choices
    if settings.get("model.norm") == "cmbn" != base.spec.norm and one_batch and free:
        settings = settings | {"mini_batches": 2}  # with one mini-batch, CmBN equals BatchNorm
    return model | {k: v for k, v in settings.items() if k != "model" and v != base.value(k)}


def _study(distributions: dict[str, Any], trials: Sequence[Trial], seed: int) -> optuna.Study:
    """An in-memory Optuna study of latency and AP, rebuilt from `trials`."""
    sampler = optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=STARTUP_TRIALS, multivariate=False
    )
    study = optuna.create_study(directions=["minimize", "maximize"], sampler=sampler)
    for trial in trials:
        if trial.status in ("waiting", "failed"):
            continue
        drawn = {key: json.dumps(trial.values[key]) for key in distributions}
        # An initial point may hold a value that is not among the choices.
        known = {k: d for k, d in distributions.items() if drawn[k] in d.choices}
        study.add_trial(
            optuna.trial.create_trial(
                params={key: drawn[key] for key in known}, distributions=known, values=trial.point
            )
        )
    return study
