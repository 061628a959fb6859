"""A search preset: the settings that may vary, their choices, and the initial points."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from scnet.config.run_config import RunConfig
from scnet.errors import UserError
from scnet.settings import parse


@dataclass(frozen=True)
class _Multiples:
    times: tuple[float, ...]


@dataclass(frozen=True)
class _Preset:
    space: dict[str, list[Any] | _Multiples]
    guesses: list[dict[str, Any]] = field(default_factory=list)
    changes: int = 3

    def __post_init__(self) -> None:
        if self.changes < 1 or not self.space:
            raise UserError("a search needs a setting under `space`, and `changes` of 1 or more.")


@dataclass(frozen=True)
class Space:
    base: RunConfig  # a trial with no changes
    choices: dict[str, list[Any]]
    initial_points: list[dict[str, Any]]  # the preset's `guesses`
    changes: int  # how many settings a mutation changes
    rate: float = 1  # the fraction of its `lr` that a trial trains at
    held: tuple[str, ...] = ()  # settings that the user has set, which no trial changes

    def without_held(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return without(settings, self.held)

    def config(self, settings: Mapping[str, Any]) -> RunConfig:
        return self.base.then(settings, "a trial")

    def trial(self, settings: Mapping[str, Any]) -> RunConfig:
        """The config that a trial with these settings really trains with."""
        config = self.config(settings)
        return config.then({"lr": self.rate * config.recipe.lr}, "a trial")

    def values(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        config = self.config(settings)
        return {key: config.value(key) for key in self.choices}


def without(settings: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """`settings` less those that overlap a key, as `model.blocks` and `model.blocks.2` do."""

    def overlap(one: str, other: str) -> bool:
        short, long = sorted((one, other), key=len)
        return one == other or (short != "model" and long.startswith(f"{short}."))

    return {k: v for k, v in settings.items() if not any(overlap(k, key) for key in keys)}


def read_space(values: Mapping[str, Any], where: str, base: RunConfig) -> Space:
    """Every value is applied to `base` here, so a bad one fails before any training."""
    preset = parse(_Preset, values, where)
    try:
        choices = {key: _choices(base, key, given) for key, given in preset.space.items()}
        guesses = [_initial_point(base, guess) for guess in preset.guesses]
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    return Space(base, choices, guesses, preset.changes)


def _initial_point(base: RunConfig, given: Mapping[str, Any]) -> dict[str, Any]:
    """Values are converted to their settings' types, such as 0 to 0.0, to match the choices."""
    config = base.then(settings := base.absolute(given), "guesses")
    return {key: config.model if key == "model" else config.value(key) for key in settings}


def _choices(base: RunConfig, key: str, given: list[Any] | _Multiples) -> list[Any]:
    """The distinct choices, of which the base's own value is always one."""
    if isinstance(given, _Multiples):
        given = [base.times(key, factor) for factor in given.times]
    choices = [base.value(key)]
    for choice in given:
        value = base.then({key: choice}, "space").value(key)
        if value not in choices:
            choices.append(value)
    return choices
