"""What each stage will do, worked out from `params.yaml` and its presets before any starts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pipeline.config.search_space import Space, read_space
from pipeline.config.table import Table, read_table
from pipeline.project.folder import Project
from scnet.config.presets import dotted, load_preset
from scnet.config.run_config import RunConfig
from scnet.errors import UserError
from scnet.model.card import CARD, read_card

# A trial is too short to regain what the full rate undoes of its inherited weights.
TRIAL_RATE = 0.5


@dataclass(frozen=True)
class Plan:
    pretrain: RunConfig
    train: RunConfig
    search: Space | Table
    finalists: RunConfig


def make_plan(project: Project) -> Plan:
    """Raises `UserError` for a bad setting of any stage."""
    params, root = project.params, project.root
    network = {f"model.{key}": value for key, value in params.model.overrides.items()}
    base = RunConfig.of(params.model.name, params.train.recipe, root).then(network, "params.yaml")
    train = _with_recipe(base, params.train.overrides, "train")
    # Where the size follows from the data, later stages use the one that training chose.
    sized = train.then({"size": train.recipe.size or _trained_size(project)}, "train")
    return Plan(
        pretrain=_with_recipe(base, params.pretrain.overrides, "pretrain"),
        train=train,
        search=_search(project, sized),
        finalists=_keeping_size(sized, params.finalists.overrides, "finalists"),
    )


def _trained_size(project: Project) -> int:
    """Before training, any size will do to check the other settings."""
    return read_card(project.trained).size if (project.trained / CARD).exists() else 256


def _keeping_size(base: RunConfig, settings: Mapping[str, Any], section: str) -> RunConfig:
    if "size" in settings:
        raise UserError(f"params.yaml: the search chooses {section}.size, starting at train.size.")
    return _with_recipe(base, settings, section)


def _with_recipe(base: RunConfig, settings: Mapping[str, Any], section: str) -> RunConfig:
    for key in settings:
        if key.partition(".")[0] == "model":
            raise UserError(f"params.yaml: move {section}.{key} to the `model` section.")
    return base.then(settings, f"params.yaml, {section}")


def _search(project: Project, train: RunConfig) -> Space | Table:
    search = project.params.search
    preset = load_preset("search", search.preset, project.root)
    where, trial = f"conf/search/{search.preset}.yaml", dotted(search.trial)
    if "rows" in preset:
        reduction = ("params.yaml, search.trial", trial)
        return read_table(preset, where, reduction, search.seeds, project.root)
    if search.seeds != 1:
        raise UserError("params.yaml: search.seeds applies to the tables only.")
    # The first of two validations, halfway, is where a weak trial stops.
    base = _keeping_size(train, {"validations": 2} | trial, "search.trial")
    return replace(read_space(preset, where, base), rate=1 if "lr" in trial else TRIAL_RATE)
