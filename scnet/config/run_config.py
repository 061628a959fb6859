"""A run's settings: a named model, a recipe preset, then overrides. The later one wins."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from scnet.config.presets import dotted, load_preset
from scnet.errors import UserError, suggest
from scnet.files import digest
from scnet.model.spec import STRIDES, ModelSpec, named
from scnet.settings import key_fields
from scnet.training.recipe import Recipe, configure


@dataclass(frozen=True)
class RunConfig:
    model: str
    changes: tuple[tuple[str, Mapping[str, Any]], ...] = ()  # (where it was written, overrides)

    @classmethod
    def of(cls, model: str, recipe: str, root: Path | None = None) -> RunConfig:
        return cls(model).with_recipe(recipe, root)

    def with_recipe(self, name: str, root: Path | None = None) -> RunConfig:
        return self.then(dotted(load_preset("recipe", name, root)), f"conf/recipe/{name}.yaml")

    def then(self, settings: Mapping[str, Any], where: str) -> RunConfig:
        """Add overrides, and check them. The key `model` replaces the named model."""
        if settings.get("epochs") is not None and settings.get("minutes") is not None:
            raise UserError(f"{where}: give epochs or minutes, not both.".removeprefix(": "))
        rest = {key: value for key, value in settings.items() if key != "model"}
        config = RunConfig(str(settings.get("model", self.model)), (*self.changes, (where, rest)))
        _ = config._resolved
        return config

    @cached_property
    def _resolved(self) -> tuple[ModelSpec, Recipe]:
        spec, recipe = named(self.model), Recipe()
        for where, settings in self.changes:
            spec, recipe = configure(spec, recipe, settings, where)
        return spec, recipe

    @property
    def spec(self) -> ModelSpec:
        return self._resolved[0]

    @property
    def recipe(self) -> Recipe:
        return self._resolved[1]

    def network(self) -> str:
        """A digest of the deployed network. Runs that differ only in training have the same one."""
        return digest(key_fields(self.spec.deployed()), self.recipe.size)

    def values(self) -> dict[str, Any]:
        """Every setting by its dotted key."""
        return dotted({"model": asdict(self.spec), **asdict(self.recipe)})

    def key_values(self) -> dict[str, Any]:
        """`values` for a digest, which a new setting at its default does not change."""
        return dotted({"model": key_fields(self.spec), **key_fields(self.recipe)})

    def value(self, key: str) -> Any:
        """One setting. `model.blocks.2` is an item of a list."""
        values = self.values()
        whole, _, index = key.rpartition(".")
        if key in values:
            return listed(values[key])
        items = values.get(whole)
        if isinstance(items, tuple) and index.isdigit() and int(index) < len(items):
            return listed(items[int(index)])
        raise UserError(f"unknown setting {key!r}. {suggest(key, values)}")

    def times(self, key: str, factor: float) -> float:
        """A setting times `factor`. Sizes are rounded to the largest stride, and widths to 8."""
        value = self.value(key)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise UserError(f"`times` needs a number, and {key} is {value!r}.")
        if isinstance(value, float):
            return float(f"{value * factor:.4g}")
        step = max(STRIDES) if key == "size" else 8 if "widths" in key else 1
        least = 2 if key == "size" else 1
        return value if factor == 1 else max(round(value * factor / step), least) * step

    def absolute(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """`settings` with each `{times: FACTOR}` worked out against this config."""
        flat = dotted(settings)
        for key in [key for key in flat if key.endswith(".times")]:
            factor = flat.pop(key)
            if not isinstance(factor, int | float):
                raise UserError(f"{key} must be a number, not {factor!r}.")
            flat[key.removesuffix(".times")] = self.times(key.removesuffix(".times"), factor)
        return flat


def shapes_network(key: str) -> bool:
    """Whether a setting can change latency. The others change the training only."""
    return key.partition(".")[0] in ("size", "model")


def listed(value: Any) -> Any:
    """A value as JSON would give it back, so that the two compare equal."""
    return [listed(item) for item in value] if isinstance(value, tuple | list) else value
