"""A run's main metrics as one line of text."""

from collections.abc import Mapping
from typing import Any

_SHOWN = {"ap": "AP", "ap50": "AP50", "top1": "top-1"}


def headline(metrics: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {metrics[key]:.3f}" for key, name in _SHOWN.items() if key in metrics)
