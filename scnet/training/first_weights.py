"""The network that a run starts with: random, inherited, or with timm's pretrained parts."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from scnet.errors import UserError
from scnet.model.card import ModelCard
from scnet.model.inherit import inherit, layer_count
from scnet.model.network import Network
from scnet.model.spec import ModelSpec
from scnet.model.weights import load_any, new_network
from scnet.training.recipe import Recipe


def portable(spec: ModelSpec) -> ModelSpec:
    """`spec` with timm's own names in place of local folders, so the model loads anywhere."""
    if not (spec.backbone or spec.encoder):
        return spec
    from scnet.model.timm_models import architecture, portable_name

    return replace(
        spec,
        backbone=spec.backbone and architecture(spec.backbone),
        encoder=spec.encoder and portable_name(spec.encoder),
    )


def first_weights(
    card: ModelCard, spec: ModelSpec, recipe: Recipe, start: Path | None
) -> tuple[Network, str]:
    """The network of `card`, and a description of where its weights came from.

    `spec` is the card's spec before `portable` was applied, so it still locates timm's weights.
    """
    parent, parent_card = load_any(start) if start else (None, None)
    torch.manual_seed(recipe.seed)
    network, origin = new_network(card), "scratch"
    if start and parent and parent_card:
        if not (taken := inherit(network, card.classes, parent, parent_card.classes)):
            raise UserError(f"{start} has no layer in common with the model to train.")
        origin = f"{start.name}, which gave {taken} of {layer_count(network)} layers"
    for name in ("backbone", "encoder"):
        part: Any = getattr(network, name, None)
        same = parent and getattr(parent.spec, name) == getattr(card.spec, name)
        if part and getattr(spec, name) and not (same and hasattr(parent, name)):
            part.load_pretrained(getattr(spec, name))
            origin += f", with the {name} {getattr(spec, name)}"
    if spec.backbone and recipe.timm_frozen:
        network.backbone.freeze()  # type: ignore[operator]
    return network, origin
