"""Which weights a run starts from, and how that changes its settings."""

from dataclasses import replace
from pathlib import Path

from scnet.config.run_config import RunConfig
from scnet.model.card import read_trained_card
from scnet.pretrained import pretrained_folder

DEFAULT_MODEL = "sc-nano"
SCRATCH = "scratch"

# These replace the recipe's defaults when a run starts from a detector. A short run spends less on
# pixels and on validation, and can afford to forget less of its start.
FINE_TUNING = {
    "lr": 0.004, "head_lr": 6, "least_batch": 16, "object_size": 25, "size_by_class": True,
    "window": None, "settle": 0.05,
}  # fmt: skip
SHORT_MINUTES = 3
SHORT_FINE_TUNING = FINE_TUNING | {"lr": 0.003, "object_size": 22, "settle": 0, "validations": 1}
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

    A model of the user's own also hands on its size, its tiles and its data's settings.
    """
    card = read_trained_card(parent)
    if card.kind != "detection":
        return config
    short = (config.recipe.minutes or SHORT_MINUTES) < SHORT_MINUTES
    defaults: dict[str, object] = dict(SHORT_FINE_TUNING if short else FINE_TUNING)
    if pretrained_folder(parent.name) != parent:
        defaults |= {"size": card.size, "nms": card.nms, "nms_iou": card.nms_iou, **card.settings}
        if card.tiles:
            defaults["tiles"] = card.tiles
        if not card.mirrored:
            defaults["flip"] = False
    return replace(config, changes=((str(parent), defaults), *config.changes))
