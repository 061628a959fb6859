"""Resolves `params.yaml` and its presets into the config of each stage."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.config.search_space import Space, read_space
from pipeline.config.table import Table, read_table
from pipeline.project.folder import Project
from scnet.config.presets import dotted, load_preset
from scnet.config.run_config import RunConfig
from scnet.config.start import pretrained_start, starting_from
from scnet.errors import UserError
from scnet.model.card import CARD, read_card

# A trial's fraction of `lr`. The full rate disturbs the inherited weights more than a short trial
# can repair.
TRIAL_RATE = 0.5


@dataclass(frozen=True)
class Plan:
    pretrain: RunConfig
    train: RunConfig
    start: Path | None  # the weights that `train` starts from
    search: Space | Table
    finalists: RunConfig


def make_plan(project: Project) -> Plan:
    """Each stage's config is the named model, the recipe, `model`, then the stage's own section.

    Raises `UserError` for a bad setting of any stage.
    """
    params, root = project.params, project.root
    network = dotted({"model": params.model.overrides})
    base = RunConfig.of(params.model.name, params.train.recipe, root).then(network, "params.yaml")
    pretrain = base.then(*_section("pretrain", params.pretrain.overrides))
    train = base.then(*_section("train", params.train.overrides))
    start: Path | None = project.backbone
    if (project.backbone / "off.json").exists():
        weights = pretrained_start(train) if params.train.from_ == "pretrained" else None
        start, train = weights, starting_from(train, weights) if weights else train
    # Later stages keep what training decided from the data. Until it has run, any values will do
    # to check their settings.
    size, flip = 256, True
    if (project.trained / CARD).exists():
        size, flip = (card := read_card(project.trained)).size, card.mirrored
    flip = flip if train.recipe.flip is None else train.recipe.flip
    sized = train.then({"size": train.recipe.size or size, "flip": flip}, "train")
    finalists = sized.then(*_section("finalists", params.finalists.overrides))
    return Plan(pretrain, train, start, _search(project, sized), finalists)


def _section(name: str, settings: Mapping[str, Any]) -> tuple[Mapping[str, Any], str]:
    """A section's overrides and its name for error messages, once its keys are checked."""
    if "size" in settings and name in ("search.trial", "finalists"):
        raise UserError(f"params.yaml: the search chooses {name}.size, starting at train.size.")
    for key in settings:
        if key.partition(".")[0] == "model":
            raise UserError(f"params.yaml: move {name}.{key} to the `model` section.")
    return settings, f"params.yaml, {name}"


def _search(project: Project, train: RunConfig) -> Space | Table:
    search = project.params.search
    preset = load_preset("search", search.preset, project.root)
    where, trial = f"conf/search/{search.preset}.yaml", dotted(search.trial)
    if "rows" in preset:
        reduction = ("params.yaml, search.trial", trial)
        return read_table(preset, where, reduction, search.seeds, project.root)
    if search.seeds != 1:
        raise UserError("params.yaml: search.seeds applies to the tables only.")
    # With two validations, the first is halfway, where a weak trial can be stopped.
    base = train.then(*_section("search.trial", {"validations": 2} | trial))
    own = dotted({"model": project.params.model.overrides}) | project.params.train.overrides | trial
    held = tuple(key for key in own if key != "size")  # train.size is where the search starts
    rate = 1 if "lr" in trial else TRIAL_RATE
    return replace(read_space(preset, where, base), rate=rate, held=held)
