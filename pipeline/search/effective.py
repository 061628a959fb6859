"""Keeps out of a search the changes that do nothing, such as SC blocks under a timm backbone."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import torch

from pipeline.config.search_space import Space
from scnet.files import digest
from scnet.model.network import SCNet
from scnet.model.spec import ModelSpec


def effective_space(space: Space) -> Space:
    """`space` with only those choices, beside the base's own, that make a trial differ from it."""
    free = space.without_held(space.choices)
    choices = {
        key: [own, *(v for v in others if key in free and effective_changes(space, {key: v}))]
        for key, (own, *others) in space.choices.items()
    }
    return replace(space, choices=choices)


def effective_changes(space: Space, settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` less each change without which the trial would be the same."""

    def run(changes: Mapping[str, Any]) -> object:
        config = space.config(changes)
        return _layers(config.spec), config.recipe

    kept, config = dict(settings), space.config(settings)
    to_cmbn = config.spec.norm == "cmbn" != space.base.spec.norm
    if to_cmbn and config.recipe.mini_batches == 1 and "mini_batches" in space.choices:
        kept["mini_batches"] = 2  # with one mini-batch, CmBN equals BatchNorm
    whole = run(kept)
    for key in settings:
        if run(rest := {name: value for name, value in kept.items() if name != key}) == whole:
            kept = rest
    return kept


@cache
def _layers(spec: ModelSpec) -> str:
    """A digest of the network that `spec` builds: its layers, and their plain attributes."""
    with torch.device("meta"):
        network = SCNet(spec, 1)
    plain = [
        {name: value for name, value in vars(layer).items() if isinstance(value, int | float)}
        for layer in network.modules()
    ]
    return digest(repr(network), plain, spec.centre, spec.backbone, spec.encoder)
