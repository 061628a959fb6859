"""Resolves `params.yaml` and its presets into the config of each stage."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.config.params import Params
from pipeline.config.search_space import Space, read_space, without
from pipeline.config.table import Table, read_table
from pipeline.project.allocation import Allocation, read_allocation
from pipeline.project.folder import Project
from scnet.config.presets import dotted, load_preset
from scnet.config.run_config import RunConfig
from scnet.config.start import DEFAULT_MODEL, pretrained_start, starting_from
from scnet.errors import UserError
from scnet.model.card import CARD, read_card

# A trial's fraction of `lr`. The full rate disturbs the inherited weights more than a short trial
# can repair.
TRIAL_RATE = 0.5
ACCURATE_MODEL = "sc-dino"
_LEFT_TO_THE_BUDGET = ("size", "minutes", "epochs")  # where they are null


@dataclass(frozen=True)
class Plan:
    params: Params  # with the budget's values for the search's limits and `finalists.count`
    pretrain: RunConfig
    train: RunConfig
    start: Path | None  # the weights that `train` starts from
    search: Space | Table
    finalists: RunConfig
    accurate: RunConfig | None = None
    allocation: Allocation | None = None  # None without a time budget


def make_plan(project: Project, parent: Path | None = None) -> Plan:
    """A stage's config is the named model, the recipe, `model`, the budget, then its own section.

    `parent` is the folder of the MODEL in `train.from`. The stages after `train` need none, since
    the trained model hands on the same network and settings. Raises `UserError` for a bad setting
    of any stage.
    """
    params, is_trained = project.params, (project.trained / CARD).exists()
    if params.minutes and "budget" not in project.stages:
        raise UserError("`minutes` needs the `budget` stage in dvc.yaml. `scnet init .` adds it.")
    allocation = read_allocation(project.budget) if params.minutes else None
    if params.train.parent and not parent and is_trained:
        parent = project.trained
    model, share = (allocation.model, allocation.train) if allocation else (DEFAULT_MODEL, {})
    train, start = base_detector(project, model, share, parent)
    pretrain = _network(project, DEFAULT_MODEL, None)
    pretrain = pretrain.then(*_section("pretrain", params.pretrain.overrides))
    # Later stages keep what training decided from the data. Until it has run, any values will do
    # to check their settings.
    size, flip = 256, True
    if is_trained:
        size, flip = (card := read_card(project.trained)).size, card.mirrored
    flip = flip if train.recipe.flip is None else train.recipe.flip
    one_scale = base_detector(project, model, without(share, ["multi_scale"]), parent)[0]
    sized = one_scale.then({"size": train.recipe.size or size, "flip": flip}, "train")
    search = _search(project, sized, allocation)
    if allocation:
        sized = sized.then({"minutes": allocation.finalist_minutes, "validations": 1}, "minutes")
    finalists = sized.then(*_section("finalists", _own(params, params.finalists.overrides)))
    if not allocation:
        return Plan(params, pretrain, train, start, search, finalists)
    params, accurate = _with_shares(params, allocation), _accurate(project, allocation)
    return Plan(params, pretrain, train, start, search, finalists, accurate, allocation)


def base_detector(
    project: Project, model: str, share: Mapping[str, Any], parent: Path | None
) -> tuple[RunConfig, Path | None]:
    """The config of `train` and its starting weights, given the budget's `model` and settings."""
    params = project.params
    train = _network(project, model, parent).then(share, "minutes")
    train = train.then(*_section("train", _own(params, params.train.overrides)))
    if not parent and not (project.backbone / "off.json").exists():
        return train, project.backbone
    if params.train.from_ == "pretrained":
        parent = shipped_start(train)
    return starting_from(train, parent) if parent else train, parent


def _network(project: Project, model: str, parent: Path | None) -> RunConfig:
    params = project.params
    config = RunConfig(params.model.name or model)
    if parent and not params.model.name:
        config = config.then(dotted({"model": asdict(read_card(parent).spec)}), "train.from")
    elif config.model == ACCURATE_MODEL and params.accurate.encoder:
        config = config.then({"model.encoder": params.accurate.encoder}, "params.yaml, accurate")
    config = config.with_recipe(params.train.recipe, project.root)
    return config.then(dotted({"model": params.model.overrides}), "params.yaml")


def shipped_start(config: RunConfig) -> Path | None:
    """With an encoder of the user's own, the SC layers still start from the default model's."""
    plain = config.then({"model": DEFAULT_MODEL, "model.encoder": ""}, "")
    return pretrained_start(config) or (pretrained_start(plain) if config.spec.encoder else None)


def _accurate(project: Project, allocation: Allocation) -> RunConfig | None:
    """It has what `train` says about the data, such as `flip`, but not its size or length."""
    params = project.params
    trains = without(params.train.overrides, (*_LEFT_TO_THE_BUDGET, "teacher"))
    config = RunConfig.of(ACCURATE_MODEL, params.train.recipe, project.root)
    config = config.then(allocation.accurate or {}, "minutes").then(*_section("train", trains))
    config = config.then(*_section("accurate", _own(params, params.accurate.overrides)))
    if not allocation.accurate:
        return None
    return starting_from(config, start) if (start := shipped_start(config)) else config


def _with_shares(params: Params, allocation: Allocation) -> Params:
    search, finalists = params.search, params.finalists
    if search.trials is None and search.minutes is None:
        search = replace(search, minutes=allocation.search_minutes)
    if finalists.count is None:
        finalists = replace(finalists, count=allocation.finalists)
    return replace(params, search=search, finalists=finalists)


def _own(params: Params, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A section's settings, less those that it leaves to the time budget."""
    left = _LEFT_TO_THE_BUDGET if params.minutes else ()
    return {key: value for key, value in settings.items() if value is not None or key not in left}


def _section(name: str, settings: Mapping[str, Any]) -> tuple[Mapping[str, Any], str]:
    """A section's overrides and its name for error messages, once its keys are checked."""
    if "size" in settings and name in ("search.trial", "finalists"):
        raise UserError(f"params.yaml: the search chooses {name}.size, starting at train.size.")
    for key in settings:
        if key.partition(".")[0] == "model":
            raise UserError(f"params.yaml: move {name}.{key} to the `model` section.")
    return settings, f"params.yaml, {name}"


def _search(project: Project, train: RunConfig, allocation: Allocation | None) -> Space | Table:
    search = project.params.search
    preset = load_preset("search", search.preset, project.root)
    where, trial = f"conf/search/{search.preset}.yaml", dotted(search.trial)
    if "rows" in preset:
        reduction = ("params.yaml, search.trial", trial)
        return read_table(preset, where, reduction, search.seeds, project.root)
    if search.seeds != 1:
        raise UserError("params.yaml: search.seeds applies to the tables only.")
    # With two validations, the first is halfway, where a weak trial can be stopped.
    base = train.then({"validations": 2}, "search.trial")
    if allocation:
        base = base.then({"minutes": allocation.trial_minutes}, "minutes")
    base = base.then(*_section("search.trial", _own(project.params, trial)))
    own = dotted({"model": project.params.model.overrides}) | project.params.train.overrides | trial
    held = tuple(key for key in own if key != "size")  # train.size is where the search starts
    rate = 1 if "lr" in trial else TRIAL_RATE
    return replace(read_space(preset, where, base), rate=rate, held=held)
