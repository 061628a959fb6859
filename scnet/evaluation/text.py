"""Metrics as lines for a terminal."""

from collections.abc import Mapping

from scnet.evaluation.coco import UNDEFINED
from scnet.text import printable

HEADINGS = {
    "ap": "AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "ap_small": "small",
    "ap_medium": "medium",
    "ap_large": "large",
}


def fraction(value: float) -> str:
    """Three decimals, or a dash where COCO has no figure."""
    return "-" if value == UNDEFINED else f"{value:.3f}"


def summary_table(metrics: Mapping[str, float]) -> str:
    rows = (HEADINGS.values(), [fraction(metrics[name]) for name in HEADINGS])
    return "\n".join("".join(f"{cell:<8}" for cell in row).rstrip() for row in rows)


def class_table(class_ap: Mapping[str, float]) -> str:
    """AP by class, best first."""
    ranked = sorted(class_ap.items(), key=lambda item: -item[1])
    lines = [f"{ap:<8.3f}{printable(name)}" for name, ap in ranked]
    return "\n".join([f"{'AP':<8}class", *lines])
