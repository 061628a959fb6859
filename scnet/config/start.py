"""Which weights a run starts from, and how that changes its settings."""

import math
from dataclasses import replace
from pathlib import Path

from scnet.config.run_config import RunConfig
from scnet.model.card import read_trained_card
from scnet.pretrained import pretrained_folder

SCRATCH = "scratch"

# In place of the recipe's defaults, for a run that starts from a detector.
FINE_TUNING = {"window": None}
# From so many minutes on: the rate, and the size of small objects. A longer run can afford to
# forget more of its start, and to look at more pixels.
BY_DURATION = {0: {"lr": 0.003, "object_size": 20}, 3: {"lr": 0.004, "object_size": 24}}
_RELATIVES = {"sc-medium": "sc-small"}  # it has no weights of its own


def pretrained_start(config: RunConfig) -> Path | None:
    """The weights that come with scnet for this network, if they suit it.

    They do not suit the paper's targets and cell-bound centres, nor another backbone or encoder.
    """
    folder = pretrained_folder(_RELATIVES.get(config.model, config.model))
    if folder is None or config.recipe.targets != "aligned":
        return None
    theirs, ours = read_trained_card(folder).spec, config.spec
    keys = ("centre", "backbone", "encoder")
    return folder if all(getattr(ours, key) == getattr(theirs, key) for key in keys) else None


def starting_from(config: RunConfig, parent: Path) -> RunConfig:
    """`config` with the defaults for fine-tuning `parent`. What it sets itself still wins.

    A model of the user's own also hands on its size and the settings that describe its data.
    """
    card = read_trained_card(parent)
    if card.kind != "detection":
        return config
    defaults: dict[str, object] = dict(FINE_TUNING)
    for minutes, settings in BY_DURATION.items():
        if (config.recipe.minutes or math.inf) >= minutes:
            defaults |= settings
    if pretrained_folder(parent.name) != parent:
        defaults |= {"size": card.size, "nms": card.nms, "nms_iou": card.nms_iou, **card.settings}
        if not card.mirrored:
            defaults["flip"] = False
    return replace(config, changes=((str(parent), defaults), *config.changes))
